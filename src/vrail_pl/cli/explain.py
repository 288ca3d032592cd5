"""Explain what a run's or a study's agents value, and write explanation.html there."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.importing import quick_imports


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN|STUDY", help="a run folder or a study folder")
    add("--env", help="the run's environment, named again")
    add("--trust-code", action="store_true", help="import the code that the run names")


def run(arguments: Namespace) -> None:
    from vrail_pl.runs.folder import LAST

    folder: Path = arguments.folder
    is_run = (folder / LAST).exists()
    seeds = {} if is_run else _seeds_by_config(folder)

    with quick_imports():
        from rich.console import Console

        from vrail_pl._utils.text import printable
        from vrail_pl.report.explanation import CSV, PAGE, write_explanation
        from vrail_pl.report.terminal import print_explanation
        from vrail_pl.runs.explaining import explain_run, explain_study
        from vrail_pl.runs.run import Run, load_run

    # Frames are drawn in memory, and pygame complains when it looks for a screen in vain.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    named = {"env": arguments.env} if arguments.env else {}

    def load(path: Path) -> Run:
        return load_run(path, trust_code=arguments.trust_code, **named)

    parts = {"": explain_run(load(folder))} if is_run else explain_study(seeds, load)
    subject = parts[""].title if is_run else f"study {folder.resolve().name}"
    write_explanation(folder, f"What the agent values: {subject}", parts)
    for part in parts.values():
        print_explanation(part, Console())
    for name in seeds.keys() - parts.keys():
        print(printable(f"{name} is left out: it has no finished run with a potential."))
    print(f"Wrote {folder / PAGE} and {folder / CSV}")


def _seeds_by_config(folder: Path) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    seeds: dict[str, list[Path]] = {}
    for seed in sorted(folder.glob("*/seed_*/"), key=lambda x: (x.parent, len(x.name), x.name)):
        seeds.setdefault(seed.parent.name, []).append(seed)
    if not seeds:
        raise InputError(f"{folder} is neither a run with a checkpoint nor a study.")
    return seeds
