"""`reproduce`: what the command does."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from vrail_pl._utils.files import write_atomically
from vrail_pl.study.paper.experiments import EXPERIMENTS, departures, train_experiments
from vrail_pl.study.results import Study

if TYPE_CHECKING:
    from vrail_pl.study.paper.claims import Section

PAGE = "paper.html"
FIGURES = "figures"


class Reproduction(NamedTuple):
    """The runs, and a section for each experiment among them."""

    study: Study
    sections: list["Section"]


def reproduce(
    out: str | PathLike[str], only: Iterable[str] = EXPERIMENTS, **options: Any
) -> Reproduction:
    """Train what `out` lacks, then write `paper.html` and `figures/` there.

    The page has every experiment that the folder holds.

    Args:
        out: The folder, which is a study.
        only: The names of the experiments to train.
        options: Those of `run_study`, such as `seeds`.
    """
    study = train_experiments(out, only, **options)
    from vrail_pl.report.figures import png
    from vrail_pl.report.page import render_page
    from vrail_pl.study.paper.claims import TITLES, sections
    from vrail_pl.study.paper.verdicts import verdicts
    from vrail_pl.study.report import TEMPLATES

    found = list(sections(study))
    images = {stem: png(figure) for section in found for stem, figure in section.figures.items()}
    Path(out, FIGURES).mkdir(exist_ok=True)
    for stem, image in images.items():
        write_atomically(Path(out, FIGURES, f"{stem}.png"), image)
    page = render_page(
        TEMPLATES / "paper.html",
        title="VRAIL, reproduced",
        study=study,
        sections=found,
        verdicts=list(verdicts(study)),
        missing={x: title for x, title in TITLES.items() if title not in [y.title for y in found]},
        departures=departures(study),
    )
    write_atomically(Path(out, PAGE), page)
    return Reproduction(study, found)
