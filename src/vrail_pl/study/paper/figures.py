"""Learning curves as pictures, for `figures/`."""

from collections.abc import Mapping

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from vrail_pl.report.figures import FONT_SIZE, plain
from vrail_pl.report.style import GREY, NEGATIVE, POSITIVE
from vrail_pl.study.curves import Curves, Scales

_PANEL_INCHES = 3.3, 2.7
_PANELS_A_ROW = 3


def seeds_plot(configs: Mapping[str, Curves]) -> Figure:
    """A panel for each config, on shared scales. Seeds that are stuck stand out."""
    rows, columns = -(-len(configs) // _PANELS_A_ROW), min(len(configs), _PANELS_A_ROW)
    figure = Figure((columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1]), layout="constrained")
    scales = Scales.of(list(configs.values()))
    for place, (name, curves) in enumerate(configs.items()):
        axes = figure.add_subplot(rows, columns, place + 1)
        faint = min(0.6, max(0.08, 10 / max(1, len(curves.y))))
        for stuck, colour, alpha in (False, GREY, faint), (True, NEGATIVE, max(faint, 0.7)):
            seeds = zip(curves.y, curves.ends, curves.stuck, strict=True)
            lines = [np.c_[curves.x, y][curves.x <= end] for y, end, x in seeds if x == stuck]
            axes.add_collection(LineCollection(lines, colors=colour, lw=0.6, alpha=alpha, zorder=1))
        if len(curves.y):
            low, middle, high = np.quantile(curves.y, [0.25, 0.5, 0.75], axis=0)
            axes.fill_between(curves.x, low, high, color=POSITIVE, alpha=0.25, lw=0, zorder=2)
            axes.plot(curves.x, middle, color=POSITIVE, lw=1.6, zorder=3)
        for level in scales.levels:
            axes.axhline(level, color=GREY, lw=0.5, ls=":", zorder=0)
        if scales.linear_within:
            axes.set_yscale("symlog", linthresh=scales.linear_within, linscale=0.6)
            axes.yaxis.set_major_formatter("{x:,g}")
        axes.update_datalim([(0, y) for y in scales.y_range or [0]])
        axes.autoscale_view()
        axes.set_xlim(*scales.x_range)
        axes.set_xlabel("Episode", size=FONT_SIZE)
        axes.set_ylabel("Return (moving average)" * (place % columns == 0), size=FONT_SIZE)
        axes.set_title(plain(name, 40), size=FONT_SIZE + 1)
        axes.tick_params(labelsize=FONT_SIZE)
        axes.spines[["top", "right"]].set_visible(False)
    return figure
