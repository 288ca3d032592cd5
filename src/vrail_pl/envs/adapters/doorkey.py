"""MiniGrid's DoorKey, with features that mean the same at every size."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from vrail_pl.errors import InputError

try:
    from minigrid.core.actions import Actions
    from minigrid.envs import DoorKeyEnv
except ImportError as error:
    raise InputError("DoorKey needs MiniGrid: install vrail-pl[minigrid].") from error

# Dropping the key and declaring the task done are never needed.
_ACTIONS = (Actions.left, Actions.right, Actions.forward, Actions.pickup, Actions.toggle)
_LANDMARKS = ("key", "door", "goal")
_FACING = ("east", "south", "west", "north")


class DoorKey(DoorKeyEnv):
    """Offsets are in cells, east and south of the agent. A key that is carried has offset zero.

    Reaching the goal gives 1. MiniGrid's own reward shrinks with the time taken, which no
    observation shows; here the discount does that.
    """

    feature_labels: ClassVar = {"facing": _FACING}

    def __init__(self, size: int = 6, render_mode: str | None = None) -> None:
        super().__init__(size=size, render_mode=render_mode, highlight=False)
        self.action_space = spaces.Discrete(len(_ACTIONS))
        offset = spaces.Box(-size, size, (), np.float32)
        self.observation_space = spaces.Dict(
            [
                ("has_key", spaces.Discrete(2)),
                ("door_open", spaces.Discrete(2)),
                ("facing", spaces.Discrete(len(_FACING))),
                *((f"{name}_{axis}", offset) for name in _LANDMARKS for axis in ("dx", "dy")),
            ]
        )

    def step(self, action: Any) -> Any:
        return super().step(_ACTIONS[action])

    def gen_obs(self) -> dict[str, Any]:
        x, y = self.agent_pos
        door: Any = self.grid.get(*self._places["door"])
        observation: dict[str, Any] = {
            "has_key": int(self.carrying is not None),
            "door_open": int(door.is_open),
            "facing": int(self.agent_dir),
        }
        for name, place in self._places.items():
            column, row = (x, y) if name == "key" and self.carrying else place
            observation[f"{name}_dx"] = np.array(column - x, np.float32)
            observation[f"{name}_dy"] = np.array(row - y, np.float32)
        return observation

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self._places = {
            cell.type: (index % width, index // width)
            for index, cell in enumerate(self.grid.grid)
            if cell and cell.type in _LANDMARKS
        }

    def _reward(self) -> float:
        return 1.0
