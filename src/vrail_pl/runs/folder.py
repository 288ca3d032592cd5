"""The run folder: its files, and the right to write to it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock, Timeout

from vrail_pl._utils.errors import InputError

CONFIG = "config.yaml"
EPISODES = "episodes.csv"
SUMMARY = "summary.json"
POTENTIAL = "potential.json"
LAST = "last.ckpt"
BEST = "best.ckpt"
PLOTS = "plots"
_LOCK = ".lock"


def new_folder(name: str) -> Path:
    """Make a folder under runs/ that no other run has."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    with _refusing(Path("runs")):
        Path("runs").mkdir(exist_ok=True)
        for attempt in count(1):
            folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def check_unused(folder: Path, *, resume: bool) -> None:
    """Refuse a folder in which training would replace another run's files."""
    if resume and (folder / LAST).exists():
        return
    for name in CONFIG, EPISODES, SUMMARY, POTENTIAL, LAST, BEST, PLOTS:
        if not (folder / name).exists():
            continue
        if not resume:
            raise InputError(
                f"{folder} already holds {name}. Add --resume to continue that run, or choose "
                "another --out."
            )
        if name not in (CONFIG, PLOTS):
            raise InputError(f"Cannot resume: {folder} holds {name}, but no {LAST}.")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system drops the lock when its process dies, however it dies."""
    with ExitStack() as stack:
        with _refusing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / _LOCK, timeout=0))
            TemporaryFile(dir=folder).close()  # An old lock file proves nothing.
        yield


def abandon(folder: Path) -> None:
    """Undo a start that trained nothing, so that the corrected command may use the same folder."""
    with suppress(OSError):
        (folder / CONFIG).unlink(missing_ok=True)
        if [x.name for x in folder.iterdir()] == [_LOCK]:
            (folder / _LOCK).unlink()


@contextmanager
def _refusing(folder: Path) -> Iterator[None]:
    try:
        yield
    except Timeout as error:
        raise InputError(f"Another run is writing to {folder}.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
