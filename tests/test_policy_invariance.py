"""Ng, Harada and Russell's theorem, by value iteration on the shaped rewards."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from vrail_pl.envs.exact import transition_table
from vrail_pl.shaping.formula import shaped_reward

GAMMA = 0.95


def shaped(table, potential, terminated):
    here, there = potential[:, None, None], potential[table.successor]
    return replace(table, reward=shaped_reward(table.reward, GAMMA, here, there, terminated))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("env", ["Taxi-v4", "FrozenLake-v1", "CliffWalking-v1"])
def test_any_potential_only_shifts_the_optimal_values(env, seed):
    table, rng = transition_table(gym.make(env)), np.random.default_rng(seed)
    potential = rng.normal(rng.normal(0, 200), 50, len(table.start))
    shifted = shaped(table, potential, table.terminal).optimal_q(GAMMA) + potential[:, None]
    np.testing.assert_allclose(shifted, table.optimal_q(GAMMA), atol=1e-6)


def test_keeping_the_terminal_potential_changes_the_policy():
    table = transition_table(gym.make("Taxi-v4"))
    potential = np.full(500, -130.0)
    returns = [
        table.expected_return(shaped(table, potential, zeroed).optimal_q(GAMMA).argmax(axis=1))
        for zeroed in (table.terminal, False)
    ]
    assert returns == pytest.approx([7.93, -200])
