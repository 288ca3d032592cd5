"""Labelled bars, for weights and effects."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from vrail_pl.report.figures import FONT_SIZE, new_axes, plain, room_for
from vrail_pl.report.style import NEGATIVE, POSITIVE

MOST_BARS = 30


def bar_plot(
    labels: Sequence[str],
    values: np.ndarray,
    spread: np.ndarray | None = None,
    *,
    title: str,
    axis: str = "Weight",
) -> Figure:
    """Bars from the top down, with whiskers of ±`spread`. Of too many, the largest are drawn."""
    shown = np.sort(np.argsort(-np.abs(values), kind="stable")[:MOST_BARS])
    if len(shown) < len(values):
        title += f" (the largest {len(shown)} of {len(values):,})"
    names, values = [plain(labels[i]) for i in shown], values[shown]
    height = max(0.22 * len(shown), 0.8)
    figure, axes = new_axes(5.2, height, title, left=max(room_for(names), 0.6))
    rows = np.arange(len(shown))
    colours = [POSITIVE if value >= 0 else NEGATIVE for value in values]
    axes.barh(rows, values, 0.68, color=colours)
    if spread is not None:
        axes.errorbar(values, rows, xerr=spread[shown], fmt="none", color="black", lw=1, capsize=2)
    axes.axvline(0, color="black", lw=0.8)
    axes.set(yticks=[], ylim=(len(shown) - 0.4, -0.6))
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(axis, size=FONT_SIZE)
    beside = axes.get_yaxis_transform()
    for row, name in enumerate(names):  # Text costs a fraction of what ticks do.
        axes.text(-0.015, row, name, ha="right", va="center", size=FONT_SIZE, transform=beside)
    return figure
