"""The charts of an explanation's page."""

import numpy as np
from markupsafe import Markup

from vrail_pl._utils.averages import margin_of
from vrail_pl.explain.findings import Effect, Findings
from vrail_pl.features.feature import Feature
from vrail_pl.report import verdicts
from vrail_pl.report.charts import Line, bar_chart, heatmap, line_chart
from vrail_pl.report.style import COLOURS, number

_MOST_BARS, _MOST_LABELS, _MOST_CHOICES = 12, 24, 6
_RARE = 0.002


def importance_chart(found: Findings) -> Markup:
    sizes = [(name, size) for name, size in found.importances().items() if size]
    names, values = [name for name, _ in sizes], [size for _, size in sizes]
    return bar_chart(
        names[:_MOST_BARS],
        values[:_MOST_BARS],
        title="Importance, in reward units" + _part(_MOST_BARS, len(sizes)),
    )


def curve_charts(found: Findings) -> list[Markup]:
    """On one scale, so that their heights compare. Only rare extremes widen a chart's own."""
    usual = [x.term.table[x.visits >= _RARE * x.visits.sum()] for x in found.curves]
    shared = [end for table in usual if len(table) for end in (table.min(), table.max())]
    return [_curve_chart(found, effect, shared) for effect in found.curves]


def pair_chart(found: Findings, effect: Effect) -> Markup:
    """The first feature runs down if it is a category, and up if it is a number."""
    (down, across), knots = (found.features[f] for f in effect.term.features), effect.term.knots
    rows, columns = (np.flatnonzero(effect.visits.sum(axis) > 0) for axis in (1, 0))
    rows = rows if down.labels else rows[::-1]
    visits, table = (x[np.ix_(rows, columns)] for x in (effect.visits, effect.term.table))
    is_seen = visits >= 0.5
    return heatmap(
        np.where(is_seen, table, np.nan),
        [knot_labels(down, knots[0])[row] for row in rows],
        [knot_labels(across, knots[1])[column] for column in columns],
        title=effect.name,
        row_name=down.name,
        column_name=across.name,
        hints={(i, j): f"{visits[i, j]:,.0f} states" for i, j in np.ndindex(visits.shape)},
        note=f"Importance {number(effect.importance)}.",
    )


def grid_charts(found: Findings) -> list[Markup]:
    """Each cell's importance, where the cell is. A pair counts half to each of its features."""
    sizes = np.zeros(len(found.features))
    for effect in (*found.curves, *found.pairs):
        sizes[list(effect.term.features)] += effect.importance / len(effect.term.features)
    return [
        heatmap(
            sizes[positions].sum(axis=2),
            *([str(index) for index in range(side)] for side in positions.shape[:2]),
            title=f"Importance by cell of {name}",
            row_name="first index",
            column_name="second index",
        )
        for name, positions in found.grids.items()
        if sizes[positions].any()
    ]


def return_chart(found: Findings) -> Markup:
    scores = [found.scores[player] for player in verdicts.PLAYERS]
    means = np.array([score.mean for score in scores])
    margins = [
        margin_of(np.std(x, ddof=1) / len(x) ** 0.5, len(x)) if len(x) > 1 else np.nan
        for x, _ in scores
    ]
    return bar_chart(
        list(verdicts.PLAYERS.values()),
        means,
        low=means - margins,
        high=means + margins,
        hints=[verdicts.episodes_of(score) for score in scores],
        title="Mean return, with its 95% interval",
        note=f"The agent played {verdicts.episodes_of(scores[0])}. The others start alike.",
    )


def preference_charts(found: Findings) -> list[Markup]:
    """For the features that sway the choice most, how each moves the odds of each action."""
    model = found.curve_preferences
    if model is None or len(model.actions) < 2:
        return []
    names, charts = [found.action_names[action] for action in model.actions], []
    for index in np.argsort(-model.importances, kind="stable")[:_MOST_CHOICES]:
        term = model.terms[0][index]
        feature, [knots] = found.features[term.features[0]], term.knots
        table = np.array([own[index].table for own in model.terms])
        table -= table.mean(axis=0)
        if feature.labels:
            sways = np.ptp(table, axis=0)  # Next to none for a label that was never visited.
            telling = np.count_nonzero(sways >= _RARE * sways.max())
            shown = np.sort(np.argsort(-sways, kind="stable")[: min(telling, _MOST_LABELS)])
            labels = [feature.labels[label] for label in shown]
            title = feature.name + _part(len(shown), int(telling))
            charts.append(heatmap(table.T[shown], labels, names, title=title))
        else:
            lines = [Line(knots + feature.origin, *x) for x in zip(table, names, strict=True)]
            charts.append(line_chart(lines, title=feature.name, levels=[0]))
    return charts


def history_chart(found: Findings) -> Markup | None:
    if found.history is None or len(found.history[1].cycles) < 2:
        return None
    names, history = found.history
    table = np.array(history.effects)
    shown = np.argsort(-np.abs(table[-1]), kind="stable")[: len(COLOURS)]
    lines = [Line(history.cycles, table[:, column], names[column]) for column in shown]
    title = "The potential's main effects" + _part(len(shown), len(names))
    return line_chart(lines, title=title, x_label="Cycle", y_label="Reward units", levels=[0])


def knot_labels(feature: Feature, knots: np.ndarray) -> list[str]:
    span = float(np.ptp(knots))
    return list(feature.labels) or [number(knot + feature.origin, span) for knot in knots]


def _curve_chart(found: Findings, effect: Effect, shared: list[float]) -> Markup:
    (x, y), (low, high) = found.curve(effect.name), found.band(effect.name)
    note = f"Importance {number(effect.importance)}; {verdicts.shape(found, effect)}."
    if effect.histogram:
        counts, edges = effect.histogram
        histogram = counts, edges + found.features[effect.term.features[0]].origin
        lines = [Line(x, y, low=low, high=high)]
        return line_chart(
            lines,
            title=effect.name,
            levels=[0],
            y_range=shared,
            histogram=histogram,
            whole_bands=False,
            note=note,
        )
    seen = np.flatnonzero(effect.visits)
    shown = np.sort(seen[np.argsort(-np.abs(y[seen]), kind="stable")[:_MOST_LABELS]])
    return bar_chart(
        x[shown].tolist(),
        y[shown],
        low=low[shown],
        high=high[shown],
        value_range=shared,
        hints=[f"{visits:,.0f} states" for visits in effect.visits[shown]],
        title=effect.name + _part(len(shown), len(seen)),
        note=note,
    )


def _part(shown: int, total: int) -> str:
    return f" (the largest {shown} of {total:,})" * (shown < total)
