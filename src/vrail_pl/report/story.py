"""One episode, as the data that the page's script steps through."""

from typing import Any

import numpy as np

from vrail_pl._utils.text import printable
from vrail_pl.explain.findings import Findings, Story
from vrail_pl.report.charts import Line, line_chart
from vrail_pl.report.page import data_url
from vrail_pl.report.style import number

_MOST_STEPS, _MOST_CELLS, _MOST_KINDS = 1000, 100_000, 250
_MOST_FRAME_BYTES = 1_300_000
_ROWS = 6


def story_of(found: Findings, story: Story, share: float = 1.0) -> dict[str, Any]:
    """A long episode is shown at evenly spaced steps. It may take `share` of a page's room."""
    episode, length = story.episode, len(story.episode.rewards)
    cells = sum(grid[..., 0].size for grid in found.grids.values())
    count = min(length, max(2, int(share * min(_MOST_STEPS, _MOST_CELLS / max(cells, 1)))))
    steps = np.unique(np.linspace(0, length - 1, count).round().astype(int))
    values = episode.values[steps]
    terms = [] if found.has_failed else [x.term for x in (*found.curves, *found.pairs)]
    parts = np.column_stack([*(term(values) for term in terms), np.zeros(len(steps))])
    worth = found.baseline + parts.sum(axis=1)
    choices, reasons = _choices(found, story, steps)
    own = [term.features for term in terms]
    preferred = [x.features for x in found.preferences.terms[0]] if found.preferences else []
    used = sorted({position for features in (*own, *preferred) for position in features})
    lines = [Line(steps + 1, worth, "The explanation")] * bool(terms)
    if story.visits is not None and np.isfinite(story.visits.worth).all():
        lines.append(Line(steps + 1, story.visits.worth[steps], "The agent"))
    frames = list(story.frames.items())
    frames = frames[:: 1 + int(sum(len(x) for _, x in frames) / (share * _MOST_FRAME_BYTES))]
    title = "Value along the episode"
    return {
        "chart": line_chart(lines, title=title, x_label="Step") if lines else "",
        "data": {
            "steps": steps.tolist(),
            "length": length,
            "ending": "ends" if episode.terminated else "is cut off",
            "total": number(episode.rewards.sum()),
            "rewards": [number(reward) for reward in episode.rewards[steps]],
            "choices": choices,
            "features": {i: printable(found.features[i].name) for i in used},
            "labels": {i: _labels(found, i, values[:, i]) for i in used},
            "reasons": reasons is not None and _largest(preferred, reasons, "Usual preference"),
            "worth": bool(terms) and _largest(own, parts, ""),
            "values": [number(x) for x in worth],
            "baseline": number(found.baseline),
            "frames": {step: data_url(x, "jpeg") for step, x in frames},
            "grids": [_grid(found, name, values) for name in found.grids],
        },
    }


def _choices(
    found: Findings, story: Story, steps: np.ndarray
) -> tuple[list[Any], np.ndarray | None]:
    """Each action and its rival by name, and what each term adds to its lead [steps, terms + 1]."""
    model, names = found.preferences, [printable(name) for name in found.action_names]
    taken, values = story.episode.actions[steps], story.episode.values[steps]
    if model is None:
        return [[names[action], None] for action in taken], None
    allowed = np.ones((len(steps), len(names)), bool)
    if story.visits is not None:
        allowed = np.isfinite(story.visits.scores[steps])
    table, rows = model.table(values, allowed), np.arange(len(steps))
    is_known = np.isfinite(table[rows, taken])
    table[rows, taken] = -np.inf
    rivals = table.argmax(axis=1)
    is_known &= np.isfinite(table[rows, rivals])
    parts = model.parts(values)
    first, second = (model.actions.searchsorted(x * is_known) for x in (taken, rivals))
    choices = zip(taken, rivals, is_known, strict=True)
    leads = parts[rows, first] - parts[rows, second]
    return [[names[a], names[b] if known else None] for a, b, known in choices], leads


def _largest(terms: list[tuple[int, ...]], parts: np.ndarray, constant: str) -> dict[str, Any]:
    """At each step the largest of `parts` [steps, terms + 1], whose last column is `constant`."""
    rows = []
    for row in parts:
        order = np.argsort(-np.abs(row), kind="stable")
        shown = [[int(i), float(f"{row[i]:.3g}")] for i in order[:_ROWS] if row[i]]
        rows.append([shown, *(float(f"{x:.3g}") for x in (row[order[_ROWS:]].sum(), row.sum()))])
    return {"terms": terms, "constant": constant, "rows": rows, "limit": np.abs(parts).max() or 1}


def _labels(found: Findings, position: int, column: np.ndarray) -> list[str]:
    feature, span = found.features[position], float(np.ptp(found.ranges[:, position]))
    if feature.labels:
        return [printable(feature.labels[int(value)]) for value in column]
    return [number(float(value) + feature.origin, span) for value in column]


def _grid(found: Findings, name: str, values: np.ndarray) -> dict[str, Any]:
    """Each cell as the number of its kind, the most common kind first."""
    positions = found.grids[name]
    cells = values[:, positions].reshape(-1, positions.shape[2])
    kinds, inverse, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    channels = [found.features[position] for position in positions[0, 0]]

    def described(kind: np.ndarray) -> str:
        labels = [
            x.labels[int(v)] if x.labels else number(v) for x, v in zip(channels, kind, strict=True)
        ]
        if len(labels) > 1 and all(x.labels == ("0", "1") for x in channels):
            return ", ".join(f"channel {channel}" for channel in np.flatnonzero(kind)) or "empty"
        return printable(" ".join(labels))

    numbers = np.minimum(np.argsort(order)[inverse.ravel()], _MOST_KINDS)
    return {
        "name": printable(name),
        "columns": positions.shape[1],
        "kinds": [*(described(kinds[kind]) for kind in order[:_MOST_KINDS]), "other"],
        "cells": numbers.reshape(len(values), -1).tolist(),
    }
