"""`report.html`: a study on one self-contained page."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from vrail_pl._utils.text import shortened
from vrail_pl.report.figures import png
from vrail_pl.report.page import render_page
from vrail_pl.study.comparison import Table
from vrail_pl.study.curves import MOST_COMPARED, Curves, comparison_plot, seeds_plot
from vrail_pl.study.results import Group, Study

TEMPLATES = Path(__file__).parent / "templates"
_PANELS_AN_IMAGE = 6


def study_page(study: Study) -> str:
    groups = list(study.groups.values())
    compared = groups[:MOST_COMPARED]
    panels = [{x.name: Curves.of(x, axis) for x in compared} for axis in ("episodes", "env_steps")]
    batches = [groups[at : at + _PANELS_AN_IMAGE] for at in range(0, len(groups), _PANELS_AN_IMAGE)]
    stuck = {x.name: [row["seed"] for row in compress(x.rows, x.stuck())] for x in groups}
    return render_page(
        TEMPLATES / "study.html",
        title=f"Study: {study.folder.resolve().name}",
        study=study,
        tables=study.tables,
        overview=png(comparison_plot(panels)),
        most_compared=MOST_COMPARED,
        seeds=(png(seeds_plot({x.name: Curves.of(x) for x in batch})) for batch in batches),
        stuck={name: seeds for name, seeds in stuck.items() if seeds},
        differences=_differences(groups),
    )


def _differences(groups: Sequence[Group]) -> Table:
    first = groups[0]
    rows = [
        [group.name, key, *(shortened(str(x), 40) for x in (value, first.settings.get(key)))]
        for group in groups[1:]
        for key, value in group.settings.items()
        if value != first.settings.get(key)
    ]
    return Table(
        f"Settings that differ from {first.name}",
        "Each run's config.yaml has all of its settings.",
        ["Config", "Setting", "Value", f"In {first.name}"],
        rows,
    )
