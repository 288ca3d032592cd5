"""The pictures of a run, for its folder and W&B."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from vrail_pl._utils.averages import moving_average
from vrail_pl.explain.findings import Effect, Findings
from vrail_pl.explain.history import History
from vrail_pl.features.feature import column_names
from vrail_pl.report.bars import bar_plot
from vrail_pl.report.effect_charts import knot_labels
from vrail_pl.report.figures import DIVERGING, FONT_SIZE, new_axes, plain, room_for
from vrail_pl.report.heatmap import Heatmap, heatmap_plot
from vrail_pl.report.style import COLOURS, GREY, NEGATIVE, POSITIVE
from vrail_pl.shaping.potential import Potential

_DASHES = ("-", "--", "-.", ":")
_MOST_POINTS, _MOST_PANELS, _MOST_LABELS = 2000, 6, 12


def weights_plot(potential: Potential, title: str) -> Figure:
    """A polynomial's raw weights, as in the paper's Figure 5."""
    if potential.quadratic is None:
        return bar_plot(column_names(potential.features), potential.linear, title=title)
    return heatmap_plot(Heatmap.of(potential.features, potential.quadratic), title=title)


def effects_plot(found: Findings) -> Figure:
    sizes = {name: size for name, size in found.importances().items() if size}
    axis = "Standard deviation of the effect, in reward units"
    return bar_plot(list(sizes), np.array(list(sizes.values())), title="Importance", axis=axis)


def curves_plot(found: Findings) -> Figure:
    """The most important features, each over a histogram of its visits."""
    figure, panels = _panels(found.curves, "What each feature adds to the value", sharey=True)
    for axes, effect in zip(panels, found.curves, strict=False):
        (x, y), (low, high) = found.curve(effect.name), found.band(effect.name)
        axes.axhline(0, color=GREY, lw=0.6)
        axes.set_xlabel(plain(effect.name), size=FONT_SIZE)
        if effect.histogram:
            counts, edges = effect.histogram
            edges = edges + found.features[effect.term.features[0]].origin
            along_bottom = axes.get_xaxis_transform()
            heights = np.append(counts, 0) * 0.2 / counts.max()
            axes.fill_between(edges, heights, step="post", color="#d5d8dc", transform=along_bottom)
            axes.fill_between(x, low, high, color=POSITIVE, alpha=0.25, lw=0)
            axes.plot(x, y, color=POSITIVE)
        else:
            shown = np.sort(np.argsort(-np.abs(y), kind="stable")[:_MOST_LABELS])
            colours = [NEGATIVE if value < 0 else POSITIVE for value in y[shown]]
            axes.bar(np.arange(len(shown)), y[shown], color=colours, yerr=(high - y)[shown])
            _label(axes.xaxis, x[shown].tolist())
    # The bands of rare states would flatten the curves. The lower margin is for the histograms.
    heights = np.concatenate([effect.term.table for effect in found.curves[: len(panels)]])
    panels[0].set_ylim(
        heights.min() - 0.25 * np.ptp(heights), heights.max() + 0.1 * np.ptp(heights)
    )
    return figure


def interactions_plot(found: Findings) -> Figure:
    """The most important pairs. Combinations that were not visited are grey."""
    figure, panels = _panels(found.pairs, "What pairs add beyond their curves", sharey=False)
    for axes, effect in zip(panels, found.pairs, strict=False):
        table = np.where(effect.visits >= 0.5, effect.term.table, np.nan)
        limit = np.nan_to_num(np.abs(table)).max() or 1
        image = axes.imshow(
            table, DIVERGING, vmin=-limit, vmax=limit, origin="lower", aspect="auto"
        )
        axes.set_facecolor("#d9d9d9")
        for axis, (position, knots) in zip((axes.yaxis, axes.xaxis), effect.term.axes, strict=True):
            _label(axis, knot_labels(found.features[position], knots))
            axis.set_label_text(plain(found.features[position].name), size=FONT_SIZE)
        figure.colorbar(image).ax.tick_params(labelsize=FONT_SIZE)
    return figure


def history_plot(history: History, columns: Sequence[str]) -> Figure:
    """The main effects that ended largest."""
    shown = np.argsort(-np.abs(history.effects[-1]), kind="stable")[: len(COLOURS)]
    names = [plain(columns[column], 28) for column in shown]
    figure, axes = new_axes(4.8, 2.6, "Main effects by cycle", right=room_for(names) + 0.7)
    table, marker = np.array(history.effects), "o" if len(history.cycles) == 1 else ""
    lines = [
        axes.plot(history.cycles, table[:, column], marker + _DASHES[n % 4], color=COLOURS[n])[0]
        for n, column in enumerate(shown)
    ]
    axes.axhline(0, color=GREY, lw=0.6)
    axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
    axes.set_xlabel("Cycle", size=FONT_SIZE)
    axes.set_ylabel("Effect, in reward units", size=FONT_SIZE)
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=FONT_SIZE)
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


def _panels(effects: Sequence[Effect], title: str, *, sharey: bool) -> tuple[Figure, list[Axes]]:
    count = min(len(effects), _MOST_PANELS)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure((3.4 * columns + 0.6, 2.6 * rows + 0.3), layout="constrained")
    figure.suptitle(title + f" ({count} of {len(effects)})" * (count < len(effects)), size=11)
    panels = list(figure.subplots(rows, columns, sharey=sharey, squeeze=False).flat)
    for axes in panels:
        axes.tick_params(labelsize=FONT_SIZE)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[count:]:
        axes.remove()
    return figure, panels[:count]


def _label(axis: Axis, labels: Sequence[str]) -> None:
    places = range(0, len(labels), -(-len(labels) // _MOST_LABELS))
    texts = [plain(labels[place], 14) for place in places]
    is_crowded = axis.axis_name == "x" and sum(map(len, texts)) > 24  # type: ignore[attr-defined]
    axis.set_ticks(places, texts, rotation=90 * is_crowded)
