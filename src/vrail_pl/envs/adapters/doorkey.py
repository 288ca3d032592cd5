"""MiniGrid's DoorKey, with features that mean the same at every size."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from vrail_pl._utils.errors import InputError
from vrail_pl.features.known import FACING

try:
    from minigrid.core.actions import Actions
    from minigrid.envs import DoorKeyEnv
except ImportError as error:
    raise InputError("DoorKey needs MiniGrid: install vrail-pl[minigrid].") from error

# Dropping the key and declaring the task done are never needed.
_ACTIONS = (Actions.left, Actions.right, Actions.forward, Actions.pickup, Actions.toggle)
_LANDMARKS = ("key", "door", "goal")
_REACH = 2


class DoorKey(DoorKeyEnv):
    """Offsets are in cells, ahead of the agent and to its right, and stop at ±2.

    Distances are in grid widths, and a key that is carried is at zero. Reaching the goal gives 1.
    MiniGrid's own reward shrinks with the time taken, which no observation shows; here the
    discount does that.
    """

    feature_labels: ClassVar = {"facing": FACING}

    def __init__(self, size: int = 6, render_mode: str | None = None) -> None:
        super().__init__(size=size, render_mode=render_mode, highlight=False)
        self.action_space = spaces.Discrete(len(_ACTIONS))
        parts: dict[str, spaces.Space] = {
            "has_key": spaces.Discrete(2),
            "door_open": spaces.Discrete(2),
            "facing": spaces.Discrete(len(FACING)),
            "wall_ahead": spaces.Discrete(2),
        }
        for name in _LANDMARKS:
            for direction in "ahead", "right":
                parts[f"{name}_{direction}"] = spaces.Discrete(2 * _REACH + 1, start=-_REACH)
            parts[f"{name}_distance"] = spaces.Box(0, 2, (), np.float32)
        self._names = list(parts)
        self.observation_space = spaces.Dict(list(parts.items()))

    def step(self, action: Any) -> Any:
        return super().step(_ACTIONS[action])

    def gen_obs(self) -> dict[str, Any]:
        (x, y), (east, south) = map(int, self.agent_pos), self.dir_vec.tolist()
        door: Any = self.grid.get(*self._places["door"])
        faced = self.grid.get(x + east, y + south)
        is_walled = faced is not None and faced.type == "wall"
        entries: list[Any] = [self.carrying is not None, door.is_open, self.agent_dir, is_walled]
        entries = list(map(int, entries))
        for name in _LANDMARKS:
            column, row = (x, y) if name == "key" and self.carrying else self._places[name]
            ahead = (column - x) * east + (row - y) * south
            right = (row - y) * east - (column - x) * south
            entries += [max(-_REACH, min(cells, _REACH)) for cells in (ahead, right)]
            entries.append(np.array((abs(ahead) + abs(right)) / self.width, np.float32))
        return dict(zip(self._names, entries, strict=True))

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self._places = {
            cell.type: (index % width, index // width)
            for index, cell in enumerate(self.grid.grid)
            if cell and cell.type in _LANDMARKS
        }

    def _reward(self) -> float:
        return 1.0
