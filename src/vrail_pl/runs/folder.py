"""The run folder: its files, and the right to write to it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from vrail_pl.errors import InputError

CONFIG = "config.yaml"
EPISODES = "episodes.csv"
SUMMARY = "summary.json"
POTENTIAL = "potential.json"
LAST = "last.ckpt"
BEST = "best.ckpt"
PLOTS = "plots"


def new_folder(name: str) -> Path:
    """Make a folder under runs/ that no other run has."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def check_unused(folder: Path) -> None:
    for name in CONFIG, EPISODES, SUMMARY, POTENTIAL, LAST, BEST, PLOTS:
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds {name}. Add --resume to continue that run, or choose "
                "another --out."
            )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system drops the lock when its process dies, however it dies."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout as error:
            raise InputError(f"Another run is writing to {folder}.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
        yield
