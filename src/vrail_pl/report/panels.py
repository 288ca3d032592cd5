"""Grids of small plots, with a feature or a pair in each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from vrail_pl.report.figures import DIVERGING, FONT_SIZE, add_axes, new_figure, plain, room_for
from vrail_pl.report.style import GREY, NEGATIVE, POSITIVE

MOST_PANELS = 6
_MOST_LABELS, _WIDTH, _HEIGHT = 12, 2.8, 2.1


class Curve(NamedTuple):
    name: str
    x: np.ndarray  # numbers, or labels
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    histogram: tuple[np.ndarray, np.ndarray] | None  # of a number: counts and their edges


class Surface(NamedTuple):
    table: np.ndarray  # [down, across]; NaN where there is nothing to show
    names: list[str]  # of the two features
    labels: list[list[str]]  # of the rows, and of the columns


class _Ticks(NamedTuple):
    places: range
    texts: list[str]

    @classmethod
    def of(cls, labels: Sequence[str]) -> "_Ticks":
        places = range(0, len(labels), -(-len(labels) // _MOST_LABELS))
        return cls(places, [plain(labels[place], 14) for place in places])

    @property
    def is_crowded(self) -> bool:
        return sum(map(len, self.texts)) > 24

    def put_on(self, axis: Axis, *, turned: bool = False) -> None:
        axis.set_ticks(self.places, self.texts, rotation=90 * turned)


def curve_panels(curves: Sequence[Curve], total: int) -> Figure:
    """Each over a histogram of its visits. They are the first of `total` curves."""
    shown = [np.sort(np.argsort(-np.abs(x.y), kind="stable")[:_MOST_LABELS]) for x in curves]
    ticks = [
        _Ticks.of([""] if curve.histogram else curve.x[own].tolist())
        for curve, own in zip(curves, shown, strict=True)
    ]
    title = "What each feature adds to the value"
    figure, panels = _grid(title, total, ticks, left=0.65, right=0.15)
    # The bands of rare states would flatten the curves. The lower margin is for the histograms.
    heights = np.concatenate([curve.y for curve in curves])
    limits = heights.min() - 0.25 * np.ptp(heights), heights.max() + 0.1 * np.ptp(heights)
    for axes, curve, own, below in zip(panels, curves, shown, ticks, strict=True):
        name, x, y, low, high, histogram = curve
        axes.set_ylim(limits)
        axes.axhline(0, color=GREY, lw=0.6)
        axes.set_xlabel(plain(name), size=FONT_SIZE)
        if histogram:
            counts, edges = histogram
            along_bottom, bars = axes.get_xaxis_transform(), np.append(counts, 0) / counts.max()
            axes.fill_between(edges, bars / 5, step="post", color="#d5d8dc", transform=along_bottom)
            axes.fill_between(x, low, high, color=POSITIVE, alpha=0.25, lw=0)
            axes.plot(x, y, color=POSITIVE)
        else:
            colours = [NEGATIVE if value < 0 else POSITIVE for value in y[own]]
            axes.bar(np.arange(len(own)), y[own], color=colours, yerr=(high - y)[own])
            below.put_on(axes.xaxis, turned=below.is_crowded)
    return figure


def surface_panels(surfaces: Sequence[Surface], total: int) -> Figure:
    """They are the first of `total` surfaces."""
    downs, acrosses = ([_Ticks.of(x.labels[axis]) for x in surfaces] for axis in (0, 1))
    left = 0.3 + max(room_for(ticks.texts) for ticks in downs)
    title = "What pairs add beyond their curves"
    figure, panels = _grid(title, total, acrosses, left=left, right=0.95)
    for axes, surface, down, across in zip(panels, surfaces, downs, acrosses, strict=True):
        limit = np.nan_to_num(np.abs(surface.table)).max() or 1
        rows, columns = (np.arange(size + 1) - 0.5 for size in surface.table.shape)
        mesh = axes.pcolormesh(
            columns, rows, surface.table, cmap=DIVERGING, vmin=-limit, vmax=limit
        )
        axes.set_facecolor("#d9d9d9")
        down.put_on(axes.yaxis)
        across.put_on(axes.xaxis, turned=across.is_crowded)
        axes.set_ylabel(plain(surface.names[0], 28), size=FONT_SIZE)
        axes.set_xlabel(plain(surface.names[1]), size=FONT_SIZE)
        bar = figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.04, 1)))
        bar.ax.tick_params(labelsize=FONT_SIZE)
    return figure


def _grid(
    title: str, total: int, below: Sequence[_Ticks], *, left: float, right: float
) -> tuple[Figure, list[Axes]]:
    """A panel for each of `below`. Margins are given, as a layout engine doubles the cost."""
    count = len(below)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    bottom = 0.4 + max(room_for(x.texts) if x.is_crowded else 0.2 for x in below)
    across, down = left + _WIDTH + right, bottom + _HEIGHT
    title += f" ({count} of {total})" * (count < total)
    figure = new_figure(columns * across, rows * down, title)
    return figure, [
        add_axes(figure, column * across + left, (rows - 1 - row) * down + bottom, _WIDTH, _HEIGHT)
        for row, column in (divmod(number, columns) for number in range(count))
    ]
