"""Exact values and returns from a transition table. For evaluation only, never for training."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs import toy_text

from vrail_pl.envs.exact_kernels import finite_horizon_values
from vrail_pl.envs.making import time_limit
from vrail_pl.envs.playing import FIRST_CUT_OFF, Player
from vrail_pl.features.known import layers

_FAITHFUL_ENVS = (toy_text.TaxiEnv, toy_text.FrozenLakeEnv, toy_text.CliffWalkingEnv)
_FAITHFUL_WRAPPERS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)
_MOST_SWEEPS = 100_000


@dataclass(frozen=True)
class TransitionTable:
    """Arrays are [states, actions, outcomes]; unused outcomes have probability zero."""

    probability: np.ndarray
    successor: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray
    start: np.ndarray  # [states]
    horizon: int
    observations: list[Any]
    masks: np.ndarray | None = None  # [states, actions]

    def optimal_q(self, gamma: float) -> np.ndarray:
        """Q* [states, actions] by value iteration, with no time limit."""
        values = np.zeros(len(self.start))
        for _ in range(_MOST_SWEEPS):
            future = gamma * np.where(self.terminal, 0, values[self.successor])
            q_values = (self.probability * (self.reward + future)).sum(axis=2)
            values, previous = q_values.max(axis=1), values
            if np.abs(values - previous).max() <= 1e-12 * np.abs(values).max():
                break
        return q_values

    def expected_return(self, policy: np.ndarray) -> float:
        """The undiscounted return within the time limit of one action for each state."""
        chosen = np.arange(len(policy)), policy
        values = finite_horizon_values(
            (self.probability[chosen] * self.reward[chosen]).sum(axis=1),
            self.probability[chosen] * ~self.terminal[chosen],
            self.successor[chosen],
            self.horizon,
        )
        return float((self.start * values).sum())

    def reachable(self) -> np.ndarray:
        """Flags [states] for those in which an agent can ever have to act."""
        reached, goes_on = self.start > 0, (self.probability > 0) & ~self.terminal
        while True:
            grown = reached.copy()
            grown[self.successor[reached][goes_on[reached]]] = True
            if (grown == reached).all():
                return reached
            reached = grown


def table_of(player: Player) -> TransitionTable | None:
    """The table of a player's environment. It cannot value a policy that looks at the past."""
    if player.task.history > 1:
        return None
    return transition_table(player.env, player.settings.cut_off_steps or FIRST_CUT_OFF)


def transition_table(env: gym.Env, cut_off_steps: int = FIRST_CUT_OFF) -> TransitionTable | None:
    """The table of `env`, or None where a wrapper, subclass or option might bypass it.

    Another class vouches for its `P` and `initial_state_distrib` by itself defining
    `observation_of(state)`.
    """
    base: Any = env.unwrapped
    vouched = "observation_of" in vars(type(base))
    if (
        not (vouched or type(base) in _FAITHFUL_ENVS)
        or getattr(base, "fickle_passenger", False)
        or any(type(layer) not in _FAITHFUL_WRAPPERS for layer in layers(env))
    ):
        return None
    states, actions = range(len(base.P)), range(len(base.P[0]))
    outcomes = max(len(base.P[state][action]) for state in states for action in actions)
    table = np.zeros((len(states), len(actions), outcomes, 4))
    for state in states:
        for action in actions:
            table[state, action, : len(base.P[state][action])] = base.P[state][action]
    has_masks = isinstance(base, toy_text.TaxiEnv)
    return TransitionTable(
        probability=table[..., 0],
        successor=table[..., 1].astype(np.int64),
        reward=table[..., 2],
        terminal=table[..., 3].astype(bool),
        start=np.asarray(base.initial_state_distrib, float),
        horizon=time_limit(env) or cut_off_steps,
        observations=[base.observation_of(state) if vouched else state for state in states],
        masks=np.array([base.action_mask(s) for s in states], bool) if has_masks else None,
    )
