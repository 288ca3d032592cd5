"""What each of a run's pictures shows, as plain data for the function that draws it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from vrail_pl._utils.averages import moving_average
from vrail_pl.explain.findings import Findings
from vrail_pl.explain.history import History
from vrail_pl.features.feature import column_names
from vrail_pl.report.bars import bar_plot
from vrail_pl.report.effect_charts import knot_labels
from vrail_pl.report.figures import Picture
from vrail_pl.report.heatmap import Heatmap, heatmap_plot
from vrail_pl.report.lines import effects_by_cycle, returns_by_episode
from vrail_pl.report.panels import MOST_PANELS, Curve, Surface, curve_panels, surface_panels
from vrail_pl.report.style import COLOURS
from vrail_pl.shaping.potential import Potential

_MOST_POINTS = 2000


def weights_plot(potential: Potential, title: str) -> Picture:
    """A polynomial's raw weights, as in the paper's Figure 5."""
    if potential.quadratic is None:
        return partial(bar_plot, column_names(potential.features), potential.linear, title=title)
    return partial(heatmap_plot, Heatmap.of(potential.features, potential.quadratic), title=title)


def effects_plot(found: Findings) -> Picture:
    sizes = {name: size for name, size in found.importances().items() if size}
    axis = "Standard deviation of the effect, in reward units"
    values = np.array(list(sizes.values()))
    return partial(bar_plot, list(sizes), values, title="Importance", axis=axis)


def curves_plot(found: Findings) -> Picture:
    """The most important features."""
    curves = []
    for effect in found.curves[:MOST_PANELS]:
        name, term, histogram = effect.name, effect.term, effect.histogram
        if histogram:
            histogram = histogram[0], histogram[1] + found.features[term.features[0]].origin
        curves.append(Curve(name, *found.curve(name), *found.band(name), histogram))
    return partial(curve_panels, curves, len(found.curves))


def interactions_plot(found: Findings) -> Picture:
    """The most important pairs, less the combinations that were not visited."""
    surfaces = [
        Surface(
            np.where(effect.visits >= 0.5, effect.term.table, np.nan),
            [found.features[position].name for position in effect.term.features],
            [knot_labels(found.features[position], knots) for position, knots in effect.term.axes],
        )
        for effect in found.pairs[:MOST_PANELS]
    ]
    return partial(surface_panels, surfaces, len(found.pairs))


def history_plot(history: History, columns: Sequence[str]) -> Picture:
    """The main effects that ended largest."""
    table = np.array(history.effects)
    shown = np.argsort(-np.abs(table[-1]), kind="stable")[: len(COLOURS)]
    return partial(effects_by_cycle, history.cycles, {columns[x]: table[:, x] for x in shown})


def learning_curve(returns: np.ndarray, window: int, thresholds: Sequence[float] = ()) -> Picture:
    table = np.array([np.arange(1, len(returns) + 1), returns, moving_average(returns, window)])
    shown = table[:, :: len(returns) // _MOST_POINTS + 1]
    return partial(returns_by_episode, shown, window, max(thresholds, default=None))
