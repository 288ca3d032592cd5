"""Kill runs at random moments, resume them, and compare with a run that was left alone.

    python benchmarks/kills.py [--kills 100] [--seed 0]

Most victims are forked from this process, which spares each the seconds of importing torch.
"""

import argparse
import hashlib
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import psutil
import torch

from vrail_pl.cli import main as command

_QUIET = ["--wandb.mode", "disabled", "--plots", "0", "--trainer.enable_progress_bar", "false"]
_OFTEN = [*_QUIET, "--checkpoint_seconds", "0.02"]
JOBS = {
    "Taxi, compiled": ["--env", "Taxi-v4", "--steps", "4000", *_OFTEN],
    "CartPole, compiled, replay wraps": [
        *("--env", "CartPole-v1", "--steps", "4000", "--data.capacity", "2000"),
        *("--data.rollouts_per_cycle", "2", *_OFTEN),
    ],
    "CartPole, autograd": [
        *("--env", "CartPole-v1", "--steps", "600", "--agent.backend", "autograd"),
        *("--agent.updates_per_step", "1", "--agent.warmup_steps", "200"),
        *("--data.rollout_steps", "100", "--data.rollouts_per_cycle", "3", *_OFTEN),
    ],
    "Taxi, 2 copies": ["--env", "Taxi-v4", "--envs", "2", "--steps", "4000", *_OFTEN],
    "CartPole, 3 copies, replay wraps": [
        *("--env", "CartPole-v1", "--envs", "3", "--steps", "4000"),
        *("--data.capacity", "2000", *_OFTEN),
    ],
}


def outcome(folder: Path) -> dict[str, Any]:
    """All that a run leaves, less its timings."""
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    found = {"summary.json": {k: v for k, v in summary.items() if k != "train_seconds"}}
    for path in folder.iterdir():
        if path.name in ("episodes.csv", "potential.json"):
            found[path.name] = path.read_bytes()
        elif path.suffix == ".ckpt":
            weights = torch.load(path, weights_only=True)["state_dict"]
            found[path.name] = hashlib.sha256(_bytes_of(weights)).digest()
    return found


def _bytes_of(state: Any) -> bytes:
    if isinstance(state, dict):
        return b"".join(map(_bytes_of, state.values()))
    return state.numpy().tobytes() if isinstance(state, torch.Tensor) else repr(state).encode()


def fork(work: Callable[[], int]) -> int:
    """Do `work`, which returns an exit status, in a child. Returns the child's id."""
    sys.stdout.flush()
    if child := os.fork():
        return child
    status = 70
    try:
        status = work()
        sys.stderr.flush()
    finally:
        os._exit(status)


