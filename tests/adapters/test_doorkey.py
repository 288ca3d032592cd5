import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from vrail_pl.features.describing import describe

LEFT, RIGHT, FORWARD, PICK_UP, TOGGLE = range(5)
EAST, SOUTH, WEST, NORTH = range(4)
STEPS = {EAST: (1, 0), SOUTH: (0, 1), WEST: (-1, 0), NORTH: (0, -1)}


def make(size, **kwargs):
    return gym.make("vrail_pl.envs.making:vrail/DoorKey-v0", size=size, **kwargs).unwrapped


def offset(observation, landmark):
    """Cells east and south, up to two."""
    ahead, right = observation[f"{landmark}_ahead"], observation[f"{landmark}_right"]
    forwards, sideways = STEPS[observation["facing"]], STEPS[(observation["facing"] + 1) % 4]
    return tuple(ahead * np.array(forwards) + right * np.array(sideways))


def face(env, observation, direction):
    while observation["facing"] != direction:
        observation, *_ = env.step(RIGHT)
    return observation


def approach(env, observation, landmark):
    """Walk up to a landmark by its offsets alone, north or south first, and face it."""
    while True:
        dx, dy = offset(observation, landmark)
        direction = (SOUTH if dy > 0 else NORTH) if dy else (EAST if dx > 0 else WEST)
        observation = face(env, observation, direction)
        if (dx, dy) == STEPS[direction]:
            return observation
        observation, _, terminated, truncated, _ = env.step(FORWARD)
        assert not (terminated or truncated)


def test_is_a_gymnasium_environment():
    check_env(make(6), skip_render_check=True)


def test_features_are_the_same_at_every_size():
    small, large = (describe(make(size)).features for size in (5, 16))
    assert small == large
    assert [feature.name for feature in small[:3]] == ["has_key", "door_open", "facing"]


@pytest.mark.parametrize(
    ("facing", "wall_ahead", "ahead", "right"),
    [(EAST, 0, 2, 2), (SOUTH, 0, 2, -2), (WEST, 1, -2, -2), (NORTH, 1, -2, 2)],
)
def test_the_goal_as_seen_from_the_opposite_corner(facing, wall_ahead, ahead, right):
    env = make(8)
    env.reset(seed=0)
    env.agent_pos, env.agent_dir = (1, 1), facing
    observation = env.gen_obs()
    assert observation["wall_ahead"] == wall_ahead
    assert (observation["goal_ahead"], observation["goal_right"]) == (ahead, right)
    assert observation["goal_distance"] == pytest.approx(10 / 8)


@pytest.mark.parametrize("size", [5, 8, 16])
@pytest.mark.parametrize("seed", range(4))
def test_the_features_suffice_to_reach_the_goal(size, seed):
    env = make(size)
    observation, _ = env.reset(seed=seed)
    assert (observation["has_key"], observation["door_open"]) == (0, 0)

    approach(env, observation, "key")
    observation, reward, *_ = env.step(PICK_UP)
    assert (observation["has_key"], offset(observation, "key"), reward) == (1, (0, 0), 0)

    approach(env, observation, "door")
    observation, *_ = env.step(TOGGLE)
    assert observation["door_open"] == 1
    env.step(FORWARD)
    observation, reward, terminated, *_ = env.step(FORWARD)
    if not terminated:
        approach(env, observation, "goal")
        observation, reward, terminated, *_ = env.step(FORWARD)
    assert (reward, terminated, offset(observation, "goal")) == (1, True, (0, 0))


def test_an_idle_agent_is_cut_off_with_no_reward():
    env = make(5)
    env.reset(seed=0)
    _, rewards, terminated, truncated, _ = zip(*map(env.step, [LEFT] * 250), strict=True)
    assert not any(rewards) and not any(terminated)
    assert np.flatnonzero(truncated).tolist() == [249]


def test_renders_on_request():
    env = make(5, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(LEFT)
    assert before.ndim == 3
    assert not np.array_equal(before, env.render())
