"""The tables that compare a study's configs, as text for the terminal and the report."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from vrail_pl.study import statistics
from vrail_pl.study.results import Group
from vrail_pl.study.statistics import Estimate

NOT_MEASURED = "-"


class Table(NamedTuple):
    """Cells of text, for the terminal and for pages."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]

    def without_empty_columns(self) -> Self:
        kept = [i for i in range(len(self.header)) if any(x[i] != NOT_MEASURED for x in self.rows)]
        header, *rows = ([row[i] for i in kept] for row in [self.header, *self.rows])
        return self._replace(header=header, rows=rows)


def number(value: float) -> str:
    """Whole from 100 up, and otherwise to three digits."""
    if math.isnan(value):
        return "unknown"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_interval(estimate: Estimate, show: Callable[[float], str] = number) -> str:
    """Such as `3 [2, 5]`."""
    value, low, high = estimate
    if low is None or high is None or (low == high and math.isinf(low)):
        return show(value)
    return f"{show(value)} [{show(low)}, {show(high)}]"


def count(flags: np.ndarray) -> str:
    """How many of `flags` are true, with Wilson's interval."""
    _, low, high = statistics.share(int(flags.sum()), len(flags))
    return f"{flags.sum()}/{len(flags)} [{low:.0%}, {high:.0%}]"


def converged(group: Group) -> str:
    """The cell for how many seeds converged."""
    if group.settings["evaluation.converged_return"] is None:
        return NOT_MEASURED
    return count(group.column("converged", 0) > 0)


def solved(group: Group) -> str:
    """The cell for how many seeds solved the task."""
    return count(np.isfinite(group.column("steps_to_solve"))) if _solves(group) else NOT_MEASURED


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


def steps_ratio(group: Group, first: Group) -> str:
    """The cell for the median steps to solve, over those of `first`."""
    if not SOLVING.applies(group, first):
        return NOT_MEASURED
    ratio = statistics.median_ratio(*(x.column("steps_to_solve") for x in (group, first)))
    return with_interval(ratio, lambda x: f"{x:.2f}" if math.isfinite(x) else number(x))


def compare(groups: Sequence[Group]) -> list[Table]:
    """The tables that have something to show. The first group is the baseline."""
    if not groups:
        return []
    tables = [_outcomes(groups), _solving(groups), _crossings(groups), _improvement(groups)]
    return [table.without_empty_columns() for table in tables if table.rows]


def _outcomes(groups: Sequence[Group]) -> Table:
    cut_off = {x.name: int(x.column("greedy_cut_off", 0).sum()) for x in groups}
    rows = [
        [
            group.label,
            str(len(group.rows)),
            str(len(group.failed) or NOT_MEASURED),
            converged(group),
            _return(group, "greedy_return"),
            str(cut_off[group.name]) if any(cut_off.values()) else NOT_MEASURED,
            _return(group, "exact_return"),
            _return(group, "recent_return"),
        ]
        for group in groups
    ]
    return Table(
        "Outcome",
        "Brackets are 95% intervals. Returns are interquartile means. A failed run counts as the "
        "worst seed."
        + " A greedy episode that was cut off has only part of its return."
        * any(cut_off.values()),
        [
            "Config",
            "Seeds",
            "Failed",
            "Converged",
            "Greedy return",
            "Episodes cut off",
            "Exact return",
            "Training return",
        ],
        rows,
    )


def _solving(groups: Sequence[Group]) -> Table:
    measures = ("steps_to_solve", "updates_to_solve")
    rows = [
        [group.label, solved(group)]
        + [with_interval(statistics.median(group.column(name))) for name in measures]
        for group in groups
        if _solves(group)
    ]
    return Table(
        "To solve",
        "Medians. A seed that never solves counts as ∞.",
        ["Config", "Solved", "Environment steps", "Updates"],
        rows,
    )


def _crossings(groups: Sequence[Group]) -> Table:
    rows = []
    for group in groups:
        for level in group.thresholds:
            episodes, cells = group.column(f"crossing_{level}"), [NOT_MEASURED] * 3
            if not group.too_short:
                cells = [
                    number(statistics.trimmed_mean(episodes)),
                    with_interval(statistics.interquartile_mean(episodes)),
                    f"{np.isinf(episodes).sum()}/{len(episodes)}",
                ]
            short = f"{group.too_short}/{len(episodes)}" if group.too_short else NOT_MEASURED
            rows.append([group.label, level, *cells, short])
    return Table(
        "Episodes until the moving average crosses a threshold",
        "The trimmed mean drops the best and worst 20% of seeds. One that never crosses is ∞."
        + (" A run with fewer episodes than loop.window is too short to tell.")
        * any(group.too_short for group in groups),
        ["Config", "Threshold", "Trimmed mean", "Interquartile mean", "Never", "Too short"],
        rows,
    )


def _improvement(groups: Sequence[Group]) -> Table:
    first, measures = groups[0], (RETURN, CROSSING, SOLVING)
    rows = [
        [group.label, *(x.cell(group, first) for x in measures), steps_ratio(group, first)]
        for group in groups[1:]
    ]
    return Table(
        f"Against {first.label}",
        "P is the probability of improvement: that a seed of this config beats one of the first. "
        "0.5 is no difference. Crossing is of the highest threshold.",
        ["Config", *(measure.heading for measure in measures), "Steps ratio"],
        rows,
    )


def _solves(group: Group) -> bool:
    return group.settings["evaluation.solved_return"] is not None


def _return(group: Group, column: str) -> str:
    if not group.has(column):
        return NOT_MEASURED
    return with_interval(statistics.interquartile_mean(group.column(column, -math.inf)))
