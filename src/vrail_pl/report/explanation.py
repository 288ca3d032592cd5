"""Explanations as one HTML page and one CSV file."""

import html
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.text import csv_text
from vrail_pl.explain.findings import ORIGIN, Findings
from vrail_pl.report import effect_charts as charts
from vrail_pl.report import verdicts
from vrail_pl.report.page import TEMPLATES, render_page
from vrail_pl.report.story import story_of
from vrail_pl.report.tables import EffectRow, effect_rows
from vrail_pl.shaping.potential import Potential

PAGE, CSV, POTENTIAL = "explanation.html", "effects.csv", "potential.json"


class Explanation(Findings):
    """What an agent values and why it acts. See `Findings` for the attributes.

    In a notebook it shows its page.
    """

    @classmethod
    def of(cls, found: Findings) -> Self:
        return cls(**vars(found))

    def html(self) -> str:
        """The page, which needs no network."""
        return _page(self.title, {"": self})

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the page, the CSV file and potential.json. Returns their paths.

        The potential is left out if the fit has failed, or the folder holds a run's own.

        Args:
            folder: It is made if need be.
        """
        written = write_explanations(Path(folder), self.title, {"": self})
        path = Path(folder, POTENTIAL)
        if path.exists() and not _is_an_explanations(path):
            return written
        if self.has_failed:
            path.unlink(missing_ok=True)  # It would pass for this explanation's.
            return written
        self.potential().save(path)
        return [*written, path]

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" sandbox="allow-scripts" '
            'title="Explanation" style="width: 100%; height: 720px; border: 0"></iframe>'
        )


def write_explanations(
    folder: Path, title: str, parts: Mapping[str, Findings], omissions: Sequence[str] = ()
) -> list[Path]:
    """`parts` are by config. One agent alone has one, whose name is empty."""
    page, has_names = _page(title, parts, omissions), any(parts)
    rows = ((name, *row)[not has_names :] for name, x in parts.items() for row in effect_rows(x))
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / PAGE, page)
    write_atomically(folder / CSV, csv_text(("config",) * has_names + EffectRow._fields, rows))
    return [folder / PAGE, folder / CSV]


def _is_an_explanations(path: Path) -> bool:
    try:
        return Potential.load(path).source.get("made_by") == ORIGIN
    except InputError:
        return False


def _page(title: str, parts: Mapping[str, Findings], omissions: Sequence[str] = ()) -> str:
    return render_page(
        TEMPLATES / "explanation.html",
        title=f"Explanation: {title}",
        sections=[_section(name, found, len(parts)) for name, found in parts.items()],
        omissions=omissions,
        caveat=verdicts.CAVEAT,
    )


def _section(name: str, found: Findings, sections: int) -> dict[str, Any]:
    is_ranked = not found.has_failed
    return {
        "name": name,
        "found": found,
        "verdicts": verdicts.verdicts(found),
        "remarks": is_ranked and verdicts.remarks(found),
        "importances": is_ranked and charts.importance_chart(found),
        "grids": is_ranked and charts.grid_charts(found),
        "curves": is_ranked and charts.curve_charts(found),
        "pairs": is_ranked and [charts.pair_chart(found, effect) for effect in found.pairs],
        "returns": found.scores and charts.return_chart(found),
        "preferences": charts.preference_charts(found),
        "story": found.story and story_of(found, found.story, share=1 / sections),
        "history": charts.history_chart(found),
    }
