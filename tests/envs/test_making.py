import gymnasium as gym
import pytest
import toy_envs

from vrail_pl import InputError
from vrail_pl.config.env import EnvSettings
from vrail_pl.envs.making import episode_seed, make_env, time_limit
from vrail_pl.envs.playing import Player


class StableBaselinesVector:
    num_envs = 2

    def step(self, actions):
        raise NotImplementedError


def wrapper(name, **arguments):
    return {"class_path": f"gymnasium.wrappers:{name}", "init_args": arguments}


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"id": "Taxi-v4"}, 200),
        ({"id": "Taxi-v4", "max_episode_steps": 500}, 500),
        ({"id": "CliffWalking-v1"}, None),
        ({"id": lambda: gym.make("Taxi-v4"), "max_episode_steps": 50}, 50),
        ({"id": toy_envs.Endless, "wrappers": [wrapper("TimeLimit", max_episode_steps=9)]}, 9),
    ],
)
def test_the_time_limit_is_the_environments_or_the_users(settings, limit):
    assert time_limit(make_env(EnvSettings(**settings))) == limit


def test_wrappers_see_the_time_limit_and_get_shapes_as_tuples():
    stack = [wrapper("TimeAwareObservation"), wrapper("ReshapeObservation", shape=[3, 1])]
    env = make_env(EnvSettings(id=toy_envs.Drifting, max_episode_steps=4, wrappers=stack))
    assert env.observation_space.high[2].tolist() == [4]


@pytest.mark.parametrize(
    ("env", "remedy"),
    [
        (toy_envs.Continuous, wrapper("DiscretizeAction", bins=3)),
        (toy_envs.Textual, wrapper("FilterObservation", filter_keys=["place"])),
    ],
)
def test_the_wrapper_that_an_error_suggests_works(env, remedy):
    with pytest.raises(InputError, match=remedy["class_path"]):
        Player(EnvSettings(id=env))
    task = Player(EnvSettings(id=env, wrappers=[remedy])).task
    assert len(task.features) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": toy_envs.OldStep}, "old Gym interface"),
        ({"id": toy_envs.OldReset}, "old Gym interface"),
        ({"id": toy_envs.BareReset}, "old Gym interface"),
        ({"id": lambda: gym.make_vec("CartPole-v1")}, "single gymnasium.Env"),
        ({"id": gym.make_vec("CartPole-v1")}, "single gymnasium.Env.*vector environment"),
        ({"id": StableBaselinesVector}, "single gymnasium.Env.*vector environment"),
        ({"id": toy_envs.BareReset, "wrappers": [gym.wrappers.FlattenObservation]}, "old Gym"),
        ({"id": lambda: gym.wrappers.FlattenObservation(toy_envs.OldStep())}, "old Gym"),
        ({"id": gym.Env}, "observation_space"),
        ({"id": "CartPole-v1", "kwargs": {"colour": 1}}, "colour"),
        ({"id": "CartPole-v1", "wrappers": [lambda env: None]}, "must return a gymnasium.Env"),
        ({"id": lambda: gym.make("Taxi-v4"), "max_episode_steps": 500}, "cuts at 200"),
        ({"id": lambda: 1 / 0}, r"ZeroDivisionError.*test_making.py, line \d+"),
    ],
)
def test_unusable_environments_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Player(EnvSettings(**settings))


def test_seeds_differ_between_runs_episodes_and_evaluation():
    seeds = {
        episode_seed(run, episode, evaluation=evaluation)
        for run in range(10)
        for episode in range(100)
        for evaluation in (False, True)
    }
    assert len(seeds) == 2000
    assert max(seeds) < 2**31
