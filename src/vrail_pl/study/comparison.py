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
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]

    def without_empty_columns(self) -> Self:
        kept = [i for i in range(len(self.header)) if any(x[i] != NOT_MEASURED for x in self.rows)]
        header, *rows = ([row[i] for i in kept] for row in [self.header, *self.rows])
        return self._replace(header=header, rows=rows)


def number(value: float) -> str:
    if math.isnan(value):
        return "unknown"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_interval(estimate: Estimate, show: Callable[[float], str] = number) -> str:
    value, low, high = estimate
    return show(value) + ("" if low is None or high is None else f" [{show(low)}, {show(high)}]")


def count(flags: np.ndarray) -> str:
    _, low, high = statistics.share(int(flags.sum()), len(flags))
    return f"{flags.sum()}/{len(flags)} [{low:.0%}, {high:.0%}]"


def converged(group: Group) -> str:
    if group.settings["evaluation.converged_return"] is None:
        return NOT_MEASURED
    return count(group.column("converged", 0) > 0)


def solved(group: Group) -> str:
    return count(np.isfinite(group.column("steps_to_solve"))) if _solves(group) else NOT_MEASURED


def returns_more(group: Group, first: Group) -> str:
    if not (_has(group, "greedy_return") and _has(first, "greedy_return")):
        return NOT_MEASURED
    return _chance_lower(*(-x.column("greedy_return", -math.inf) for x in (group, first)))


def crosses_sooner(group: Group, first: Group) -> str:
    if not (shared := set(group.thresholds) & set(first.thresholds)):
        return NOT_MEASURED
    return _chance_lower(*(x.column(f"crossing_{max(shared, key=float)}") for x in (group, first)))


def solves_sooner(group: Group, first: Group) -> str:
    if not (_solves(group) and _solves(first)):
        return NOT_MEASURED
    return _chance_lower(*(x.column("steps_to_solve") for x in (group, first)))


def steps_ratio(group: Group, first: Group) -> str:
    if not (_solves(group) and _solves(first)):
        return NOT_MEASURED
    ratio = statistics.median_ratio(*(x.column("steps_to_solve") for x in (group, first)))
    return with_interval(ratio, lambda x: f"{x:.2f}" if math.isfinite(x) else number(x))


def compare(groups: Sequence[Group]) -> list[Table]:
    tables = [_outcomes(groups), _solving(groups), _crossings(groups), _improvement(groups)]
    return [table.without_empty_columns() for table in tables if table.rows]


def _outcomes(groups: Sequence[Group]) -> Table:
    rows = [
        [
            group.name,
            str(len(group.rows)),
            str(len(group.failed) or NOT_MEASURED),
            converged(group),
            _return(group, "greedy_return"),
            _return(group, "exact_return"),
            _return(group, "recent_return"),
        ]
        for group in groups
    ]
    return Table(
        "Outcome",
        "Brackets are 95% intervals. Returns are interquartile means. A failed run counts as the "
        "worst seed.",
        [
            "Config",
            "Seeds",
            "Failed",
            "Converged",
            "Greedy return",
            "Exact return",
            "Training return",
        ],
        rows,
    )


def _solving(groups: Sequence[Group]) -> Table:
    measures = ("steps_to_solve", "updates_to_solve")
    rows = [
        [group.name, solved(group)]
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
            episodes = group.column(f"crossing_{level}")
            rows.append(
                [
                    group.name,
                    level,
                    number(statistics.trimmed_mean(episodes)),
                    with_interval(statistics.interquartile_mean(episodes)),
                    f"{np.isinf(episodes).sum()}/{len(episodes)}",
                ]
            )
    return Table(
        "Episodes until the moving average crosses a threshold",
        "The trimmed mean drops the best and worst 20% of seeds. One that never crosses is ∞.",
        ["Config", "Threshold", "Trimmed mean", "Interquartile mean", "Never"],
        rows,
    )


def _improvement(groups: Sequence[Group]) -> Table:
    first, measures = groups[0], (returns_more, crosses_sooner, solves_sooner, steps_ratio)
    rows = [[group.name, *(measure(group, first) for measure in measures)] for group in groups[1:]]
    return Table(
        f"Against {first.name}",
        "P is the probability of improvement: that a seed of this config beats one of the first. "
        "0.5 is no difference. Crossing is of the highest threshold.",
        ["Config", "P(higher return)", "P(crosses sooner)", "P(solves sooner)", "Steps ratio"],
        rows,
    )


def _solves(group: Group) -> bool:
    return group.settings["evaluation.solved_return"] is not None


def _has(group: Group, column: str) -> bool:
    return any(row.get(column) is not None for row in group.rows)


def _return(group: Group, column: str) -> str:
    if not _has(group, column):
        return NOT_MEASURED
    return with_interval(statistics.interquartile_mean(group.column(column, -math.inf)))


def _chance_lower(ours: np.ndarray, theirs: np.ndarray) -> str:
    return with_interval(statistics.probability_lower(ours, theirs), "{:.2f}".format)
