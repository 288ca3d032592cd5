"""The paper's two variants of Taxi."""

from copy import copy
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import TaxiEnv

from vrail_pl.features.known import TAXI_DIGITS

# Taxi's first four actions, in order.
_DIRECTIONS = ("south", "north", "east", "west")


class SparseTaxi(TaxiEnv):
    """Appendix C: +20 for a delivery and −10 for an illegal action, with no cost for a step."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        for actions in self.P.values():
            for outcomes in actions.values():
                outcomes[:] = [(p, s, 0 if r == -1 else r, done) for p, s, r, done in outcomes]

    def observation_of(self, state: int) -> int:
        return state


class WallTaxi(TaxiEnv):
    """Figure 1: the observation also has a flag for each direction that is blocked."""

    feature_labels: ClassVar = TAXI_DIGITS

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        parts: dict[str, spaces.Space] = {
            **{name: spaces.Discrete(len(labels)) for name, labels in TAXI_DIGITS.items()},
            **{f"blocked_{direction}": spaces.Box(0, 1, ()) for direction in _DIRECTIONS},
        }
        self._observations = [
            dict(zip(parts, [*self.decode(state), *self._blocked(state)], strict=True))
            for state in self.P
        ]
        self.observation_space = spaces.Dict(list(parts.items()))

    def observation_of(self, state: int) -> dict[str, Any]:
        return {name: copy(value) for name, value in self._observations[state].items()}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        state, info = super().reset(seed=seed, options=options)
        return self.observation_of(state), info

    def step(self, action: Any) -> Any:
        state, *rest = super().step(action)
        return self.observation_of(state), *rest

    def _blocked(self, state: int) -> list[np.ndarray]:
        return [np.array(not free, np.float32) for free in self.action_mask(state)[:4]]
