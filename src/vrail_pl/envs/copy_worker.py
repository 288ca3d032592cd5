"""One copy of an environment, as its worker process plays it."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from vrail_pl._utils.errors import InputError, users_frames
from vrail_pl._utils.generators import borrowed_global_generators
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.envs.playing import Player
from vrail_pl.features.task import Task

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
SECONDS_TO_CLOSE = 5.0
_STEPS_BETWEEN_STATES = 100


class Blueprint(NamedTuple):
    """What a copy is made from."""

    settings: EnvSettings
    features: FeatureSettings
    task: Task
    seed: int  # of the global generators while it is made, so that all draw the same layout
    spec: EnvSpec | None  # The main script may have registered it, and no worker runs that.


class Outcome(NamedTuple):
    """What a reset or a step led to. The names are those of `Player`'s attributes."""

    arrays: list[bytes]  # the reader's, and then its mask
    reward: float
    running: bool
    terminated: bool
    truncated: bool
    cut_off: bool
    episode_return: float
    episode_length: int
    state_dict: dict[str, Any] | None  # at the end of an episode, and now and then in a long one


class Failure(NamedTuple):
    """An exception as text, since it may not survive pickling and its traceback would not."""

    text: str
    is_input_error: bool


class CopyWorker(gym.Env):
    """Has the look of an environment, so that `AsyncVectorEnv` runs it and passes on calls."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, parent: int) -> None:
        self._parent, self._warnings = parent, list[str]()
        self._opened, self._episode = ExitStack(), ExitStack()

    def answer(self, request: str, *arguments: Any) -> tuple[Any, list[str]]:
        """The result of the method `request` or its `Failure`, and the warnings that it gave."""
        try:
            result = getattr(self, request)(*arguments)
        except InputError as error:
            result = Failure(str(error), is_input_error=True)
        except Exception as error:
            frames = users_frames(error) or traceback.extract_tb(error.__traceback__)
            lines = *traceback.format_list(frames), *traceback.format_exception_only(error)
            result = Failure("".join(lines).rstrip(), is_input_error=False)
        given, self._warnings = self._warnings, []
        return result, given

    def open(self, pickled: bytes) -> None:
        """Make the environment from a `Blueprint`."""
        # The main process answers these, and needs its copies until it has saved. A simulator's
        # own processes would inherit SIG_IGN, but not a handler.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        if os.name == "posix":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        gc.freeze()  # Going through the imports again would slow the exit.
        threading.Thread(target=self._exit_after_parent, daemon=True).start()
        with warnings.catch_warnings(record=True):  # The main process's copy has given them.
            settings, features, task, seed, spec = pickle.loads(pickled).fn
            if spec:
                gym.registry.setdefault(spec.id, spec)
            with borrowed_global_generators(seed):
                self._player = self._opened.enter_context(Player(settings, features, task=task))
        warnings.showwarning = lambda message, *_, **__: self._warnings.append(str(message))

    def begin(self, seed: int, state: dict[str, Any], limit: int | None, frozen: bool) -> Outcome:
        """Start an episode that depends on these arguments alone."""
        self._episode.close()
        self._player.load_state_dict(state)
        self._episode.enter_context(borrowed_global_generators(seed))
        if frozen:
            self._episode.enter_context(self._player.frozen())
        self._player.reset(seed, limit)
        return self._outcome(0.0)

    def act(self, action: int) -> Outcome:
        return self._outcome(self._player.step(action))

    def close(self) -> None:
        self._opened.close()
        if os.getpid() != self._parent:
            sys.exit()  # A closed pipe is the order to stop, and needs no traceback.

    def _outcome(self, reward: float) -> Outcome:
        player, reader = self._player, self._player.reader
        sends_state = not player.running or player.episode_length % _STEPS_BETWEEN_STATES == 0
        return Outcome(
            [array.tobytes() for array in (*reader.arrays, reader.mask)],
            reward,
            *(player.running, player.terminated, player.truncated, player.cut_off),
            *(player.episode_return, player.episode_length),
            player.state_dict() if sends_state else None,
        )

    def _exit_after_parent(self) -> None:
        """For an environment that hangs, and so never finds that its pipe has closed."""
        while os.getppid() == self._parent:
            time.sleep(0.5)
        time.sleep(SECONDS_TO_CLOSE)
        os._exit(1)
