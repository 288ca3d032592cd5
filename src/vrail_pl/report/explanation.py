"""Explanations as one HTML page and one CSV file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.text import csv_text, printable, shortened
from vrail_pl.explain.effects import FEW_STATES, Effects
from vrail_pl.explain.explanation import Explanation
from vrail_pl.explain.story import Story
from vrail_pl.report import findings, plots
from vrail_pl.report.figures import DIVERGING, png
from vrail_pl.report.page import TEMPLATES, data_url, render_page
from vrail_pl.report.tables import EffectRow, effect_rows

PAGE, CSV = "explanation.html", "effects.csv"
_TABLE_ROWS = 100
_STORY_ROWS = 12
_DPI = 200  # Shown at half size, so sharp on dense screens.


def write_explanation(folder: Path, title: str, parts: Mapping[str, Explanation]) -> None:
    """`parts` are by config. A run alone has one, whose name is empty."""
    page = render_page(
        TEMPLATES / "explanation.html",
        title=title,
        sections=[_section(name, part) for name, part in parts.items()],
        caveat=findings.CAVEAT,
        few_states=FEW_STATES,
    )
    has_names = any(parts)
    rows = (
        (name, *row) if has_names else row
        for name, part in parts.items()
        for row in effect_rows(part.effects, part.effects.ranked())
    )
    write_atomically(folder / PAGE, page)
    write_atomically(folder / CSV, csv_text(("config",) * has_names + EffectRow._fields, rows))


def _section(name: str, explanation: Explanation) -> dict[str, Any]:
    effects, history, points = explanation.effects, explanation.history, explanation.fit_points
    return {
        "name": name,
        "explanation": explanation,
        "findings": findings.findings(explanation),
        "quality": findings.quality_rows(explanation.quality),
        "intervals": findings.interval_meaning(explanation),
        "has_numbers": not all(feature.labels for feature in effects.features),
        "rows": list(effect_rows(effects, effects.ranked()[:_TABLE_ROWS])),
        "effects_plot": png(plots.effects_plot(effects), _DPI),
        "history_plot": history and png(plots.history_plot(history, effects), _DPI),
        "fit_plot": points is not None and png(plots.fit_plot(*points), _DPI),
        "heatmap": _heatmap(effects) if effects.is_pair.any() else None,
        "story": explanation.story and _story(explanation.story),
    }


def _heatmap(effects: Effects) -> dict[str, Any]:
    heatmap, colours = plots.interaction_heatmap(effects), colormaps[DIVERGING]
    index = effects.square(np.arange(len(effects.values)))[np.ix_(heatmap.columns, heatmap.columns)]
    limit = heatmap.limit

    def cell(index: float) -> dict[str, Any] | None:
        if np.isnan(index):
            return None
        [row] = effect_rows(effects, [int(index)])
        return {"row": row, "colour": to_hex(colours(0.5 + row.value / limit / 2))}

    return {
        "labels": [(label, shortened(printable(label), 24)) for label in heatmap.labels],
        "cells": [list(map(cell, row)) for row in index],
        "starts": heatmap.group_starts,
        "total": heatmap.total,
        "limit": limit,
        "gradient": [to_hex(colour) for colour in colours(np.linspace(0, 1, 11))],
    }


def _story(story: Story) -> dict[str, Any]:
    """For the page's script. The features that matter least in this episode share a row."""
    order = 1 + np.argsort(-np.abs(story.contributions[:, 1:]).max(axis=0), kind="stable")
    shown, rest = np.sort(order[:_STORY_ROWS]), order[_STORY_ROWS:]
    groups = [[index] for index in shown] + [list(rest)] * bool(len(rest)) + [[0]]

    def summed(table: np.ndarray) -> list[list[float]]:
        return np.column_stack([table[:, group].sum(axis=1) for group in groups]).tolist()

    names = [printable(story.names[index]) for index in shown]
    steps = len(story.shaping)
    return {
        "names": [*names, *[f"({len(rest)} others)"] * bool(len(rest)), story.names[0]],
        "labels": [[printable(row[index]) for index in shown] for row in story.labels],
        "contributions": summed(story.contributions),
        "shaping": summed(story.shaping),
        "actions": story.episode.actions[:steps].tolist(),
        "rewards": story.episode.rewards[:steps].tolist(),
        "length": len(story.episode.rewards),
        "terminated": story.episode.terminated,
        "frames": [data_url(frame, "jpeg") for frame in story.frames],
    }
