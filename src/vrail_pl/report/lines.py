"""Lines over the course of a run."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from vrail_pl.report.figures import FONT_SIZE, new_axes, plain, room_for
from vrail_pl.report.style import COLOURS, GREY

_DASHES = ("-", "--", "-.", ":")


def effects_by_cycle(cycles: Sequence[int], effects: dict[str, np.ndarray]) -> Figure:
    """A line for each of `effects`, which are no more than there are colours."""
    names = [plain(name, 28) for name in effects]
    figure, axes = new_axes(4.8, 2.6, "Main effects by cycle", right=room_for(names) + 0.7)
    marker = "o" if len(cycles) == 1 else ""
    lines = [
        axes.plot(cycles, sizes, marker + _DASHES[n % 4], color=COLOURS[n])[0]
        for n, sizes in enumerate(effects.values())
    ]
    axes.axhline(0, color=GREY, lw=0.6)
    axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
    axes.set_xlabel("Cycle", size=FONT_SIZE)
    axes.set_ylabel("Effect, in reward units", size=FONT_SIZE)
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=FONT_SIZE)
    return figure


def returns_by_episode(table: np.ndarray, window: int, threshold: float | None) -> Figure:
    """`table` has three rows: episodes, their returns, and the means of `window` returns."""
    figure, axes = new_axes(5.6, 2.8, "Training return")
    episodes, returns, averages = table
    axes.plot(episodes, returns, ".", ms=2, color=GREY, label="Episode")
    axes.plot(episodes, averages, color=COLOURS[0], label=f"Mean of {window}")
    if threshold is not None:
        axes.axhline(threshold, color=COLOURS[1], lw=0.8, ls="--", label="Top threshold")
    axes.set_xlabel("Episode", size=FONT_SIZE)
    axes.set_ylabel("Return", size=FONT_SIZE)
    axes.legend(loc="lower right", fontsize=FONT_SIZE)
    return figure
