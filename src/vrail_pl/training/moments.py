"""A policy, its potential and its wrappers' statistics, as they were at one step of a run."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.features.task import States
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.loop import BiLevelLoop

# An earlier policy is preferred only if it leads by this many standard errors. It is below 1, the
# lead that a single failed episode gives.
_CLEAR_LEAD = 0.5
_LEAD_OVER_INITIAL = 2.33  # Luck gives this about once in a hundred.


@dataclass(eq=False)
class Moment:
    """All that a run hands over. `vars(moment)` is what a checkpoint holds of it.

    Attributes:
        state_dict: The loop's.
        player: The state of the environment's wrappers.
        between_cycles: Whether the agent had not played since a refit.
        fit: The state of an estimator that is fitted in full to this policy's values, once made.
        returns: Its greedy returns, on episodes that its rivals played too.
        cut_off: How many of those were cut off.
        greedy_return: Its mean return, once it has been measured.
    """

    cycle: int
    env_steps: int
    state_dict: dict[str, Any]
    player: dict[str, Any] = field(default_factory=dict)
    between_cycles: bool = False
    fit: dict[str, Any] | None = None
    returns: list[float] = field(default_factory=list)
    cut_off: int = 0
    greedy_return: float | None = None

    @classmethod
    def now(cls, loop: BiLevelLoop, data: ReplayDataModule) -> Self:
        progress, state = data.progress, loop.state_dict()
        for name, x in state.items():  # Cloning is several times as fast as a deep copy.
            state[name] = x.clone() if isinstance(x, torch.Tensor) else copy.deepcopy(x)
        player = data.player.state_dict()
        return cls(progress.cycles, progress.steps, state, player, progress.between_cycles)

    @classmethod
    def stored_in(cls, checkpoint: dict[str, Any]) -> Self:
        return cls(
            **{key: checkpoint[key] for key in cls.__dataclass_fields__ if key in checkpoint}
        )

    def restore(self, loop: BiLevelLoop, data: ReplayDataModule) -> None:
        loop.load_state_dict(self.state_dict)
        data.player.load_state_dict(self.player)

    def make_fit(self, loop: BiLevelLoop, sample_states: Callable[[], States]) -> None:
        """Fill in `fit`. The loop must hold this moment's weights."""
        if self.fit is None:
            fitted = loop.fitted_estimator(sample_states, between_cycles=self.between_cycles)
            self.fit = fitted.state_dict() if fitted else None

    def estimator(self, loop: BiLevelLoop) -> PotentialEstimator | None:
        """`fit` as a module."""
        if loop.estimator is None or self.fit is None:
            return None
        estimator = copy.deepcopy(loop.estimator)
        estimator.load_state_dict(self.fit)
        return estimator

    def potential(self, loop: BiLevelLoop, env_name: str) -> Potential | None:
        """The content of potential.json, which a custom form does not have."""
        if (estimator := self.estimator(loop)) is None:
            return loop.potential()
        source = {
            "env": env_name,
            "cycle": self.cycle,
            "env_steps": self.env_steps,
            "return": self.greedy_return,
        }
        potential = estimator.potential(loop.agent.gamma)
        return potential and replace(potential, source=source)

    def beats(self, later: "Moment") -> bool:
        """Whether it is clearly better on the episodes that both played. Ties go to `later`."""
        leads = np.array([a - b for a, b in zip(self.returns, later.returns, strict=False)])
        if len(leads) < 2:
            return bool(leads.sum() > 0)
        margin = _CLEAR_LEAD if later.env_steps else _LEAD_OVER_INITIAL
        return bool(leads.mean() > margin * leads.std(ddof=1) / len(leads) ** 0.5)