def exit_status(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _quietly(words: Sequence[str], prepare: Callable[[], object] = lambda: None) -> int:
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    prepare()
    return command(words)


def _is_running_in(group: int, process: psutil.Process) -> bool:
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        return os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE
    return False


@cache
def _start_up_seconds() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import vrail_pl.runs.trainer"], check=True)
    return time.perf_counter() - started


class Victim:
    """One job. Each way to kill it returns the exit status."""

    def __init__(self, job: Sequence[str], scratch: Path, rng: random.Random) -> None:
        self.job, self.scratch, self.rng = job, scratch, rng
        # Once in this process, so that the children inherit the compiled kernels.
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
            assert command(["fit", *job, "--out", str(scratch / "alone")]) == 0
        self.expected = outcome(scratch / "alone")
        self.checkpoint_bytes = (scratch / "alone" / "last.ckpt").stat().st_size
        started = time.perf_counter()
        assert self._run(scratch / "timed") == 0
        self.seconds = time.perf_counter() - started

    def trial(self, kill: Callable[["Victim", Path], int]) -> tuple[bool, bool]:
        """Whether the kill left half a file, and whether resuming gave the identical result."""
        for _ in range(100):
            with tempfile.TemporaryDirectory(dir=self.scratch) as name:
                folder = Path(name, "run")
                status = kill(self, folder)
                is_expected = status in (130, 143) or (status, kill) == (1, Victim.of_a_worker)
                assert status <= 0 or is_expected, f"The run failed with {status}."
                self._await_workers()
                if status:  # A run that finished first does not count.
                    mid_write = any(folder.glob(".*.partial"))
                    return mid_write, self._run(folder) == 0 and outcome(folder) == self.expected
        raise RuntimeError("The runs keep finishing before they are killed.")

    def by_signal(self, folder: Path, number: int = signal.SIGKILL) -> int:
        child = self._start(folder)
        time.sleep(self.rng.uniform(0, self.seconds))
        # A terminal or a scheduler signals the workers too, but they must notice a SIGKILL.
        (os.kill if number == signal.SIGKILL else os.killpg)(child, number)
        return exit_status(child)

    def of_a_worker(self, folder: Path) -> int:
        child = self._start(folder)
        time.sleep(self.rng.uniform(0, self.seconds))
        with suppress(IndexError, psutil.NoSuchProcess):  # There is none at this moment.
            self.rng.choice(psutil.Process(child).children()).kill()
        return exit_status(child)

    def inside_a_write(self, folder: Path) -> int:
        """The system kills a process as its file passes a size limit, here at a random byte."""
        limit = self.rng.randrange(self.checkpoint_bytes)

        def prepare() -> None:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

        return self._run(folder, prepare)

    def between_files(self, folder: Path) -> int:
        """SIGKILL just before some file takes the place of its predecessor."""
        renames, fatal = count(), self.rng.randrange(20)

        def watch(event: str, _: object) -> None:
            if event == "os.rename" and next(renames) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

        return self._run(folder, partial(sys.addaudithook, watch))

    def during_start_up(self, folder: Path) -> int:
        delay = _start_up_seconds()
        words = [sys.executable, "-m", "vrail_pl", *self._words(folder)]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
            time.sleep(self.rng.uniform(0, delay))
            process.kill()
        return process.returncode

    def _await_workers(self) -> None:
        deadline = time.monotonic() + 20
        while survivors := [x for x in psutil.process_iter() if _is_running_in(self._group, x)]:
            assert time.monotonic() < deadline, f"{survivors} outlived the run."
            time.sleep(0.1)

    def _words(self, folder: Path) -> list[str]:
        return ["fit", *self.job, "--out", str(folder), "--resume"]

    def _run(self, folder: Path, prepare: Callable[[], object] = lambda: None) -> int:
        return exit_status(self._start(folder, prepare))

    def _start(self, folder: Path, prepare: Callable[[], object] = lambda: None) -> int:
        """In a process group of its own, which its workers share."""
        self._group = child = fork(partial(_quietly, self._words(folder), prepare))
        os.setpgid(child, child)
        return child


# Each with its share of ten kills.
KILLS: dict[str, tuple[Callable[[Victim, Path], int], int]] = {
    "SIGKILL at a random time": (Victim.by_signal, 3),
    "Killed at a random byte of a write": (Victim.inside_a_write, 2),
    "SIGKILL between two files": (Victim.between_files, 2),
    "SIGTERM at a random time": (partial(Victim.by_signal, number=signal.SIGTERM), 1),
    "SIGINT at a random time": (partial(Victim.by_signal, number=signal.SIGINT), 1),
    "SIGKILL of a new process during start-up": (Victim.during_start_up, 1),
}
_OF_A_WORKER = "SIGKILL of a worker at a random time"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    order = [name for name, (_, share) in KILLS.items() for _ in range(share)]
    kills, with_copies, mid_writes, identical = (Counter[str]() for _ in range(4))
    with tempfile.TemporaryDirectory() as scratch:
        victims = [Victim(job, Path(scratch, name), rng) for name, job in JOBS.items()]
        for trial in range(arguments.kills):
            victim = victims[(trial + trial // len(order)) % len(victims)]
            name, has_copies = order[trial % len(order)], "--envs" in victim.job
            kill = KILLS[name][0]
            if has_copies and trial % len(order) == 0:
                name, kill = _OF_A_WORKER, Victim.of_a_worker
            mid_write, same = victim.trial(kill)
            kills[name] += 1
            with_copies[name] += has_copies
            mid_writes[name] += mid_write
            identical[name] += same
    print("| Kill | Runs | With several copies | Left an unfinished file | Resumed identically |")
    print("|---|---|---|---|---|")
    for name in kills:
        counts = (str(x[name]) for x in (kills, with_copies, mid_writes, identical))
        print(f"| {name} | {' | '.join(counts)} |")
    return int(identical != kills)


if __name__ == "__main__":
    raise SystemExit(main())
