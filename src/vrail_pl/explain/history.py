"""How main effects moved over the cycles, in bounded space."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

_MOST_CYCLES = 128
_MOST_NUMBERS = 1 << 17


@dataclass
class History:
    """When it is full, every other cycle is dropped. The latest is always there."""

    cycles: list[int] = field(default_factory=list)
    effects: list[np.ndarray] = field(default_factory=list)  # float32 [columns] each

    def add(self, cycle: int, main: np.ndarray) -> None:
        if len(self.cycles) >= max(4, min(_MOST_CYCLES, _MOST_NUMBERS // len(main))):
            self.cycles, self.effects = self.cycles[::2], self.effects[::2]
        self.cycles = [*self.cycles, cycle]
        self.effects = [*self.effects, main.astype(np.float32)]

    def state_dict(self) -> dict[str, Any]:
        effects = torch.from_numpy(np.array(self.effects, np.float32))
        return {"cycles": self.cycles, "effects": effects}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        return cls(list(state["cycles"]), list(state["effects"].numpy()))
