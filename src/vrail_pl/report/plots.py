"""The pictures of a run. The run folder, W&B and the explanation page all use these."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from vrail_pl._utils.averages import moving_average
from vrail_pl.explain.effects import Effects
from vrail_pl.explain.history import History
from vrail_pl.features.feature import column_names
from vrail_pl.report.bars import MOST_BARS, bar_plot
from vrail_pl.report.figures import COLOURS, FONT_SIZE, GREY, new_axes, plain, room_for
from vrail_pl.report.heatmap import Heatmap, heatmap_plot
from vrail_pl.shaping.potential import Potential

_EFFECT = "Effect on the potential, in reward units"
_DASHES = ("-", "--", "-.", ":")
_MOST_POINTS = 2000


def weights_plot(potential: Potential, title: str) -> Figure:
    """The raw weights, as in the paper's Figure 5."""
    if potential.quadratic is None:
        return bar_plot(column_names(potential.features), potential.linear, title=title)
    return heatmap_plot(Heatmap.of(potential.features, potential.quadratic), title=title)


def effects_plot(effects: Effects) -> Figure:
    ranked = effects.ranked(~effects.is_pair)
    shown = ranked[np.argsort(-np.abs(effects.values[ranked]), kind="stable")[:MOST_BARS]]
    shown = shown[np.argsort(-effects.values[shown], kind="stable")]
    doubtful = effects.is_doubtful[shown].tolist()
    count = f" (the largest {len(shown)} of {len(ranked):,})" if len(shown) < len(ranked) else ""
    return bar_plot(
        [effects.name(index) for index in shown],
        effects.values[shown],
        None if effects.margins is None else effects.margins[shown],
        title=f"Main effects{count}",
        axis=_EFFECT + " (hollow: doubtful)" * any(doubtful),
        hollow=doubtful,
    )


def interaction_heatmap(effects: Effects) -> Heatmap:
    """A pair that no visited state has is blank: its value would be a guess."""
    values = np.where(effects.states > 0, effects.values, np.nan)
    return Heatmap.of(effects.features, effects.square(values))


def interactions_plot(effects: Effects) -> Figure:
    doubtful = effects.square(effects.is_doubtful) == 1
    return heatmap_plot(
        interaction_heatmap(effects), title="Interactions", scale=_EFFECT, dotted=doubtful
    )


def history_plot(history: History, effects: Effects) -> Figure:
    """The main effects that ended largest."""
    columns = effects.ranked(np.arange(len(effects.values)) < len(effects.columns))[: len(COLOURS)]
    names = [plain(effects.name(column), 28) for column in columns]
    figure, axes = new_axes(4.8, 2.6, "Main effects by cycle", right=room_for(names) + 0.7)
    table, marker = np.array(history.effects), "o" if len(history.cycles) == 1 else ""
    lines = [
        axes.plot(history.cycles, table[:, column], marker + _DASHES[n % 4], color=COLOURS[n])[0]
        for n, column in enumerate(columns)
    ]
    axes.axhline(0, color=GREY, lw=0.6)
    axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
    axes.set_xlabel("Cycle", size=FONT_SIZE)
    axes.set_ylabel("Effect, in reward units", size=FONT_SIZE)
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=FONT_SIZE)
    return figure


def fit_plot(values: np.ndarray, potential: np.ndarray) -> Figure:
    figure, axes = new_axes(3.2, 3.2, "The potential at each visited state", right=0.5)
    step = len(values) // _MOST_POINTS + 1
    axes.plot(values[::step], potential[::step], ".", ms=4, alpha=0.5, color=COLOURS[0])
    axes.axline((values[0], values[0]), slope=1, color=GREY, lw=0.8)
    axes.set_xlabel("The agent's value", size=FONT_SIZE)
    axes.set_ylabel("Potential", size=FONT_SIZE)
    return figure


def learning_curve(returns: np.ndarray, window: int, thresholds: Sequence[float] = ()) -> Figure:
    figure, axes = new_axes(5.6, 2.8, "Training return")
    episodes, averages = np.arange(1, len(returns) + 1), moving_average(returns, window)
    shown = slice(None, None, len(returns) // _MOST_POINTS + 1)
    axes.plot(episodes[shown], returns[shown], ".", ms=2, color=GREY, label="Episode")
    axes.plot(episodes[shown], averages[shown], color=COLOURS[0], label=f"Mean of {window}")
    if thresholds:
        axes.axhline(max(thresholds), color=COLOURS[1], lw=0.8, ls="--", label="Top threshold")
    axes.set_xlabel("Episode", size=FONT_SIZE)
    axes.set_ylabel("Return", size=FONT_SIZE)
    axes.legend(loc="lower right", fontsize=FONT_SIZE)
    return figure
