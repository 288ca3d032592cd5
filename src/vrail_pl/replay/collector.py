"""Stepping the real environment on an agent's behalf, into the replay buffer."""

import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from vrail_pl.config.settings import DataSettings
from vrail_pl.envs.making import checked_reward, episode_seed, mask_source, reset
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.buffer_kernels import OPEN, TERMINAL


class Episode(NamedTuple):
    number: int  # from 1
    env_steps: int  # of the whole run, when the episode ended
    total_reward: float  # unshaped and undiscounted
    length: int
    epsilon: float


@dataclass
class Progress:
    """How far a run has come. Any pause between Lightning batches can be resumed from this."""

    steps: int = 0
    cycles: int = 0
    rollouts_in_cycle: int = 0
    rollout_first_episode: int = 0
    rollout_first_step: int = 0
    # Of an episode that the step cap cut off, and empty otherwise.
    actions: list[int] = field(default_factory=list)


class Collector:
    """What an agent plays with. One rollout is:

    while collector.begin_episode(epsilon):
        while collector.running:
            collector.step(action)
    """

    def __init__(
        self, env: gym.Env, buffer: ReplayBuffer, seed: int, settings: DataSettings
    ) -> None:
        self.env, self.buffer, self.seed, self.settings = env, buffer, seed, settings
        self.reader = buffer.reader
        self.progress = Progress()
        self.episodes: list[Episode] = []
        self.max_steps = sys.maxsize
        self.paused = False  # Ends the rollout early, at the next end of an episode.
        self.running = False
        self.terminated = False
        actions = self.reader.task.actions
        self._env_actions = (
            range(actions.starts[0], actions.starts[0] + actions.n)
            if actions.kind == "integer"
            else None
        )
        self._limits_terminate = settings.time_limits == "terminate"
        self._mask_source: Any = None
        self._total_reward = self._epsilon = 0.0

    @property
    def episode_first_step(self) -> int:
        """The number of steps taken before the current episode."""
        return self.progress.steps - len(self.progress.actions)

    @property
    def between_rollouts(self) -> bool:
        return self.progress.steps == self.progress.rollout_first_step

    @property
    def out_of_steps(self) -> bool:
        return self.progress.steps >= self.max_steps

    def begin_episode(self, epsilon: float = 0.0) -> bool:
        """Start an episode, or return False as the rollout is over. `epsilon` is only recorded."""
        progress = self.progress
        if (
            not progress.actions
            and len(self.episodes) - progress.rollout_first_episode
            >= self.settings.rollout_episodes
            and progress.steps - progress.rollout_first_step >= self.settings.rollout_steps
        ):
            progress.rollouts_in_cycle += 1
            progress.rollout_first_episode = len(self.episodes)
            progress.rollout_first_step = progress.steps
            return False
        if self.paused or self.out_of_steps:
            return False
        self._epsilon, self.running = epsilon, True
        if not (progress.actions and self._retrace()):
            progress.actions.clear()
            self._reset()
            self.buffer.append(-1, 0.0, OPEN)
        return True

    def step(self, action: int) -> float:
        """Take the action numbered `action`, store the transition and return its raw reward."""
        reward, terminated, truncated = self._advance(action)
        self.terminated = terminated or (truncated and self._limits_terminate)
        self.buffer.append(action, reward, TERMINAL if self.terminated else OPEN)
        progress = self.progress
        progress.steps += 1
        progress.actions.append(action)
        if terminated or truncated:
            number, length = len(self.episodes) + 1, len(progress.actions)
            episode = Episode(number, progress.steps, self._total_reward, length, self._epsilon)
            self.episodes.append(episode)
            progress.actions.clear()
            self.running = False
        elif progress.steps >= self.max_steps:
            self.running = False
        return reward

    def _reset(self) -> None:
        observation, info = reset(self.env, episode_seed(self.seed, len(self.episodes)))
        self._total_reward = 0.0
        self.reader.read(observation)
        if self.reader.task.masked:
            self._mask_source = mask_source(self.env, info)
            self.reader.read_mask(self._mask_source and self._mask_source(info))

    def _advance(self, action: int) -> tuple[float, bool, bool]:
        numbered = self._env_actions
        chosen = numbered[action] if numbered else self.reader.task.actions.for_env(action)
        observation, reward, terminated, truncated, info = self.env.step(chosen)
        reward = checked_reward(reward)
        self._total_reward += reward
        self.reader.read(observation)
        if self._mask_source:
            self.reader.read_mask(None if terminated else self._mask_source(info))
        return reward, terminated, truncated

    def _retrace(self) -> bool:
        """Repeat the actions of a cut-off episode. False if they now lead elsewhere."""
        self._reset()
        for action in self.progress.actions:
            _, terminated, truncated = self._advance(action)
            if terminated or truncated:
                return False
        return np.array_equal(
            self.reader.values, self.buffer.values(np.array([self.buffer.newest]))[0]
        )
