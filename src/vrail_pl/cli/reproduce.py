"""Run the paper's experiments, and set its numbers beside ours."""

from argparse import ArgumentParser, Namespace
from typing import Any

from vrail_pl._utils.errors import listing
from vrail_pl._utils.text import printable
from vrail_pl.cli._studies import add_study_arguments, exit_status, print_location


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument(
        "--only", metavar="A,B", help="some of the experiments, such as table1,figure5"
    )


def run(arguments: Namespace) -> int:
    return exit_status(lambda: _reproduce(arguments))


def _reproduce(arguments: Namespace) -> list[Any]:
    from vrail_pl.study.paper.experiments import EXPERIMENTS, departures
    from vrail_pl.study.paper.reproducing import PAGE, reproduce
    from vrail_pl.study.paper.verdicts import verdicts
    from vrail_pl.study.terminal import print_tables

    study, sections = reproduce(
        arguments.out,
        EXPERIMENTS if arguments.only is None else arguments.only.split(","),
        seeds=arguments.seeds,
        jobs=arguments.jobs,
        scheduler=arguments.scheduler,
        settings=arguments.overrides,
    )
    for section in sections:
        print_tables(section.tables, heading=section.title)
    for claim, outcome, evidence in verdicts(study):
        print(f"{claim}: {outcome.lower()}. {evidence}")
    for setting, configs in departures(study).items():
        print(printable(f"Not the experiment's own setting: {setting}, in {listing(configs)}."))
    print_location(study, PAGE)
    return study.failed
