"""Running jobs in processes on this machine."""

import gc
import os
import re
import signal
import threading
import traceback
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from multiprocessing import Pipe
from typing import Any, Protocol

import loky

from vrail_pl._utils.credentials import redacted
from vrail_pl._utils.errors import InputError, TrainingError
from vrail_pl._utils.importing import quick_imports
from vrail_pl.study.planning import Job

# A job, and why it failed: one line, then any details.
Outcome = tuple[Job, str | None]

# The numerical libraries size their thread pools from these when they are imported.
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# These would make every run of a study the same W&B run.
_ONE_WANDB_RUN = ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH", "WANDB_SERVICE")
_SECONDS_TO_SAVE = 10.0
_TRAINING = threading.Lock()


class Workers(Protocol):
    """Processes that train jobs, on this machine or on a cluster."""

    @property
    def count(self) -> int:
        """How many jobs run at once."""

    def run(self, jobs: Iterable[Job], *, ahead: bool = True) -> Generator[Outcome]:
        """Yield each job as it ends.

        Args:
            jobs: What to train. An iterator that runs dry is asked again after each outcome.
            ahead: Whether jobs may be taken before a worker is free for them.
        """

    def close(self) -> None:
        """Stop any jobs that are still running."""


def open_workers(jobs: int | None, scheduler: str | None) -> closing[Workers]:
    """The workers to use in a `with` block.

    Args:
        jobs: The number of processes on this machine. The default is one for each core.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
    """
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs is for this machine. With --scheduler the cluster decides.")
    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be at least 1.")
    if scheduler == "":
        raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    if scheduler is None:
        return closing(LocalWorkers(jobs or loky.cpu_count()))
    from vrail_pl.study.cluster import ClusterWorkers

    return closing(ClusterWorkers(scheduler))


def attempt(job: Job) -> str | None:
    """Train, from the checkpoint if there is one. Returns why that failed, or None."""
    from vrail_pl.runs.fit import train_in_folder

    try:
        train_in_folder(job.config, job.folder, resume=True)
    except (InputError, TrainingError) as error:
        return redacted(str(error) or type(error).__name__)
    except (Exception, SystemExit) as error:
        return redacted(f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}")
    return None


class LocalWorkers:
    """Each process is a pool of its own, since a pool fails all its jobs when one process dies."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._idle: list[loky.ProcessPoolExecutor] = []
        self._busy: dict[Future, tuple[loky.ProcessPoolExecutor, Job]] = {}
        # Workers stop when this pipe closes, as it also does if this process is killed.
        self._watched, self._held = Pipe(duplex=False)

    def run(self, jobs: Iterable[Job], *, ahead: bool = True) -> Generator[Outcome]:
        waiting = iter(jobs)
        while True:
            while len(self._busy) < self.count and (job := next(waiting, None)):
                self._submit(job)
            if not self._busy:
                return
            future = wait(self._busy, return_when=FIRST_COMPLETED).done.pop()
            pool, job = self._busy.pop(future)
            if (error := future.exception()) is None:
                self._idle.append(pool)
                yield job, future.result()
            else:
                pool.shutdown()
                status = re.search(r"exit codes of the workers are \{(.+)\}", str(error))
                yield job, f"The worker process died{f' with {status[1]}' if status else ''}."

    def close(self) -> None:
        pools = [*self._idle, *(pool for pool, _ in self._busy.values())]
        if self._busy:
            self._held.close()
        for pool in pools:
            pool.shutdown()
        self._held.close()
        self._watched.close()

    def _submit(self, job: Job) -> None:
        while True:
            pool = self._idle.pop() if self._idle else self._new_pool()
            with suppress(loky.BrokenProcessPool):  # It died while idle.
                self._busy[pool.submit(_work, job)] = pool, job
                return

    def _new_pool(self) -> loky.ProcessPoolExecutor:
        return loky.ProcessPoolExecutor(
            1, initializer=_prepare, initargs=(self._watched,), env=_ONE_THREAD | os.environ
        )


def _prepare(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process answers Ctrl-C.
    for name in _ONE_WANDB_RUN:
        os.environ.pop(name, None)
    threading.Thread(target=_stop_when_closed, args=(pipe,), daemon=True).start()
    with quick_imports():
        import pytorch_lightning  # noqa: F401


def _work(job: Job) -> str | None:
    gc.collect()
    with _TRAINING:
        return attempt(job)


def _stop_when_closed(pipe: Any) -> None:
    with suppress(EOFError, OSError):
        pipe.recv()
    if _TRAINING.locked():
        signal.raise_signal(signal.SIGTERM)  # The run saves its checkpoint.
    _TRAINING.acquire(timeout=_SECONDS_TO_SAVE)
    os._exit(1)
