"""Splitting any potential of a task among its features."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Generic, TypeVar

import numpy as np

from vrail_pl.explain.anova import Decomposition
from vrail_pl.explain.effects import Effects
from vrail_pl.explain.reference import Reference
from vrail_pl.explain.refitting import fit_polynomial
from vrail_pl.features.feature import MAX_QUADRATIC_COLUMNS, Features, locate
from vrail_pl.features.task import Task
from vrail_pl.shaping.potential import BoundPotential, Potential, PotentialFunction

REMAINDER = "(remainder)"
_SURROGATE_STATES = 4096
_SURROGATE_RIDGE = 1e-6

Value = TypeVar("Value", float, np.ndarray)


@dataclass(frozen=True)
class Account(Generic[Value]):
    """`baseline + sum(contributions.values())` is the potential, of one state or of a batch."""

    baseline: float
    contributions: dict[str, Value]


class Attribution:
    """`visited` [states, task's features] are the distinct states that the reference comes from.

    A custom form is split through the polynomial nearest to it under the reference. What that
    misses is a contribution of its own, so the sum is still exact.
    """

    def __init__(self, function: PotentialFunction, task: Task, visited: np.ndarray) -> None:
        self.function = function
        self.is_exact = isinstance(function, BoundPotential) and function.potential.terms is None
        if isinstance(function, BoundPotential) and self.is_exact:
            self.polynomial = function
        else:
            self.polynomial = _surrogate(function, task, visited).over(task.features)
        potential = self.polynomial.potential
        self.features: Features = potential.features
        self.reference = Reference(self.features, self.own(visited))
        self.decomposition = Decomposition(potential, self.reference)
        self.baseline = self.decomposition.baseline
        self.names = [feature.name for feature in self.features] + [REMAINDER] * (not self.is_exact)

    def additive(self, chosen: np.ndarray) -> Decomposition:
        """Of the best additive fit to the potential by the `chosen` [features] of its features.

        It is fitted on the visited states alone, so no other mixture of features bears on it.
        """
        potential, visited = self.polynomial.potential, self.reference.values
        if potential.quadratic is None and chosen.all():
            return self.decomposition
        features = tuple(compress(self.features, chosen))
        values = np.random.default_rng(0).permutation(visited)[:_SURROGATE_STATES]
        targets = potential.over(self.features)(values)
        fitted = fit_polynomial(
            features, "linear", values[:, chosen], targets - targets.mean(), _SURROGATE_RIDGE
        )
        return Decomposition(fitted, Reference(features, visited[:, chosen]))

    def effects(self) -> Effects:
        effects = self.decomposition.effects()
        if self.decomposition.interactions is None:
            return effects
        every = np.ones(len(self.features), bool)
        return replace(effects, among_visited=self.additive(every).shown_main)

    def own(self, values: np.ndarray) -> np.ndarray:
        """The potential's features among the task's."""
        return values[:, self.polynomial.positions]

    def contributions(self, values: np.ndarray) -> np.ndarray:
        """[n, names] of `values` [n, task's features]."""
        shapley = self.decomposition.shapley(self.own(values))
        if self.is_exact or not len(values):
            return shapley.reshape(len(values), len(self.names))
        return np.column_stack([shapley, self.function(values) - self.polynomial(values)])

    def account(self, values: np.ndarray) -> Account[np.ndarray]:
        shares = self.contributions(values).T
        return Account(self.baseline, dict(zip(self.names, shares, strict=True)))


def _surrogate(function: PotentialFunction, task: Task, visited: np.ndarray) -> Potential:
    shape = _SURROGATE_STATES, visited.shape[1]
    rows = np.random.default_rng(0).integers(len(visited), size=shape)
    values = np.take_along_axis(visited, rows, axis=0)
    features = task.potential_features
    is_small = sum(feature.width for feature in features) <= MAX_QUADRATIC_COLUMNS
    seen = values[:, locate(features, task.features)]
    form = "quadratic" if is_small else "linear"
    return fit_polynomial(features, form, seen, function(values), _SURROGATE_RIDGE)
