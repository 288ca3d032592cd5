"""Running jobs in processes on this machine."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any

from vrail_pl._utils.errors import InputError, TrainingError
from vrail_pl.study.planning import Job

# A job, and why it failed: one line, then any details.
Outcome = tuple[Job, str | None]

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SECONDS_TO_SAVE = 10.0


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def attempt(job: Job) -> str | None:
    """Train, from the checkpoint if there is one. Returns why that failed, or None."""
    from vrail_pl.runs.fitting import train_in_folder

    try:
        train_in_folder(job.config, job.folder, resume=True)
    except (InputError, TrainingError) as error:
        return str(error) or type(error).__name__
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"
    return None


def start_server() -> Any:
    """Begin importing torch in the process that workers fork from. Returns the context to use."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["vrail_pl.study.preloading"])
    with _one_thread_each(), _without_main_module():
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def run_locally(jobs: Iterable[Job], processes: int) -> Generator[Outcome]:
    """Yield each job as it ends. A process that dies costs only its own job, and is replaced.

    The standard library's pools instead fail every job that remains, or wait for ever.
    """
    busy: dict[Any, tuple[_Worker, Job]] = {}
    idle: list[_Worker] = []
    waiting = iter(jobs)
    try:
        while True:
            while len(busy) < processes and (job := next(waiting, None)):
                worker = idle.pop() if idle else _Worker()
                busy[worker.pipe] = worker, job
                with suppress(ConnectionError):  # Reading the pipe will report it.
                    worker.pipe.send(job)
            if not busy:
                return
            for pipe in wait(list(busy)):
                worker, job = busy[pipe]
                try:
                    failure = worker.pipe.recv()
                    idle.append(worker)
                except (EOFError, ConnectionError):
                    failure = f"The worker process died with exit status {worker.reap()}."
                del busy[pipe]
                yield job, failure
    finally:
        for worker, _ in busy.values():
            worker.process.terminate()  # It saves its checkpoint first.
        for worker in *idle, *(worker for worker, _ in busy.values()):
            worker.reap()


class _Worker:
    def __init__(self) -> None:
        context = start_server()
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, dict(os.environ)))
        with far_end, _one_thread_each(), _without_main_module():
            self.process.start()

    def reap(self) -> int:
        self.pipe.close()
        self.process.join(_SECONDS_TO_SAVE)
        self.process.kill()
        self.process.join()
        return self.process.exitcode


def _serve(pipe: Connection, environment: dict[str, str]) -> None:
    os.environ.update(environment)  # The fork server's may be from an earlier study.
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            pipe.send(attempt(pipe.recv()))
            gc.collect()


def _stop_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """The numerical libraries size their thread pools from these when they are imported."""
    added = [name for name in _THREAD_VARIABLES if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def _without_main_module() -> Iterator[None]:
    """A new process would run the caller's script again, though jobs need nothing from it."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
