"""The tables that compare a study's configs, as text for the terminal and the report."""

import math
from collections.abc import Sequence

import numpy as np

from vrail_pl.study import statistics
from vrail_pl.study.measures import CROSSING, RETURN, SOLVING
from vrail_pl.study.results import Group
from vrail_pl.study.tables import NOT_MEASURED, Table, count, number, with_interval


def converged(group: Group) -> str:
    """The cell for how many seeds converged."""
    if group.settings["evaluation.converged_return"] is None:
        return NOT_MEASURED
    return count(group.column("converged", 0) > 0)


def solved(group: Group) -> str:
    """The cell for how many seeds solved the task."""
    return count(np.isfinite(group.column("steps_to_solve"))) if _solves(group) else NOT_MEASURED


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
