"""Stepping the real environment on an agent's behalf, into the replay buffer."""

import math
import sys
import warnings
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vrail_pl._utils.generators import GeneratorStates, global_generators, set_global_generators
from vrail_pl.config.settings import DataSettings
from vrail_pl.envs.making import episode_seed
from vrail_pl.envs.playing import Player
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.buffer_kernels import OPEN, TERMINAL

if TYPE_CHECKING:
    from vrail_pl.envs.copies import Copies
    from vrail_pl.envs.copy_worker import Outcome

# An agent that cannot pause at any step may learn from whole episodes, so it keeps longer ones.
_SPLIT_STEPS, _SPLIT_STEPS_OF_OTHER_AGENTS = 1000, 10_000
_STEPS_CHECKED_ON_RESUMING = 100


class InexactResumeWarning(UserWarning):
    """The environment did not repeat an episode, so a resumed run takes another course."""


def warn_of_inexact_resume() -> None:
    warnings.warn(
        "The environment did not repeat the last episode from its seed and actions, so this run "
        "cannot be resumed exactly. It goes on from the checkpoint, with a new episode, and takes "
        "another course than an uninterrupted run.",
        InexactResumeWarning,
        stacklevel=1,
    )


class Episode(NamedTuple):
    """A finished training episode."""

    number: int  # from 1
    env_steps: int  # of the whole run, when the episode ended
    total_reward: float  # unshaped and undiscounted
    length: int
    epsilon: float
    cut_off: bool = False  # by us, in an environment that has no time limit


@dataclass
class Progress:
    """How far a run has come. Any pause can be resumed from this."""

    steps: int = 0
    cycles: int = 0
    cycle_first_step: int = 0
    rollouts_in_cycle: int = 0
    rollout_first_episode: int = 0
    rollout_first_step: int = 0
    actions: list[int] = field(default_factory=list)  # of the unfinished episode
    # What it takes to play the latest episode again.
    finished_actions: list[int] = field(default_factory=list)
    generators_at_reset: GeneratorStates | None = None
    uses_global_generators: bool = False

    @property
    def between_cycles(self) -> bool:
        """Whether the last thing that happened was a refit."""
        has_played = self.rollouts_in_cycle or self.steps > self.rollout_first_step
        return self.cycles > 0 and not has_played


