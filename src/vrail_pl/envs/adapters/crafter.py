"""Crafter (Hafner, 2021), with the screen as named features instead of pixels."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vrail_pl._utils.errors import InputError

try:
    import crafter
    from crafter import constants, objects

    from vrail_pl.envs.adapters.crafter_terrain import generate_world
except ImportError as error:
    raise InputError("Crafter needs its package: install vrail-pl[crafter].") from error

_CREATURES = ("cow", "zombie", "skeleton", "arrow", "plant", "ripe_plant")
# The first of these are in the order of Crafter's own numbers for materials.
CELLS = ("edge", *constants.materials, *_CREATURES)
_FACING = {(-1, 0): "left", (1, 0): "right", (0, -1): "up", (0, 1): "down"}
_ROWS, _COLUMNS = 7, 9  # of the map on Crafter's screen
_FRAME_SIZE = (288, 288)


class Crafter(gym.Env):
    """The player is at `map[3, 4]`, which shows the ground. `ahead` repeats the cell it faces.

    Death terminates an episode. Crafter's own limit of 10,000 steps truncates it.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 5}  # type: ignore[misc]
    feature_labels: ClassVar = {
        **{f"map[{row},{column}]": CELLS for row, column in np.ndindex(_ROWS, _COLUMNS)},
        "ahead": CELLS,
        "facing": tuple(_FACING.values()),
    }

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode, self.game = render_mode, _Game()
        self.action_space = spaces.Discrete(len(constants.actions))
        counts = [
            (name, spaces.Box(0, item["max"], (), np.float32))
            for name, item in constants.items.items()
        ]
        flags = [(name, spaces.Discrete(2)) for name in constants.achievements]
        self.observation_space = spaces.Dict(
            [
                ("map", spaces.MultiDiscrete(np.full((_ROWS, _COLUMNS), len(CELLS)))),
                ("ahead", spaces.Discrete(len(CELLS))),
                ("facing", spaces.Discrete(len(_FACING))),
                ("sleeping", spaces.Discrete(2)),
                ("daylight", spaces.Box(0, 1, (), np.float32)),
                ("inventory", spaces.Dict(counts)),
                ("achievements", spaces.Dict(flags)),
            ]
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.game.start(int(self.np_random.integers(2**31 - 1))), {}

    def step(self, action: Any) -> Any:
        observation, reward, done, info = self.game.step(action)
        died = info["discount"] == 0
        return observation, reward, died, done and not died, {}

    def render(self) -> Any:
        return self.game.frame() if self.render_mode else None


class _Player(objects.Player):
    def distance(self, target: Any) -> int:
        """Asked for every creature on every step, and NumPy is slow on two numbers."""
        (x, y), (other_x, other_y) = self.pos.tolist(), getattr(target, "pos", target).tolist()
        return abs(x - other_x) + abs(y - other_y)


class _Game(crafter.Env):
    """Crafter's rules, without the pictures that it draws on every step."""

    def __init__(self) -> None:
        super().__init__(size=_FRAME_SIZE, seed=0)
        self._sem_view = lambda: None
        self._view: tuple[int, ...] = tuple(map(int, self._view))

    def start(self, seed: int) -> dict[str, Any]:
        world = self._world
        world.reset(seed)
        self._player = _Player(world, np.array(world.area) // 2)
        self._step, self._last_health = 0, self._player.health
        self._unlocked: set[str] = set()
        self._update_time()
        world.add(self._player)
        generate_world(world, self._player)
        return self._obs()

    def frame(self) -> np.ndarray:
        # The night's speckles would otherwise use up the random numbers that move creatures.
        world = self._world
        kept, world.random = world.random, np.random.RandomState(self._step)
        try:
            return self.render()
        finally:
            world.random = kept

    def _balance_chunk(self, chunk: Any, objs: Any) -> None:
        # Crafter picks from a set, whose order depends on memory addresses.
        super()._balance_chunk(chunk, sorted(objs, key=lambda thing: thing.pos.tolist()))

    def _obs(self) -> dict[str, Any]:
        player, cells = self._player, self._local_map()
        right, down = player.facing
        return {
            "map": cells,
            "ahead": int(cells[_ROWS // 2 + down, _COLUMNS // 2 + right]),
            "facing": list(_FACING).index(player.facing),
            "sleeping": int(player.sleeping),
            "daylight": np.array(self._world.daylight, np.float32),
            "inventory": {name: np.array(n, np.float32) for name, n in player.inventory.items()},
            "achievements": {name: int(n > 0) for name, n in player.achievements.items()},
        }

    def _local_map(self) -> np.ndarray:
        world, (x, y) = self._world, self._player.pos.tolist()
        left, top = x - _COLUMNS // 2, y - _ROWS // 2
        window = np.s_[max(left, 0) : left + _COLUMNS, max(top, 0) : top + _ROWS]
        ground, things = world._mat_map[window].T, world._obj_map[window].T
        cells = np.zeros((_ROWS, _COLUMNS), np.int64)
        inside = cells[max(-top, 0) :, max(-left, 0) :][: len(ground), : ground.shape[1]]
        inside[:] = ground
        for place in zip(*things.nonzero(), strict=True):
            thing = world._objects[things[place]]
            if thing is not self._player:
                name = "ripe_plant" if getattr(thing, "ripe", False) else type(thing).__name__
                inside[place] = CELLS.index(name.lower())
        return cells
