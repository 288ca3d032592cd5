"""Train configs on many seeds, and compare them."""

from argparse import ArgumentParser, Namespace
from typing import Any

from vrail_pl._utils.text import printable
from vrail_pl.cli._studies import add_study_arguments, exit_status, print_location


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "configs",
        nargs="+",
        metavar="CONFIG",
        help="files or shipped names; the first is the baseline",
    )
    add_study_arguments(parser)
    add(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="try each value; repeat to cross",
    )
    add("--env", help="a Gymnasium id, module:id or file.py:Class")
    add("--potential", metavar="FILE", help="a frozen potential.json; {seed} stands for the seed")


def run(arguments: Namespace) -> int:
    return exit_status(lambda: _study(arguments))


def _study(arguments: Namespace) -> list[Any]:
    from vrail_pl.study.manifest import REPORT
    from vrail_pl.study.planning import parse_grid
    from vrail_pl.study.running import run_study
    from vrail_pl.study.terminal import print_tables

    flags = {x: vars(arguments)[x] for x in ("env", "potential") if vars(arguments)[x] is not None}
    study = run_study(
        arguments.configs,
        seeds=arguments.seeds,
        out=arguments.out,
        grid=parse_grid(arguments.grid),
        jobs=arguments.jobs,
        scheduler=arguments.scheduler,
        settings={**arguments.overrides, **flags},
    )
    print_tables(study.tables)
    for sentence in study.conclusion.headline, *study.conclusion.findings:
        print(printable(sentence))
    print_location(study, REPORT)
    return study.failed
