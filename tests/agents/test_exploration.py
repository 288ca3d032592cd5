import gymnasium as gym
import numpy as np
import pytest
from running import TESTS
from training import Corridor, modules, play

from vrail_pl.agents.exploration import rewards_guide
from vrail_pl.agents.protocol import greedy_actions

TASKS = TESTS.parent / "benchmarks" / "tasks.py"
PLAIN_TAXI = {"id": "Taxi-v4", "masks": False}


def actions_taken(data):
    return data.buffer.ring.frames["action"][data.buffer.left_slots()]


def test_random_actions_take_epsilon_of_the_steps():
    steady = {"epsilon_start": 0.3, "epsilon_end": 0.3, "curiosity": 0, "novelty": 0}
    data, agent = modules(Corridor, updates_per_step=0.25, **steady)
    play(data, agent, 6000)
    # The greedy action is 1, and half of the random ones are 0.
    assert np.mean(actions_taken(data)[1000:] == 0) == pytest.approx(0.15, abs=0.02)


def test_epsilon_falls_within_an_episode():
    data, agent = modules(lambda: Corridor(length=5000))
    play(data, agent, 1025)
    assert not data.episodes
    assert data.collector.epsilon == pytest.approx(0.5 ** (1024 / 500))


def test_persistent_exploration_repeats_the_last_action():
    data, agent = modules("MountainCar-v0", persistence=0.9, warmup_steps=4000)
    play(data, agent, 4000)
    # One fresh draw in three is the same action again.
    assert np.mean(np.diff(actions_taken(data)) == 0) == pytest.approx(0.9 + 0.1 / 3, abs=0.015)


def test_novelty_tries_every_action_before_repeating_one():
    greedy = {"epsilon_start": 0.0, "epsilon_end": 0.0, "warmup_steps": 1, "curiosity": 0}
    data, agent = modules(PLAIN_TAXI, novelty=1e6, **greedy)
    play(data, agent, 300)
    assert agent.counts.tries.sum() == 300
    assert np.ptp(agent.counts.tries, axis=1).max() == 1


def test_a_state_never_gets_the_counts_of_another():
    rng, space = np.random.default_rng(0), gym.spaces.MultiBinary(60)
    unique = gym.wrappers.TransformObservation(
        Corridor(), lambda _: rng.integers(2, size=60), space
    )
    data, agent = modules(unique, warmup_steps=3000)
    play(data, agent, 3000)
    # Some sixty pairs of these states fall on one row, and one in 255 of those looks alike.
    assert (agent.counts.tries.sum(axis=1) > 1).sum() <= 2
    assert 2900 < agent.counts.tries.sum() < 2980


class UnluckyArm(gym.Env):
    """Arm 0 pays 1 half of the time. Arm 1 pays it four times in five, but not its first eight."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    pulls = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.pulls += action
        chance = 0.8 * (self.pulls > 8) if action else 0.5
        return 0, float(self.np_random.random() < chance), True, False, {}


def test_an_action_that_began_unluckily_is_tried_again():
    greedy = {"epsilon_start": 0.0, "epsilon_end": 0.0, "warmup_steps": 10, "curiosity": 0}
    data, agent = modules(UnluckyArm, **greedy)
    play(data, agent, 1000)
    assert greedy_actions(agent, data.buffer.reader.read_all([0])) == [1]


def test_the_curiosity_reward_is_the_standard_error_of_the_terms():
    data, agent = modules(PLAIN_TAXI)
    play(data, agent, 150)
    frames, slots = data.buffer.ring.frames, data.buffer.left_slots()
    arrivals = data.buffer.values(frames["successor"][slots])
    same = arrivals == arrivals[-1]
    counts = (same.T.astype(int) @ same)[np.triu_indices(4)]
    error = (frames["curiosity"][slots[-1]] + 1) * agent.counts.mean_error[0]
    assert error == pytest.approx(np.sqrt((1 / counts).sum()), rel=0.05)


@pytest.mark.parametrize(("curiosity", "found"), [(0.5, True), (0, False)])
def test_curiosity_gets_past_a_small_reward_that_ends_the_episode(curiosity, found):
    sea = {"id": f"{TASKS}:DeepSea", "kwargs": {"size": 14}}
    data, agent = modules(sea, curiosity=curiosity)
    play(data, agent, 5000)
    assert any(episode.total_reward > 0.9 for episode in data.episodes) == found
    if found:
        diagonal = data.buffer.reader.read_all([[n, n] for n in range(14)])
        rightwards = np.diagonal(data.env.unwrapped.rightwards)
        np.testing.assert_array_equal(greedy_actions(agent, diagonal), rightwards)


def swinging():
    return gym.wrappers.DiscretizeAction(gym.make("Pendulum-v1"), 3)


@pytest.mark.parametrize(
    ("env", "guides"),
    [
        (swinging, True),
        (f"{TASKS}:Shop", True),
        (f"{TASKS}:NoisyKey", False),
        (f"{TASKS}:DeepSea", False),
        ("MountainCar-v0", False),
        (PLAIN_TAXI, False),
    ],
)
def test_only_rewards_that_grade_steps_or_episodes_put_curiosity_to_rest(env, guides):
    data, agent = modules(env, warmup_steps=2000)
    play(data, agent, 1025)
    assert rewards_guide(data.buffer) == agent.exploration.is_resting == guides
