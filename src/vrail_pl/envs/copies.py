"""Copies of an environment in worker processes, each of which steps on its own."""

import atexit
import os
import pickle
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from time import monotonic
from typing import Any

import gymnasium as gym
import loky  # noqa: F401  (It registers its way to start processes.)
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from vrail_pl._utils.errors import InputError, located
from vrail_pl.envs import interface
from vrail_pl.envs.copy_worker import (
    SECONDS_TO_CLOSE,
    STOP_SIGNALS,
    Blueprint,
    CopyWorker,
    Failure,
    Outcome,
)
from vrail_pl.envs.playing import Player
from vrail_pl.features.reading import Reader


class Copies:
    """`reset` and `step` return at once, and `receive` waits for that one copy.

    The processes are those of a Gymnasium `AsyncVectorEnv`. Its own `step` goes through all of
    them together, which would leave them idle while the agent learns. A copy that raises or dies
    gives a `ChildProcessError`, or its `InputError`.

    Args:
        player: The environment to make copies of.
        count: How many.
        seed: The run's seed.
    """

    def __init__(self, player: Player, count: int, seed: int) -> None:
        if interface.is_instance(player.settings.id):
            raise InputError(
                "The environment is already made, so there cannot be several copies of it. Pass "
                "its class or a function that makes it."
            )
        spec = player.env.unwrapped.spec
        registered = gym.registry.get(spec.id) if spec else None
        self.count = count
        self._blueprint = Blueprint(
            player.settings, player.feature_settings, player.task, seed, registered
        )
        self._vector: Any = None
        self._is_busy = [False] * count

    def open(self) -> None:
        """Start the workers, unless they are running."""
        if self._vector:
            return
        try:
            pickled = pickle.dumps(CloudpickleWrapper(self._blueprint))  # type: ignore[arg-type]
        except Exception as error:
            raise InputError(
                "With several copies, the environment, its arguments and the feature function "
                f"are sent to worker processes, but they cannot be pickled: {located(error)}"
            ) from error
        try:
            with _stop_signals_blocked():
                # loky neither forks this process's threads, nor runs the main script again. A
                # daemon could not start a simulator's processes.
                self._vector = gym.vector.AsyncVectorEnv(
                    [partial(CopyWorker, os.getpid())] * self.count,
                    shared_memory=False,
                    context="loky",
                    daemon=False,
                )
                atexit.register(self.close)  # Python would otherwise wait for them.
            for copy in range(self.count):
                self._send(copy, "open", pickled)
            for copy in range(self.count):
                self._result(copy)
        except BaseException:
            self.close()
            raise

    def reset(
        self,
        copy: int,
        seed: int,
        state: dict[str, Any],
        limit: int | None = None,
        *,
        frozen: bool = False,
    ) -> None:
        """Have a copy drop what it was playing, and start an episode.

        Args:
            copy: Its number, from 0.
            seed: Of the episode, and of the global generators during it.
            state: The `Player.state_dict` to start from.
            limit: The steps after which the episode is cut off.
            frozen: Whether the wrappers' statistics stand still.
        """
        self.open()
        if self._is_busy[copy]:
            self._result(copy)
        self._send(copy, "begin", seed, state, limit, frozen)

    def step(self, copy: int, action: int) -> None:
        """Have a copy take the action numbered `action`."""
        self._send(copy, "act", action)

    def receive(self, copy: int, reader: Reader) -> Outcome:
        """Wait for a copy's reset or step, and put the state that it reached into `reader`."""
        outcome: Outcome = self._result(copy)
        for array, data in zip((*reader.arrays, reader.mask), outcome.arrays, strict=True):
            array[...] = np.ndarray(array.shape, array.dtype, data)
        return outcome

    def close(self) -> None:
        """Let each worker close its environment, and kill those that take too long."""
        if not self._vector:
            return
        vector, self._vector, self._is_busy = self._vector, None, [False] * self.count
        atexit.unregister(self.close)
        vector.closed = True  # Its own `close` fails on a dead worker, and waits on a hung one.
        deadline = monotonic() + SECONDS_TO_CLOSE
        try:
            for pipe in vector.parent_pipes:
                pipe.close()
            for process in vector.processes:
                process.join(max(0, deadline - monotonic()))
        finally:
            for process in vector.processes:
                if process.is_alive():
                    os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
                    process.join()

    def _send(self, copy: int, *request: Any) -> None:
        self._is_busy[copy] = True
        with suppress(ConnectionError):  # It has died, which `_result` reports.
            self._vector.parent_pipes[copy].send(("_call", ("answer", request, {})))

    def _result(self, copy: int) -> Any:
        name, answer = f"Copy {copy + 1} of the environment", self._answer(copy)
        self._is_busy[copy] = False
        if answer is None:
            raise ChildProcessError(f"{name} {_end_of(self._vector.processes[copy])}.")
        result, messages = answer
        for message in messages:
            warnings.warn(message, stacklevel=1)
        if not isinstance(result, Failure):
            return result
        if result.is_input_error:
            raise InputError(f"{name}: {result.text}")
        raise ChildProcessError(f"{name} raised an exception.\n{result.text}")

    def _answer(self, copy: int) -> tuple[Any, list[str]] | None:
        """None if the worker has died."""
        pipe = self._vector.parent_pipes[copy]
        with suppress(EOFError, OSError):
            while not pipe.poll(1):  # A process that it forked would keep the pipe open.
                if not self._vector.processes[copy].is_alive():
                    return None
            return pipe.recv()[0]
        return None


def _end_of(process: Any) -> str:
    process.join(SECONDS_TO_CLOSE)
    if (status := process.exitcode) is None:
        return "stopped answering"
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"ended its process, with exit status {status}"


@contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """New processes inherit the block, so a Ctrl-C cannot kill one before it has its handlers."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # Starting it would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
