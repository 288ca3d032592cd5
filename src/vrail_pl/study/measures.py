"""The ways in which one config's seeds can beat another's."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vrail_pl.study import statistics
from vrail_pl.study.results import Group
from vrail_pl.study.statistics import Estimate
from vrail_pl.study.tables import NOT_MEASURED, number, with_interval


class Measure(NamedTuple):
    """A way in which one config's seeds can beat another's."""

    heading: str
    column: Callable[[Group, Group], str | None]  # of both groups' rows, if both have one
    better: str
    worse: str
    unit: str
    is_speed: bool  # Lower is better.

    def applies(self, group: Group, first: Group) -> bool:
        """False too where no seed of either got there."""
        if self.column(group, first) is None:
            return False
        return bool(np.isfinite(np.concatenate(self._samples(group, first))).any())

    def chance(self, group: Group, first: Group, confidence: float = 0.95) -> Estimate:
        """The probability of improvement of `group` over `first`."""
        ours, theirs = (x if self.is_speed else -x for x in self._samples(group, first))
        return statistics.probability_lower(ours, theirs, confidence)

    def cell(self, group: Group, first: Group) -> str:
        if not self.applies(group, first):
            return NOT_MEASURED
        return with_interval(self.chance(group, first), "{:.2f}".format)

    def sentence(self, group: Group, first: Group, direction: int) -> str:
        ours, theirs = (number(np.median(x)) for x in self._samples(group, first))
        verb = self.better if direction > 0 else self.worse
        return f"{verb} than {first.label} (a median of {ours} against {theirs}{self.unit})"

    def _samples(self, *groups: Group) -> list[np.ndarray]:
        worst = math.inf if self.is_speed else -math.inf
        return [group.column(self.column(*groups) or "", worst) for group in groups]


def _measured(column: str) -> Callable[[Group, Group], str | None]:
    def is_known(group: Group) -> bool:
        return group.has(column) or len(group.failed) == len(group.rows)

    return lambda group, first: column if is_known(group) and is_known(first) else None


def _solving_column(group: Group, first: Group) -> str | None:
    goal, other = (x.settings["evaluation.solved_return"] for x in (group, first))
    return "steps_to_solve" if goal is not None and goal == other else None


def _crossing_column(group: Group, first: Group) -> str | None:
    shared = set(group.thresholds) & set(first.thresholds)
    is_known = shared and not (group.too_short or first.too_short)
    return f"crossing_{max(shared, key=float)}" if is_known else None


SOLVING = Measure(
    "P(solves sooner)", _solving_column, "solves sooner", "solves later", " steps", True
)
CROSSING = Measure(
    "P(crosses sooner)", _crossing_column, "crosses sooner", "crosses later", " episodes", True
)
RETURN = Measure(
    "P(higher return)",
    _measured("greedy_return"),
    "has a higher greedy return",
    "has a lower greedy return",
    "",
    False,
)
TRAINING = Measure(
    "P(higher training return)",
    _measured("recent_return"),
    "has a higher training return",
    "has a lower training return",
    "",
    False,
)
MEASURES = (SOLVING, CROSSING, RETURN, TRAINING)
