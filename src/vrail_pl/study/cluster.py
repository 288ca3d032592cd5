"""Running jobs on a Dask cluster that shares no disk with this machine."""

import hashlib
import io
import json
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from vrail_pl._utils.errors import InputError, TrainingError
from vrail_pl._utils.files import write_atomically
from vrail_pl.config import references
from vrail_pl.config.loading import Tree, as_plain, dump_yaml, for_workers
from vrail_pl.config.settings import Config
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


def connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error


def run_on_cluster(jobs: Iterable[Job], client: distributed.Client) -> Generator[Outcome]:
    """Yield each job once its folder is here. Dask repeats the job of a worker that dies."""
    waiting = iter(jobs)
    submitted: dict[Any, Job] = {}
    ending = distributed.as_completed(loop=client.loop)
    while True:
        for job in islice(waiting, _MOST_SUBMITTED - len(submitted)):
            future = client.submit(_train_remotely, _Parcel(job.config), pure=False)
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
                "The Dask scheduler dropped the study. Run the same command to continue."
            ) from error
        except Exception as error:
            failure, archive = f"{type(error).__name__}: {error}", b""
        future.release()
        if failure is None:
            _unpack(archive, job)
        yield job, failure


class _Parcel:
    """A config with the files that it names: a frozen potential, and `file.py:name` code."""

    def __init__(self, config: Config) -> None:
        self.settings = for_workers(config)
        self.files: Files = {}
        _with_paths(self.settings, self._pack)

    def opened(self, store: Path) -> Config:
        return Config.checked(_with_paths(self.settings, lambda path: self._place(path, store)))

    def _pack(self, path: str) -> str:
        file = Path(path)
        beside = [file]
        if file.suffix == ".py":
            references.import_module(path)  # To learn which neighbours it imports.
            loaded = (
                getattr(x, "__dict__", {}).get("__file__") for x in list(sys.modules.values())
            )
            prefix = str(file.parent)
            beside += [Path(x) for x in loaded if x and x.startswith(prefix) and x.endswith(".py")]
        self.files[path] = {x.name: x.read_bytes() for x in beside if x.parent == file.parent}
        return path

    def _place(self, path: str, store: Path) -> str:
        """Named by content, so that a worker imports each file once and never a stale one."""
        files = self.files[path]
        folder = store / hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
        folder.mkdir(exist_ok=True)
        for name, content in files.items():
            if not (folder / name).exists():
                write_atomically(folder / name, content)
        return str(folder / Path(path).name)


def _with_paths(settings: Tree, change: Callable[[str], str]) -> Tree:
    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: v if k in ("kwargs", "init_args") else visit(v) for k, v in value.items()}
        if isinstance(value, list):
            return [visit(entry) for entry in value]
        if isinstance(value, str) and references.is_file_reference(value):
            path, _, name = value.rpartition(":")
            return f"{change(path)}:{name}"
        return value

    changed = visit(settings)
    if file := settings["potential"]["file"]:
        changed["potential"]["file"] = change(file)
    return changed


def _train_remotely(parcel: _Parcel) -> tuple[str | None, bytes]:
    store = Path(distributed.get_worker().local_directory)
    with _ONE_RUN_AT_A_TIME, TemporaryDirectory(dir=store, ignore_cleanup_errors=True) as scratch:
        if failure := attempt(Job(parcel.opened(store), Path(scratch))):
            return failure, b""
        if parcel.files:
            _restore_paths(Path(scratch), parcel.settings)
        with ZipFile(archive := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as packed:
            for path in Path(scratch).rglob("*"):
                if path.is_file() and not path.is_symlink():
                    packed.write(path, path.relative_to(scratch))
    return None, archive.getvalue()


def _restore_paths(folder: Path, settings: Tree) -> None:
    """Make the run name the user's files again, not this worker's copies of them."""
    from vrail_pl.runs.checkpoints import read_checkpoint, write_checkpoint

    write_atomically(folder / names.CONFIG, dump_yaml(Config.checked(settings)))
    for path in folder.glob("*.ckpt"):
        checkpoint = read_checkpoint(path)
        checkpoint["vrail"]["config"] = json.dumps(as_plain(Config.checked(settings)))
        write_checkpoint(checkpoint, path)


def _unpack(archive: bytes, job: Job) -> None:
    with ZipFile(io.BytesIO(archive)) as packed:
        # The summary marks a finished run, so it comes last.
        for name in sorted(packed.namelist(), key=lambda name: name == names.SUMMARY):
            path = job.folder / name
            if not path.resolve().is_relative_to(job.folder.resolve()):
                raise TrainingError(f"A worker sent a file outside the run's folder: {name!r}.")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, packed.read(name))
