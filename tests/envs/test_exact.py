import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import TaxiEnv

from vrail_pl.envs.exact import transition_table


@pytest.mark.parametrize(("env_id", "best"), [("Taxi-v4", 7.93), ("CliffWalking-v1", -13)])
def test_the_optimal_policy_has_the_known_return(env_id, best):
    table = transition_table(gym.make(env_id))
    assert table.expected_return(table.optimal_q(0.99).argmax(axis=1)) == pytest.approx(best)


def test_the_return_stops_at_the_time_limit():
    table = transition_table(gym.make("Taxi-v4", max_episode_steps=7))
    assert table.expected_return(np.zeros(500, int)) == pytest.approx(-7)


def test_chance_is_averaged_over():
    """One slip in three leads right, to the goal, and the others stay: 1 − (2/3)² in two tries."""
    table = transition_table(gym.make("FrozenLake-v1", desc=["SG"], max_episode_steps=2))
    assert table.expected_return(np.array([2, 2])) == pytest.approx(5 / 9)


def test_taxi_has_400_states_to_act_in():
    assert transition_table(gym.make("Taxi-v4")).reachable().sum() == 400


def test_a_table_that_may_be_bypassed_is_not_used():
    class Subclass(TaxiEnv):
        pass

    scaled = gym.wrappers.TransformReward(gym.make("Taxi-v4"), lambda reward: 2 * reward)
    fickle = gym.make("Taxi-v4", fickle_passenger=True)
    for env in scaled, fickle, Subclass(), gym.make("CartPole-v1"):
        assert transition_table(env) is None
