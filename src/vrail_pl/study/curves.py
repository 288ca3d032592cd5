"""Learning curves: the median of a config's seeds, their middle half, and each one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from vrail_pl._utils.averages import moving_average
from vrail_pl._utils.errors import InputError
from vrail_pl.report.figures import COLOURS, FONT_SIZE, GREY, NEGATIVE, plain
from vrail_pl.runs import folder as names
from vrail_pl.study.results import Group

Axis = Literal["episodes", "env_steps"]

POINTS = 200
MOST_COMPARED = len(COLOURS)
_AXIS_NAMES = {"episodes": "Episode", "env_steps": "Environment steps"}
_PANEL_INCHES = 3.3, 2.7
_PANELS_A_ROW = 3


class Curves(NamedTuple):
    """Each finished seed's moving average of returns, at the same points."""

    axis: Axis
    x: np.ndarray  # [points]
    y: np.ndarray  # [seeds, points]; a run that has ended keeps its last value
    ends: np.ndarray  # [seeds]
    stuck: np.ndarray  # [seeds]
    thresholds: Sequence[float]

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
        return cls(axis, x, y, ends, group.stuck()[shown], group.settings["loop.thresholds"])


def comparison_plot(panels: Sequence[Mapping[str, Curves]]) -> Figure:
    """In each panel, a median and a band for each config."""
    figure, all_axes = _new_panels(len(panels), 1.5)
    for axes, panel in zip(all_axes, panels, strict=True):
        pairs = zip(panel.values(), COLOURS, strict=False)
        lines = [_draw_band(axes, curves, colour) for curves, colour in pairs]
        _label(axes, list(panel.values()))
    labels = [plain(name, 48) for name in panels[-1]][: len(lines)]
    all_axes[-1].legend(lines, labels, fontsize=FONT_SIZE, frameon=False, loc="lower right")
    return figure


def seeds_plot(configs: Mapping[str, Curves]) -> Figure:
    """A panel for each config. Seeds that are stuck stand out."""
    figure, all_axes = _new_panels(len(configs), 1.0)
    for axes, (name, curves) in zip(all_axes, configs.items(), strict=True):
        faint = min(0.6, max(0.08, 10 / max(1, len(curves.y))))
        for stuck, colour, alpha in (False, GREY, faint), (True, NEGATIVE, max(faint, 0.7)):
            seeds = zip(curves.y, curves.ends, curves.stuck, strict=True)
            lines = [np.c_[curves.x, y][curves.x <= end] for y, end, x in seeds if x == stuck]
            axes.add_collection(LineCollection(lines, colors=colour, lw=0.6, alpha=alpha, zorder=1))
        _draw_band(axes, curves, COLOURS[0])
        _label(axes, list(configs.values()))
        axes.set_title(plain(name, 40), size=FONT_SIZE + 1)
    return figure


def _read_episodes(folder: Path) -> np.ndarray:
    path = folder / names.EPISODES
    try:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1, 2), ndmin=2).T
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}. Delete {folder} to train that run again.") from error


def _new_panels(count: int, size: float) -> tuple[Figure, list[Axes]]:
    rows, columns = -(-count // _PANELS_A_ROW), min(count, _PANELS_A_ROW)
    width, height = (size * inches for inches in _PANEL_INCHES)
    figure = Figure((columns * width, rows * height), layout="constrained")
    all_axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axes in all_axes[::columns]:
        axes.set_ylabel("Return (moving average)", size=FONT_SIZE)
    return figure, all_axes


def _draw_band(axes: Axes, curves: Curves, colour: str) -> Any:
    low, middle, high = (
        np.quantile(curves.y, [0.25, 0.5, 0.75], axis=0)
        if len(curves.y)
        else np.full((3, POINTS), np.nan)
    )
    axes.fill_between(curves.x, low, high, color=colour, alpha=0.25, lw=0, zorder=2)
    return axes.plot(curves.x, middle, color=colour, lw=1.6, zorder=3)[0]


def _label(axes: Axes, together: Sequence[Curves]) -> None:
    """The curves that are shown `together` share their scales."""
    levels = together[0].thresholds
    for level in levels:
        axes.axhline(level, color=GREY, lw=0.5, ls=":", zorder=0)
    values = [extreme for x in together if len(x.y) for extreme in (x.y.min(), x.y.max())]
    if values:
        near = 2 * max(map(abs, levels), default=0)
        if near and max(map(abs, values)) > 10 * near:
            # Otherwise the first episodes' returns would squeeze the thresholds together.
            axes.set_yscale("symlog", linthresh=near / 2, linscale=0.6)
            axes.yaxis.set_major_formatter("{x:,g}")
        axes.update_datalim([(0, min(values)), (0, max(values))])
        axes.autoscale_view()
    axes.set_xlim(0, max(curves.x[-1] for curves in together))
    axes.set_xlabel(_AXIS_NAMES[together[0].axis], size=FONT_SIZE)
    if together[0].axis == "env_steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(labelsize=FONT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)
