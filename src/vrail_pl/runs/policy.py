"""A trained agent's greedy policy, for the environment's own observations."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.protocol import Agent, greedy_policy
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import observed_mask
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.runs import batches
from vrail_pl.runs.masks import RememberedMasks


class Policy:
    """`obs` is always the environment's own observation, and values are in its reward units.

    Args:
        agent: The trained agent.
        function: The feature function, if its task has one.
        read_replay: Gives training's replay, which is read only if an action mask is missing.
    """

    def __init__(
        self,
        agent: Agent,
        function: Callable[[Any], Any] | None,
        read_replay: Callable[[], ReplayBuffer],
    ) -> None:
        self.agent, self.task, self.function = agent, agent.task, function
        self.reader, self._read_replay = Reader(self.task, function), read_replay

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action, ready for `env.step`.

        A run trained with masks needs `mask`, unless the observation holds it or decides it.
        """
        return self._act(self.reader, self._policy, obs, mask)

    def act_batch(self, observations: Any, masks: Any = None) -> Any:
        """`act` for many observations. The actions are stacked as a vector environment takes them.

        Args:
            observations: A sequence of observations, or what a vector environment returns.
            masks: One action mask for each.
        """
        if self.task.history > 1:
            raise InputError("With features.history each row needs its own past: use run.predict.")
        rows = batches.unstacked(observations, self.task)
        pairs = zip(rows, _mask_for_each(rows, masks), strict=True)
        return batches.stacked([self.act(obs, mask) for obs, mask in pairs])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The greedy actions and the next `state`, as a Stable-Baselines3 model gives them.

        Args:
            observation: One observation, or those of a vector environment.
            state: What the last call returned. It holds each row's past under `features.history`.
            episode_start: Which rows start an episode.
            deterministic: The policy is greedy either way, as it has no distribution to sample.
            action_masks: One for each observation.
        """
        is_batch = batches.is_stacked(observation, self.task)
        rows = batches.unstacked(observation, self.task) if is_batch else [observation]
        masks = _mask_for_each(rows, action_masks if is_batch else [action_masks])
        if self.task.history == 1:
            actions = [self.act(obs, mask) for obs, mask in zip(rows, masks, strict=True)]
        else:
            if state is None:
                readers = [Reader(self.task, self.function) for _ in rows]
                state = [(reader, greedy_policy(self.agent, reader)) for reader in readers]
            for row in np.flatnonzero(episode_start):
                state[row][0].forget()
            each = zip(state, rows, masks, strict=True)
            actions = [self._act(reader, policy, obs, mask) for (reader, policy), obs, mask in each]
        return batches.stacked(actions) if is_batch else actions[0], state

    def _act(self, reader: Reader, policy: Callable[[], int], obs: Any, mask: Any) -> Any:
        self._read(reader, obs, mask, needs_mask=True)
        action = policy()
        if reader.history > 1:
            reader.remember()
        return self.task.actions.for_env(action)

    def _read(self, reader: Reader, obs: Any, mask: Any, *, needs_mask: bool) -> None:
        values = reader.read(obs)
        if mask is None and self.task.masked and (mask := observed_mask(obs)) is None:
            masks = self._remembered_masks
            mask = masks.required(values) if needs_mask else masks.known(values)
        reader.read_mask(mask)

    def reset(self) -> None:
        """Forget the observations so far. With `features.history`, call it as an episode starts."""
        self.reader.forget()

    def q_values(self, obs: Any, mask: Any = None) -> np.ndarray:
        """The unshaped value of each action, Q′ + Φ. Those of masked actions mean nothing."""
        self._read(self.reader, obs, mask, needs_mask=False)
        return self.agent.q_values(self.reader.current())[0]

    def q_values_batch(self, observations: Any, masks: Any = None) -> np.ndarray:
        """`q_values` [n, actions]. Under `features.history` the rows are one episode.

        Args:
            observations: A sequence of observations, or what a vector environment returns.
            masks: One action mask for each.
        """
        if not (rows := batches.unstacked(observations, self.task)):
            return np.zeros((0, self.task.n_actions))
        states = self.reader.read_all(rows)
        if self.task.masked or masks is not None:
            reader, allowed = Reader(self.task, self.function), []
            for obs, mask in zip(rows, _mask_for_each(rows, masks), strict=True):
                self._read(reader, obs, mask, needs_mask=False)
                reader.remember()
                allowed.append(reader.mask.copy())
            states = states._replace(masks=np.array(allowed))
        return self.agent.q_values(states)

    @cached_property
    def _remembered_masks(self) -> RememberedMasks:
        return RememberedMasks(self._read_replay())

    @cached_property
    def _policy(self) -> Callable[[], int]:
        return greedy_policy(self.agent, self.reader)


def _mask_for_each(observations: list[Any], masks: Any) -> Any:
    if masks is None:
        return [None] * len(observations)
    if len(masks) != len(observations):
        raise InputError(f"There are {len(masks)} masks for {len(observations)} observations.")
    return masks
