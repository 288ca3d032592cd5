"""Appendix C's tanh bonuses and α schedules, as an `agent.class_path`.

A bonus is added to the reward rather than differenced, so it can change the optimal policy.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.features.task import States, Task
from vrail_pl.replay.collector import Collector
from vrail_pl.shaping.potential import BoundPotential, PotentialFunction

Bonus = Callable[[np.ndarray], np.ndarray]

# The share of α that is left once the share t of its fading is over. The paper gives only names.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda t: 1.0,
    "linear": lambda t: 1 - t,
    "sigmoid": lambda t: 1 / (1 + math.exp(12 * (t - 0.5))),
    "exponential": lambda t: math.exp(-6 * t),
    "logarithmic": lambda t: 1 - math.log10(1 + 9 * t),
}


def global_bonus(linear: BoundPotential) -> Bonus:
    """tanh(wᵀx)"""
    return lambda values: np.tanh(linear(values))


def elementwise_bonus(linear: BoundPotential) -> Bonus:
    """Σᵢ tanh(wᵢxᵢ), which for one-hot features is tanh(w)ᵀx."""
    squashed = replace(linear.potential, linear=np.tanh(linear.potential.linear))
    return squashed.over(linear.features)


BONUSES = {"global": global_bonus, "elementwise": elementwise_bonus}


class TanhBonusAgent(DQNAgent):
    """DQN on r + α · bonus(s′), with w from a linear estimator. Reported returns stay raw."""

    def __init__(
        self,
        task: Task,
        *,
        bonus: str = "global",
        alpha: float = 1.0,
        schedule: str = "constant",
        fading_episodes: int = 1000,
        **settings: Any,
    ) -> None:
        super().__init__(task, **settings)
        for name, choices in (bonus, BONUSES), (schedule, SCHEDULES):
            if name not in choices:
                raise InputError(f"{name!r} should be one of {', '.join(choices)}.")
        if fading_episodes < 1:
            raise InputError("fading_episodes must be at least 1.")
        if not all(feature.labels for feature in self.task.features):
            raise InputError("The tanh bonuses are for one-hot features, such as Taxi's.")
        own = {"bonus": bonus, "alpha": alpha, "schedule": schedule}
        self.hparams.update(own, fading_episodes=fading_episodes)
        self._make_bonus, self._schedule = BONUSES[bonus], SCHEDULES[schedule]
        self.alpha, self.fading_episodes = alpha, fading_episodes
        self._bonus_at: Callable[[bytes], float] = lambda _: 0.0

    def set_potential(self, potential: PotentialFunction, states: States | None = None) -> None:
        if not isinstance(potential, BoundPotential) or potential.potential.form != "linear":
            raise InputError("The tanh bonuses need potential.form: linear.")
        bonus = self._make_bonus(potential)
        self._bonus_at = cache(lambda x: bonus(np.frombuffer(x, np.float32)[None]).item())

    def extra_reward(self, values: np.ndarray, episodes: int) -> float:
        share = self._schedule(min(1.0, episodes / self.fading_episodes))
        return self.alpha * share * self._bonus_at(values.tobytes())

    def play(self, collector: Collector) -> dict[str, float]:
        return super().play(_Rewarding(collector, self.extra_reward))  # type: ignore[arg-type]


class _Rewarding:
    """A collector that adds to each reward that it stores."""

    def __init__(self, collector: Collector, extra: Callable[[np.ndarray, int], float]) -> None:
        self._collector, self._extra = collector, extra

    def __getattr__(self, name: str) -> Any:
        return getattr(self._collector, name)

    def step(self, action: int) -> float:
        collector = self._collector
        slot, episodes = collector.buffer.newest, len(collector.episodes)
        reward = collector.step(action)
        collector.buffer.add_reward(slot, self._extra(collector.reader.values, episodes))
        return reward
