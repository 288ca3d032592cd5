"""What `study` and `reproduce` share."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from vrail_pl._utils.text import command_line, printable

if TYPE_CHECKING:
    from vrail_pl.study.results import Study

_OFFLINE_RUNS = "*/seed_*/wandb/offline-run-*"


def add_study_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Any other setting is a dotted override for every run, such as --agent.n_step 3."
    )
    parser.set_defaults(overrides={})
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the folder; finished runs in it are kept")
    add("--seeds", default="0-29", help="such as 0-9 or 1,5,7 (default: 0-29)")
    add_worker_arguments(parser)


def add_worker_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def print_location(study: "Study", page: str) -> None:
    for sentence in study.omissions:
        print(printable(sentence))
    folder = study.folder
    if any(folder.glob(_OFFLINE_RUNS)):
        print(f"To upload the W&B runs: wandb sync {command_line(folder)}/{_OFFLINE_RUNS}")
    print(f"Results are in {folder}. Open {page} there.")


def exit_status(work: Callable[[], Sequence[Any]]) -> int:
    """Do `work`, which returns the runs that failed."""
    try:
        failed = work()
    except KeyboardInterrupt as stop:
        stop.add_note("Run the same command to continue.")
        raise
    if failed:
        print(
            f"error: {len(failed)} of the runs failed; see error.txt in their folders. "
            "The same command tries them again.",
            file=sys.stderr,
        )
    return 1 if failed else 0
