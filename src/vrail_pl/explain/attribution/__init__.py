"""Splitting a potential exactly among its features, for `run.explain` and `run.effects`."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.explain.attribution.additive import AdditiveParts
from vrail_pl.explain.attribution.polynomial import PolynomialParts
from vrail_pl.features.feature import locate
from vrail_pl.features.task import Task
from vrail_pl.shaping.potential import BoundPotential, Potential, PotentialFunction

REMAINDER = "(remainder)"

Value = TypeVar("Value", float, np.ndarray)


@dataclass(frozen=True)
class Account(Generic[Value]):
    """`baseline + sum(contributions.values())` is the potential, of one state or of a batch."""

    baseline: float
    contributions: dict[str, Value]


def parts_of(potential: Potential, visited: np.ndarray) -> AdditiveParts | PolynomialParts:
    """Measured against `visited` [n, the potential's features]."""
    return (PolynomialParts if potential.terms is None else AdditiveParts)(potential, visited)


class Attribution:
    """A potential's parts over the features of a task.

    Args:
        function: The potential. A custom form is split through the nearest additive one, and what
            that misses is a contribution of its own, so the sum is still exact.
        task: Whose features all values are of.
        visited: The distinct states [n, features] that effects are measured against.
    """

    def __init__(self, function: PotentialFunction, task: Task, visited: np.ndarray) -> None:
        self._function = function
        is_exact = isinstance(function, BoundPotential)
        self._bound = (
            function if isinstance(function, BoundPotential) else _nearest(function, task, visited)
        )
        potential = self._bound.potential
        self.parts = parts_of(potential, self._own(visited))
        self.baseline = self.parts.baseline
        self.names = [feature.name for feature in potential.features] + [REMAINDER] * (not is_exact)

    def effects(self) -> dict[str, float]:
        """By name, largest first. Those of combinations that were never visited come last."""
        ranked = sorted(self.parts.effects(), key=lambda x: (not x[2], -abs(x[1])))
        return {name: value for name, value, _ in ranked}

    def account(self, values: np.ndarray) -> Account[np.ndarray]:
        shares = list(self.parts.shapley(self._own(values)).T)
        if len(shares) < len(self.names):
            shares.append(
                self._function(values) - self._bound(values) if len(values) else shares[0]
            )
        return Account(self.baseline, dict(zip(self.names, shares, strict=True)))

    def _own(self, values: np.ndarray) -> np.ndarray:
        return values[:, self._bound.positions] + self._bound.shifts


def _nearest(function: PotentialFunction, task: Task, visited: np.ndarray) -> BoundPotential:
    estimator = PotentialEstimator(task.potential_features, form="additive", knots=16, pairs=16)
    estimator.fit(visited[:, locate(estimator.features, task.features)], function(visited))
    assert estimator.last_fit is not None
    return estimator.last_fit.over(task.features)
