"""`report.html`: a study on one self-contained page."""

import json
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from markupsafe import Markup

from vrail_pl.config.storing import without_folders
from vrail_pl.report.page import render_page
from vrail_pl.runs import folder as names
from vrail_pl.study.conclusion import task_sentences
from vrail_pl.study.curves import Curves, comparison_chart, greedy_chart, seeds_charts
from vrail_pl.study.results import Group, Study, greedy_curve
from vrail_pl.study.tables import Table

TEMPLATES = Path(__file__).parent / "templates"


def study_page(study: Study) -> str:
    """The page, as HTML."""
    groups = list(study.groups.values())
    by_episode = {x.label: Curves.of(x) for x in groups}
    by_step = {x.label: Curves.of(x, "env_steps") for x in groups}
    stuck = {x.label: [row["seed"] for row in compress(x.rows, x.stuck())] for x in groups}
    return render_page(
        TEMPLATES / "study.html",
        title=f"Study: {study.folder.resolve().name}",
        study=study,
        tasks=task_sentences(groups),
        overview=[_greedy(groups), *map(comparison_chart, (by_step, by_episode))] if groups else [],
        seeds=seeds_charts(by_episode),
        stuck={name: seeds for name, seeds in stuck.items() if seeds},
        differences=_differences(groups) if groups else None,
    )


def _greedy(groups: Sequence[Group]) -> Markup:
    def curves(group: Group) -> list[np.ndarray]:
        done = (group.folder_of(row) for row in group.rows if row["status"] == "done")
        return [greedy_curve(json.loads((run / names.SUMMARY).read_bytes())) for run in done]

    goals = {group.settings["evaluation.solved_return"] for group in groups} - {None}
    return greedy_chart({group.label: curves(group) for group in groups}, sorted(goals))


def _differences(groups: Sequence[Group]) -> Table:
    first = groups[0]
    rows = [
        [group.label, key, *(str(without_folders(x)) for x in (value, first.settings[key]))]
        for group in groups[1:]
        for key, value in group.settings.items()
        if value != first.settings[key]
    ]
    return Table(
        f"Settings that differ from {first.label}",
        "Each run's config.yaml has all of its settings.",
        ["Config", "Setting", "Value", "In the baseline"],
        rows,
    )