class Collector:
    """What an agent plays with. One rollout is:

        while collector.begin_episode(epsilon):
            while collector.running:
                collector.step(action)

    `running` also turns false in the middle of an episode: at the end of the budget, in a very long
    episode, and at any step if the agent `can_pause_anywhere`. The next `begin_episode` that
    returns true then continues that episode.

    Args:
        player: The environment.
        buffer: Where transitions go. It shares the player's reader.
        seed: The run's seed, from which each episode's is derived.
        settings: A config's `data` group.

    Attributes:
        reader: Holds the `values`, `images` and `mask` of the current state.
        running: Whether the agent is to take another step.
        terminated: Whether the last step reached a state with no future value.
        epsilon: The exploration rate to record. An agent may set it at any step.
        episodes: The finished episodes.
        progress: The counts of steps and cycles.
        max_steps: The budget.
    """

    def __init__(
        self, player: Player, buffer: ReplayBuffer, seed: int, settings: DataSettings
    ) -> None:
        self.player, self.buffer, self.seed, self.settings = player, buffer, seed, settings
        self.reader = buffer.reader
        self.progress = Progress()
        self.episodes: list[Episode] = []
        self.max_steps = sys.maxsize
        self.running = self.terminated = False
        self.epsilon = 0.0
        self.can_pause_anywhere = False
        self.is_paused = False  # Whether the agent was last sent away before its rollout's end.
        self.is_displaced = False  # Whether the environment is elsewhere than training left it.
        self.is_retracing = self._is_interrupted = False
        self._pause_step = self._last_step = sys.maxsize
        self._deadline = math.inf
        self._limits_terminate = settings.time_limits == "terminate"

    @property
    def episode_steps(self) -> int:
        """The steps taken in the current episode, or 0 between episodes."""
        return len(self.progress.actions)

    @property
    def holds_player(self) -> bool:
        """Whether training has an unfinished episode in `player`."""
        return self.episode_steps > 0

    @property
    def has_new_transition(self) -> bool:
        """Whether the last `step` stored one. With one copy it always does."""
        return True

    @property
    def retraced_steps(self) -> int:
        """How far the latest episode has been played again, while `is_retracing`."""
        return self.player.episode_length

    @property
    def between_rollouts(self) -> bool:
        return self.progress.steps == self.progress.rollout_first_step

    @property
    def out_of_steps(self) -> bool:
        return self.progress.steps >= self.max_steps

    def prepare_for(self, agent: Any) -> None:
        """Get ready for `agent` to play, or refuse it."""
        self.can_pause_anywhere = getattr(agent, "can_pause_anywhere", False)

    def pause_at(self, step: int, deadline: float) -> None:
        """Pause at `step` or once `time.monotonic()` passes `deadline`, if the agent can."""
        if self.can_pause_anywhere:
            self._pause_step, self._deadline = step, deadline

    def give_up_place(self) -> None:
        """Let others use `player`. An unfinished episode is played again to get back."""
        self.is_displaced |= self.holds_player

    def lend_copies(self) -> "Copies | None":
        """The copies in worker processes, if there are any, for others to use in the same way."""
        return None

    def close(self) -> None:
        """Stop the worker processes, if there are any. They start again when they are needed."""

    def state_dict(self) -> dict[str, Any]:
        """What it takes to resume, beside `progress` and `episodes`."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state_dict()`."""

    def interrupt(self) -> None:
        """Pause as soon as the agent can, and for good. A signal handler may call this."""
        self._is_interrupted = True
        self.pause_at(0, -math.inf)

    def begin_episode(self, epsilon: float = 0.0) -> bool:
        """Start or continue an episode. False means that `play` is to return.

        Args:
            epsilon: The exploration rate, which is only recorded.
        """
        progress = self.progress
        self.is_paused = False
        if self._rollout_is_over():
            progress.rollouts_in_cycle += 1
            progress.rollout_first_episode = len(self.episodes)
            progress.rollout_first_step = progress.steps
            return False
        if self.out_of_steps:
            return False
        if self.is_displaced:
            self._return_to_place()
        if (
            self._is_interrupted
            or progress.steps >= self._pause_step
            or monotonic() > self._deadline
        ):
            self.is_paused = True
            return False
        self._enter_episode()
        self._last_step = min(self.max_steps, self._pause_step, self._split_step())
        self.epsilon, self.running = epsilon, True
        return True

    def step(self, action: int) -> float:
        """Take the action numbered `action`, store the transition and return its raw reward."""
        player, progress = self.player, self.progress
        reward = player.step(action)
        self.terminated = terminated = player.terminated or (
            self._limits_terminate and player.truncated
        )
        self.buffer.append(action, reward, TERMINAL if terminated else OPEN)
        progress.steps += 1
        progress.actions.append(action)
        if not player.running:
            self._record_episode(player)
            progress.finished_actions, progress.actions = progress.actions, []
        elif progress.steps >= self._last_step or monotonic() > self._deadline:
            self.running = False
        return reward

    def _enter_episode(self) -> None:
        if not self.progress.actions:
            self._note_generators()
            self.player.reset(episode_seed(self.seed, len(self.episodes)))
            self.buffer.append(-1, 0.0, OPEN)

    def _record_episode(self, ended: "Player | Outcome") -> None:
        facts = ended.episode_return, ended.episode_length, self.epsilon, ended.cut_off
        self.episodes.append(Episode(len(self.episodes) + 1, self.progress.steps, *facts))
        self.running = False

    def _rollout_is_over(self) -> bool:
        progress, settings = self.progress, self.settings
        if self._steps_since_episode_end:
            return progress.steps >= self._split_step()
        episodes = len(self.episodes) - progress.rollout_first_episode
        steps = progress.steps - progress.rollout_first_step
        is_long_enough = episodes >= settings.rollout_episodes and steps >= settings.rollout_steps
        return is_long_enough or self._ended_split_episode()

    def _ended_split_episode(self) -> bool:
        """That is a rare chance to evaluate, so it ends the rollout too."""
        progress = self.progress
        is_first = len(self.episodes) == progress.rollout_first_episode + 1
        return is_first and self.episodes[-1].length > progress.steps - progress.rollout_first_step

    @property
    def _steps_since_episode_end(self) -> int:
        return len(self.progress.actions)

    def _split_step(self) -> int:
        """The step at which the rollout ends if the current episode has not."""
        settings, first_step = self.settings, self.progress.rollout_first_step
        episode_first_step = self.progress.steps - self._steps_since_episode_end
        usual = _SPLIT_STEPS if self.can_pause_anywhere else _SPLIT_STEPS_OF_OTHER_AGENTS
        return max(
            first_step + settings.rollout_steps,
            max(first_step, episode_first_step) + (settings.split_episode_steps or usual),
        )

    def _note_generators(self) -> None:
        """Reading them costs as much as a few steps, so it stops where they stand still."""
        progress = self.progress
        episodes = len(self.episodes) - progress.rollout_first_episode
        if progress.uses_global_generators or episodes < 2:
            before, progress.generators_at_reset = progress.generators_at_reset, global_generators()
            progress.uses_global_generators |= before not in (None, progress.generators_at_reset)

    def _return_to_place(self) -> None:
        """Play the latest episode again: all of an unfinished one, and some of a finished one."""
        player, progress = self.player, self.progress
        statistics, generators = player.state_dict(), global_generators()
        player.rewind()
        set_global_generators(progress.generators_at_reset or generators)
        self.is_retracing = True
        try:
            repeats = self._repeats()
        finally:
            self.is_retracing = False
            player.load_state_dict(statistics)
            set_global_generators(generators)
        if self._is_interrupted:
            return
        self.is_displaced = False
        if not repeats:
            warn_of_inexact_resume()
            progress.actions = []

    def _repeats(self) -> bool:
        player, progress, buffer = self.player, self.progress, self.buffer
        is_unfinished = bool(progress.actions)
        actions = progress.actions or progress.finished_actions
        if not actions:
            return True
        stored = buffer.latest_values(len(actions) + 1)
        forgotten = len(actions) + 1 - len(stored)  # The replay may be shorter than the episode.

        def is_as_stored() -> bool:
            row = player.episode_length - forgotten
            return row < 0 or np.array_equal(self.reader.values, stored[row])

        player.reset(episode_seed(self.seed, len(self.episodes) - (not is_unfinished)))
        for action in actions if is_unfinished else actions[:_STEPS_CHECKED_ON_RESUMING]:
            if self._is_interrupted or not (player.running and is_as_stored()):
                return False
            player.step(action)
        if player.running:
            return is_as_stored() and (is_unfinished or player.episode_length < len(actions))
        has_same_return = not is_unfinished and (
            player.episode_return == self.episodes[-1].total_reward
        )
        return has_same_return and is_as_stored()
