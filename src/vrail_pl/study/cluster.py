"""Running jobs on a Dask cluster that shares no disk with this machine."""

import hashlib
import io
import json
import sys
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from vrail_pl._utils.errors import InputError, TrainingError
from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.text import one_line
from vrail_pl.config import references
from vrail_pl.config.loading import Tree, for_workers
from vrail_pl.config.paths import paths_in, with_paths
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import to_stored
from vrail_pl.config.yaml_text import format_yaml
from vrail_pl.runs import folder as names
from vrail_pl.study.planning import Job
from vrail_pl.study.workers import Outcome, attempt

try:
    import distributed
except ImportError as error:
    raise InputError("--scheduler needs Dask: pip install 'vrail-pl[dask]'.") from error

# For each path that a config names: the content of that file and of its neighbours, by name.
Files = dict[str, dict[str, bytes]]

_MOST_SUBMITTED = 2048
# A run seeds the global generators, so two in one process would change each other's results.
_ONE_RUN_AT_A_TIME = threading.Lock()


class ClusterWorkers:
    """The workers of the scheduler at `address`. Dask repeats the job of one that dies."""

    def __init__(self, address: str) -> None:
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error

    @property
    def count(self) -> int:
        return max(1, len(self._client.nthreads()))

    def run(self, jobs: Iterable[Job], *, ahead: bool = True) -> Generator[Outcome]:
        waiting = iter(jobs)
        submitted: dict[Any, Job] = {}
        ending = distributed.as_completed(loop=self._client.loop)
        while True:
            room = (_MOST_SUBMITTED if ahead else self.count) - len(submitted)
            for job in islice(waiting, max(0, room)):
                future = self._client.submit(_train_remotely, _Parcel(job), pure=False)
                submitted[future.key] = job
                ending.add(future)
            if not submitted:
                return
            future = next(ending)
            job = submitted.pop(future.key)
            try:
                failure, archive = future.result()
            except CancelledError as error:
                raise TrainingError(
                    "The Dask scheduler dropped the runs. Run the same command to continue."
                ) from error
            except Exception as error:
                failure, archive = one_line(error), b""
            future.release()
            if failure is None:
                _unpack(archive, job.folder)
            yield job, failure

    def close(self) -> None:
        self._client.close()


class _Parcel:
    """A job with the files that it needs: its folder, a frozen potential, and `file.py:name`."""

    def __init__(self, job: Job) -> None:
        self.settings = for_workers(job.config)
        self.stored = to_stored(job.config, job.folder)
        self.files: Files = {path: _with_neighbours(path) for path in paths_in(self.settings)}
        self.progress = _packed(job.folder) if (job.folder / names.LAST).exists() else None

    def opened(self, store: Path) -> Config:
        return Config.checked(with_paths(self.settings, lambda path: self._place(path, store)))

    def _place(self, path: str, store: Path) -> str:
        """Named by content, so that a worker imports each file once and never a stale one."""
        files = self.files[path]
        folder = store / hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
        folder.mkdir(exist_ok=True)
        for name, content in files.items():
            if not (folder / name).exists():
                write_atomically(folder / name, content)
        return str(folder / Path(path).name)


def _with_neighbours(path: str) -> dict[str, bytes]:
    file = Path(path)
    beside = [file]
    if file.suffix == ".py":
        references.import_module(path)  # To learn which neighbours it imports.
        loaded = (getattr(x, "__dict__", {}).get("__file__") for x in list(sys.modules.values()))
        prefix = str(file.parent)
        beside += [Path(x) for x in loaded if x and x.startswith(prefix) and x.endswith(".py")]
    return {x.name: x.read_bytes() for x in beside if x.parent == file.parent}


def _train_remotely(parcel: _Parcel) -> tuple[str | None, bytes]:
    store = Path(distributed.get_worker().local_directory)
    with _ONE_RUN_AT_A_TIME, TemporaryDirectory(dir=store, ignore_cleanup_errors=True) as scratch:
        if parcel.progress:
            _unpack(parcel.progress, Path(scratch))
        if failure := attempt(Job(parcel.opened(store), Path(scratch))):
            return failure, b""
        if parcel.files:
            _restore_paths(Path(scratch), parcel.stored)
        return None, _packed(Path(scratch))


def _restore_paths(folder: Path, stored: Tree) -> None:
    """Make the run name the user's files again, not this worker's copies of them."""
    from vrail_pl.runs.checkpoints import read_checkpoint, write_checkpoint

    write_atomically(folder / names.CONFIG, format_yaml(stored))
    for path in folder.glob("*.ckpt"):
        checkpoint = read_checkpoint(path)
        checkpoint["vrail"]["config"] = json.dumps(stored)
        write_checkpoint(checkpoint, path)


def _packed(folder: Path) -> bytes:
    with ZipFile(archive := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as packed:
        for path in folder.rglob("*"):
            if path.is_file() and not path.is_symlink():
                packed.write(path, path.relative_to(folder))
    return archive.getvalue()


def _unpack(archive: bytes, folder: Path) -> None:
    with ZipFile(io.BytesIO(archive)) as packed:
        # The summary marks a finished run, so it comes last.
        for name in sorted(packed.namelist(), key=lambda name: name == names.SUMMARY):
            path = folder / name
            if not path.resolve().is_relative_to(folder.resolve()):
                raise TrainingError(f"A worker sent a file outside the run's folder: {name!r}.")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, packed.read(name))
