import gymnasium as gym
import numpy as np
import pytest
from training import modules, play

from vrail_pl.agents.ceiling_kernels import return_range
from vrail_pl.agents.td_kernels import CEILING, NO_CEILING


class Static(gym.Env):
    """Nothing but noise to see, and many actions that do nothing. Every 50th step pays 1."""

    observation_space, action_space = gym.spaces.MultiDiscrete([8] * 40), gym.spaces.Discrete(30)

    def __init__(self, length=200, terminates=True):
        self.length, self.terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.integers(8, size=40), {}

    def step(self, action):
        self.time += 1
        ends = self.time == self.length
        reward, seen = float(self.time % 50 == 0), self.np_random.integers(8, size=40)
        return seen, reward, ends and self.terminates, ends and not self.terminates, {}


def stored_range(terminates, capacity):
    data, agent = modules(
        lambda: Static(50, terminates), data={"capacity": capacity}, warmup_steps=99
    )
    play(data, agent, 250)
    return return_range(data.buffer.handle, 0.9)


@pytest.mark.parametrize("capacity", [1000, 130])
def test_the_range_of_returns_is_that_of_the_stored_episodes(capacity):
    assert stored_range(True, capacity) == pytest.approx((0.9**49, 1))


def test_an_episode_that_is_cut_short_may_go_on_earning():
    assert stored_range(False, 1000)[1] == pytest.approx(1 + 0.9 / (1 - 0.9))


def test_values_do_not_run_away_among_many_actions_in_states_that_never_repeat():
    data, agent = modules(Static)
    play(data, agent, 5000)
    best_return = sum(0.99 ** np.arange(0, 200, 50))
    states = data.buffer.states(data.buffer.left_slots()[-500:])
    assert agent.values.scale[CEILING] == pytest.approx(best_return)
    assert np.median(agent.q_values(states).max(axis=1)) < 1.5 * best_return


def test_sound_values_get_no_ceiling():
    data, agent = modules("Taxi-v4")
    play(data, agent, 3000)
    assert agent.values.scale[CEILING] == NO_CEILING
