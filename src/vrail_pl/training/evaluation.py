"""Judging the greedy policy, by playing it and, where there is a transition table, exactly."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

from vrail_pl._utils.averages import margin_of, r_squared
from vrail_pl.agents.protocol import Agent, greedy_actions, greedy_policy
from vrail_pl.envs.exact import TransitionTable, transition_table
from vrail_pl.envs.making import checked_reward, episode_seed, mask_source, reset
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States
from vrail_pl.shaping.potential import PotentialFunction

# Reported returns come from other episodes than the ones that chose the best checkpoint.
FIRST_HELD_OUT_EPISODE = 1 << 32


class Step(NamedTuple):
    """An action and where it led. An episode's first step has no action."""

    action: int | None
    reward: float
    terminated: bool
    info: dict[str, Any]


class Returns(NamedTuple):
    """A mean return with its 95% Student's t interval, which one episode does not have."""

    mean: float
    low: float | None
    high: float | None
    episodes: int

    @classmethod
    def of(cls, returns: Sequence[float]) -> "Returns":
        mean, count = float(np.mean(returns)), len(returns)
        if count == 1:
            return cls(mean, None, None, 1)
        margin = float(margin_of(np.std(returns, ddof=1) / count**0.5, count))
        return cls(mean, mean - margin, mean + margin, count)


class Evaluator:
    """Needs an environment of its own, not the one being trained on."""

    def __init__(
        self,
        agent: Agent,
        env: gym.Env,
        function: Callable[[Any], Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.agent, self.env, self.seed = agent, env, seed
        self.reader = Reader(agent.task, function)

    def steps(self, episode: int, policy: Callable[[], int] | None = None) -> Iterator[Step]:
        """Play one episode. At each step `reader` holds the state that was reached."""
        env, reader, task = self.env, self.reader, self.agent.task
        policy = policy or greedy_policy(self.agent, reader)
        observation, info = reset(env, episode_seed(self.seed, episode, evaluation=True))
        masks = mask_source(env, info) if task.masked else None
        step, truncated = Step(None, 0.0, False, info), False
        while True:
            reader.read(observation)
            if masks:
                reader.read_mask(None if step.terminated else masks(info))
            yield step
            if step.terminated or truncated:
                return
            action = policy()
            observation, reward, terminated, truncated, info = env.step(
                task.actions.for_env(action)
            )
            step = Step(action, checked_reward(reward), terminated, info)

    def play(self, episodes: int, steps: int | None = None, first_episode: int = 0) -> Returns:
        """Up to `episodes` whole episodes; none starts once `steps` steps have been taken."""
        policy = greedy_policy(self.agent, self.reader)
        returns: list[float] = []
        taken = 0
        with borrowed_global_generators(self.seed):
            while len(returns) < episodes and (steps is None or taken < steps):
                rewards = [s.reward for s in self.steps(first_episode + len(returns), policy)]
                returns.append(sum(rewards))
                taken += len(rewards) - 1
        return Returns.of(returns)

    @cached_property
    def table(self) -> TransitionTable | None:
        return transition_table(self.env)

    @cached_property
    def table_states(self) -> States:
        assert self.table is not None
        states = self.reader.read_all(self.table.observations)
        return states._replace(masks=self.table.masks if self.agent.task.masked else None)

    def exact_return(self) -> float | None:
        if self.table is None:
            return None
        return self.table.expected_return(greedy_actions(self.agent, self.table_states))

    def exact_r2(self, potential: PotentialFunction) -> float | None:
        """R² of the potential against V*, over the states in which an agent can have to act."""
        if self.table is None or self.agent.gamma == 1:
            return None
        reachable = self.table.reachable()
        optimal = self.table.optimal_q(self.agent.gamma).max(axis=1)
        return r_squared(potential(self.table_states.values[reachable]), optimal[reachable])


@contextmanager
def borrowed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back as they were afterwards."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
