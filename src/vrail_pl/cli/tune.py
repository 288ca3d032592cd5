"""Search for better settings, confirm them on fresh seeds, and write best.yaml."""

from argparse import ArgumentParser, Namespace
from typing import Any

from vrail_pl._utils.text import command_line, printable
from vrail_pl.cli._studies import add_worker_arguments, exit_status


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Any other setting, such as --steps 20000, holds for every run and is not searched."
    )
    parser.set_defaults(overrides={})
    add = parser.add_argument
    add("--config", "-c", action="append", metavar="FILE|NAME", help="the settings to start from")
    add("--env", help="a Gymnasium id, module:id or file.py:Class")
    add("--out", required=True, metavar="DIR", help="the folder; a search in it is continued")
    add("--minutes", type=float, metavar="N", help="the time for everything (default: 5)")
    add("--trials", type=int, metavar="N", help="the most trials; alone, it lifts the time limit")
    add("--space", metavar="FILE", help="your own search space, as YAML")
    add("--confirm-seeds", type=int, metavar="N", help="fresh seeds (default: as time allows)")
    add_worker_arguments(parser)


def run(arguments: Namespace) -> int:
    return exit_status(lambda: _tune(arguments))


def _tune(arguments: Namespace) -> list[Any]:
    from vrail_pl.config.loading import read_layers
    from vrail_pl.study.terminal import print_tables
    from vrail_pl.study.tuning.running import PAGE, tune

    options = "out", "minutes", "trials", "space", "confirm_seeds", "jobs", "scheduler"
    settings = arguments.overrides | ({"env": arguments.env} if arguments.env else {})
    tuning = tune(
        read_layers(*arguments.config or ()),
        **{name: vars(arguments)[name] for name in options} | settings,
    )
    if tuning.confirmation:
        print_tables([tuning.confirmation.table()])
    print(printable(tuning.conclusion))
    print(f"The runs had {tuning.steps:,} steps. Open {PAGE} in {arguments.out} for more.")
    print(f"To train: {command_line('vrail-pl', 'fit', '--config', tuning.best)}")
    return []
