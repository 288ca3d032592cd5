"""Any discrete action space, numbered from zero."""

import math
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.config.schema import Schema

MAX_ACTIONS = 4096


class Actions(Schema):
    """A space as one choice for each of `sizes`, or as a tuple or dict of `parts`."""

    kind: Literal["integer", "array", "tuple", "dict"]
    sizes: tuple[int, ...]
    starts: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    keys: tuple[str | int, ...] = ()
    parts: tuple["Actions", ...] = ()

    @classmethod
    def of(cls, space: gym.Space) -> Self:
        actions = cls(**cls._describe(space))
        if actions.n > MAX_ACTIONS:
            raise InputError(
                f"The action space has {actions.n:,} actions, over the limit of {MAX_ACTIONS:,}. "
                "Wrap the environment so that it offers fewer."
            )
        return actions

    @classmethod
    def _describe(cls, space: gym.Space) -> dict[str, Any]:
        match space:
            case gym.spaces.Discrete():
                return {"kind": "integer", "sizes": [int(space.n)], "starts": [int(space.start)]}
            case gym.spaces.MultiDiscrete():
                sizes, starts = space.nvec, space.start
            case gym.spaces.MultiBinary():
                sizes, starts = np.full(space.shape, 2), np.zeros(space.shape, int)
            case gym.spaces.Box() if np.issubdtype(space.dtype, np.integer):
                sizes, starts = space.high.astype(object) - space.low.astype(object) + 1, space.low
            case gym.spaces.Tuple() | gym.spaces.Dict():
                keys = list(space.spaces) if isinstance(space.spaces, dict) else []
                parts = [cls.of(space[key]) for key in keys or range(len(space))]  # type: ignore[index]
                return {
                    "kind": "dict" if keys else "tuple",
                    "sizes": [size for part in parts for size in part.sizes],
                    "keys": keys,
                    "parts": parts,
                }
            case _:
                raise InputError(
                    f"DQN needs discrete actions, but the action space is {space}. For continuous "
                    "actions, add the wrapper gymnasium.wrappers:DiscretizeAction."
                )
        return {
            "kind": "array",
            "sizes": np.ravel(sizes).tolist(),
            "starts": np.ravel(starts).tolist(),
            "shape": space.shape,
            "dtype": str(space.dtype),
        }

    @property
    def n(self) -> int:
        return math.prod(self.sizes)

    def for_env(self, action: int) -> Any:
        """The action numbered `action`, as `env.step` takes it."""
        if self.kind == "integer":
            return action + self.starts[0]
        if self.kind == "array":
            choices = np.add(np.unravel_index(action, self.sizes), self.starts)
            return choices.astype(self.dtype).reshape(self.shape)
        numbers = np.unravel_index(action, [part.n for part in self.parts])
        chosen = [part.for_env(int(n)) for part, n in zip(self.parts, numbers, strict=True)]
        return dict(zip(self.keys, chosen, strict=True)) if self.keys else tuple(chosen)

    def flat_mask(self, mask: Any) -> np.ndarray:
        """One flag for each action, from one flag for each option of each choice."""
        flags = mask.ravel() if isinstance(mask, np.ndarray) else self._end_to_end(mask)
        if len(self.sizes) > 1 and len(flags) == sum(self.sizes):
            choices = np.split(flags, np.cumsum(self.sizes)[:-1])
            return np.all(np.meshgrid(*choices, indexing="ij"), axis=0).ravel()
        if len(flags) != self.n:
            raise InputError(f"The action mask has {len(flags)} entries for {self.n} actions.")
        return flags

    def _end_to_end(self, mask: Any) -> np.ndarray:
        if isinstance(mask, dict) and set(mask) == set(self.keys):
            mask = [mask[key] for key in self.keys]
        if len(self.sizes) == 1 or not isinstance(mask, tuple | list) or not mask:
            return np.ravel(mask)
        parts = self.parts if len(self.parts) == len(mask) else [self] * len(mask)
        return np.hstack([part._end_to_end(x) for part, x in zip(parts, mask, strict=True)])
