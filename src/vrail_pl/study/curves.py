"""Learning curves: the median of a config's seeds, their middle half, and each one."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from markupsafe import Markup

from vrail_pl._utils.averages import moving_average
from vrail_pl._utils.errors import InputError
from vrail_pl.report.charts import Line, line_chart
from vrail_pl.report.style import COLOURS, NEGATIVE
from vrail_pl.runs import folder as names
from vrail_pl.study.results import Group

Axis = Literal["episodes", "env_steps"]

POINTS = 200
_MOST_SEEDS_DRAWN = 40
_AXIS_NAMES = {"episodes": "Episode", "env_steps": "Environment steps"}
_Y_LABEL = "Return (moving average)"


class Curves(NamedTuple):
    """Each finished seed's moving average of returns, at the same points."""

    axis: Axis
    x: np.ndarray  # [points]
    y: np.ndarray  # [seeds, points]; a run that has ended keeps its last value
    ends: np.ndarray  # [seeds]
    stuck: np.ndarray  # [seeds]
    thresholds: Sequence[float]
    without_episodes: int  # Seeds that failed, or never ended an episode.

    @classmethod
    def of(cls, group: Group, axis: Axis = "episodes") -> Self:
        shown = group.column("episodes", 0) > 0
        ends = group.column(axis, 0)[shown]
        x = np.linspace(0, ends.max(initial=1), POINTS)
        y = np.empty((len(ends), POINTS), np.float32)
        for row, place in enumerate(np.flatnonzero(shown)):
            numbers, steps, returns = _read_episodes(group.folder_of(group.rows[place]))
            averages = moving_average(returns, group.settings["loop.window"])
            y[row] = np.interp(x, numbers if axis == "episodes" else steps, averages)
        thresholds = group.settings["loop.thresholds"]
        return cls(axis, x, y, ends, group.stuck()[shown], thresholds, int((~shown).sum()))


class Scales(NamedTuple):
    """What curves that are shown together share."""

    levels: Sequence[float]
    x_range: Sequence[float]
    y_range: Sequence[float]
    linear_within: float | None

    @classmethod
    def of(cls, together: Sequence[Curves]) -> Self:
        levels = sorted({level for curves in together for level in curves.thresholds})
        values = [float(end) for x in together if len(x.y) for end in (x.y.min(), x.y.max())]
        near = max(map(abs, levels), default=0)
        # Otherwise the first episodes' returns would squeeze the thresholds together.
        is_wide = near and max(map(abs, values), default=0) > 20 * near
        x_range = 0, max((curves.x[-1] for curves in together), default=1)
        y_range = (min(values), max(values)) if values else ()
        return cls(levels, x_range, y_range, near if is_wide else None)


def comparison_chart(configs: Mapping[str, Curves]) -> Markup:
    """Each config's median return in training."""
    together = list(configs.values())
    lines = [_median_line(name, x.x, x.y, len(configs)) for name, x in configs.items()]
    scales, x_label = Scales.of(together), _AXIS_NAMES[together[0].axis]
    return line_chart(
        lines,
        title=f"Training, by {x_label.lower().removesuffix('s')}",
        x_label=x_label,
        y_label=_Y_LABEL,
        levels=scales.levels,
        linear_within=scales.linear_within,
    )


def greedy_chart(
    configs: Mapping[str, Sequence[np.ndarray]], levels: Sequence[float] = ()
) -> Markup:
    """Each config's median greedy return, from its seeds' `greedy_curve`s."""
    lines = []
    for name, curves in configs.items():
        curves = [curve for curve in curves if curve.size]
        # From where every seed has been evaluated.
        start, end = np.max([steps[[0, -1]] for steps, _ in curves] or [(0, 0)], axis=0)
        x = np.unique(np.linspace(start, end, POINTS))
        y = [np.interp(x, *curve) for curve in curves]
        lines.append(_median_line(name, x, np.array(y), len(configs)))
    return line_chart(
        lines,
        title="Greedy policy",
        x_label=_AXIS_NAMES["env_steps"],
        y_label="Greedy return",
        levels=levels,
        x_range=[0],
    )


def _median_line(name: str, x: np.ndarray, y: np.ndarray, among: int) -> Line:
    """With a band of the middle half, while there are few enough lines to tell those apart."""
    if not len(y):
        return Line(x, x * np.nan, f"{name} (no returns)")
    low, middle, high = np.quantile(y, [0.25, 0.5, 0.75], axis=0)
    return Line(x, middle, name, low, high) if among <= len(COLOURS) else Line(x, middle, name)


def seeds_charts(configs: Mapping[str, Curves]) -> list[Markup]:
    """A chart for each config, on shared scales. Seeds that are stuck stand out."""
    scales = Scales.of(list(configs.values()))
    return [_seeds_chart(name, curves, scales) for name, curves in configs.items()]


def _seeds_chart(name: str, curves: Curves, scales: Scales) -> Markup:
    lines = [_median_line("Median", curves.x, curves.y, 1)]
    for y, end, is_stuck in islice(
        zip(curves.y, curves.ends, curves.stuck, strict=True), _MOST_SEEDS_DRAWN
    ):
        x = curves.x[curves.x <= end]
        lines.append(
            Line(x[::2], y[: len(x) : 2], colour=NEGATIVE if is_stuck else None, style="faint")
        )
    notes = []
    if len(curves.y) > _MOST_SEEDS_DRAWN:
        notes.append(f"The thin lines are the first {_MOST_SEEDS_DRAWN} of {len(curves.y)} seeds.")
    if curves.without_episodes:
        notes.append(f"No curve for {curves.without_episodes} that failed or ended no episode.")
    return line_chart(
        lines,
        title=name,
        x_label=_AXIS_NAMES[curves.axis],
        y_label=_Y_LABEL,
        note=" ".join(notes),
        **scales._asdict(),
    )


def _read_episodes(folder: Path) -> np.ndarray:
    path = folder / names.EPISODES
    try:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1, 2), ndmin=2).T
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}. Delete {folder} to train that run again.") from error
