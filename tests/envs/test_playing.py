import gc
import json
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from gymnasium import spaces, wrappers

from vrail_pl import InputError
from vrail_pl.config.env import EnvSettings
from vrail_pl.envs.playing import FIRST_CUT_OFF, Player


def player_of(env, *stack, task=None, **settings):
    return Player(EnvSettings(id=env, wrappers=stack, **settings), task=task)


def play(player, seed=0, limit=None):
    """Each step's reward and values, under the first allowed action."""
    player.reset(seed, limit)
    steps = []
    while player.running:
        steps.append((player.step(int(player.reader.mask.argmax())), *player.reader.values))
    return steps


def clipped(env):
    return wrappers.TransformObservation(env, lambda x: np.clip(x, -5, 5), None)


class Centring(gym.ObservationWrapper):
    """A user's own normaliser, with no switch to freeze it."""

    def __init__(self, env, gain=1.0):
        super().__init__(env)
        self.total, self.seen, self.gain = np.zeros(2), 0, gain

    def observation(self, observation):
        self.total += observation
        self.seen += 1
        return self.gain * (observation - self.total / self.seen)


class SavingItself(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.peaks = {"reward": np.float32(1)}

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.peaks["reward"] += np.float32(abs(reward))
        return observation, reward / self.peaks["reward"], *rest

    def state_dict(self):
        return self.peaks

    def load_state_dict(self, state):
        self.peaks = state


CLIPPED_REWARD = partial(wrappers.ClipReward, min_reward=-5, max_reward=5)
STATEFUL = [
    (wrappers.NormalizeObservation, clipped),
    (wrappers.NormalizeObservation, partial(wrappers.FrameStackObservation, stack_size=2)),
    (wrappers.NormalizeReward, CLIPPED_REWARD),
    (Centring,),
    (SavingItself,),
]


@pytest.mark.parametrize("stack", STATEFUL)
def test_statistics_are_saved_restored_and_rewound(stack):
    first, second = (player_of(toy_envs.Drifting, *stack) for _ in "ab")
    assert not first.state_dict()["statistics"]
    play(first, 1)
    assert play(first, 2) != play(second, 2)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    expected = play(first, 3)
    assert play(second, 3) == expected
    second.load_state_dict(first.state_dict())
    second.rewind()
    assert play(second, 3) == expected


@pytest.mark.parametrize("stack", STATEFUL)
def test_frozen_episodes_use_the_statistics_and_leave_no_trace(stack):
    evaluated, undisturbed, new = (player_of(toy_envs.Drifting, *stack) for _ in "abc")
    assert play(evaluated, 1) == play(undisturbed, 1)
    with evaluated.frozen(), new.frozen():
        assert play(evaluated, 2) != play(new, 2)
    assert evaluated.state_dict() == undisturbed.state_dict()
    assert play(evaluated, 3) == play(undisturbed, 3)


def test_a_frozen_normaliser_gives_the_same_episode_twice():
    player = player_of(toy_envs.Drifting, *STATEFUL[0])
    play(player, 1)
    player.freeze()
    assert play(player, 2) == play(player, 2)


def test_statistics_hold_neither_arguments_nor_a_loggers_counters():
    class Logging(gym.Wrapper):
        episodes = 0

        def reset(self, **arguments):
            self.episodes += 1
            return super().reset(**arguments)

    trained = player_of(toy_envs.Drifting, Centring, Logging)
    play(trained)
    with trained.frozen():
        play(trained)
    assert trained.env.episodes == 3
    other = player_of(toy_envs.Drifting, partial(Centring, gain=2.0))
    other.load_state_dict(trained.state_dict())
    assert (other.env.gain, other.env.seen) == (2, 8)
    with pytest.raises(InputError, match="statistics of Centring"):
        player_of(toy_envs.Drifting).load_state_dict(trained.state_dict())


def test_the_last_normalisers_are_seen_through():
    stack = wrappers.NormalizeObservation, wrappers.NormalizeReward
    player, plain = player_of(toy_envs.Drifting, *stack), player_of(toy_envs.Drifting)
    assert play(player) == play(plain)
    assert not np.allclose(player.observation, plain.observation)
    assert player.task.normalized_by is None
    assert player_of(toy_envs.Drifting, *STATEFUL[0]).task.normalized_by == "NormalizeObservation"
    # As runs of format version 1 were trained.
    stored = player_of(toy_envs.Drifting, *stack, task=plain.task)
    rewards = [reward for reward, *_ in play(stored)]
    assert stored.reader.values.tolist() == stored.observation.tolist()
    assert sum(rewards) != stored.episode_return == plain.episode_return


def test_the_return_is_the_environments_own_under_a_clipped_normalised_reward():
    player = player_of(toy_envs.Sampled, wrappers.NormalizeReward, CLIPPED_REWARD)
    assert play(player)[0][0] == 5
    assert (player.own_reward, player.episode_return, player.episode_length) == (1, 5, 5)


def test_a_users_own_reward_normaliser_is_learned_from_but_not_reported():
    class Centred(gym.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.mean = 0.0

        def reward(self, reward):
            self.mean += (reward - self.mean) / 2
            return reward - self.mean

    player = player_of(toy_envs.Sampled, Centred)
    assert [reward for reward, *_ in play(player)[:2]] == [0.5, 0.25]
    assert player.episode_return == 5


def test_an_instance_is_left_open_and_as_it_was():
    base = toy_envs.Counting()
    env = wrappers.NormalizeReward(base)
    with player_of(env) as player:
        play(player)
    assert (env.env, base.calls.count("close")) == (base, 0)
    with pytest.raises(InputError, match="already made"):
        player_of(env, kwargs={"size": 3})


def test_the_environment_outlives_a_player_that_is_dropped():
    env = player_of(toy_envs.Counting).env
    gc.collect()
    assert "close" not in env.calls


def test_opening_takes_one_reset_and_one_step():
    with player_of(toy_envs.Counting) as player:
        calls = player.env.calls
    player.close()
    assert calls == ["reset", "step", "close"]
    assert player_of(toy_envs.Counting, task=player.task).env.calls == ["reset"]


@pytest.mark.parametrize(
    "wrapper",
    [
        lambda env: 1 / 0,
        lambda env: None,
        partial(wrappers.TransformReward, func=lambda _: "text"),
        partial(wrappers.TransformAction, func=int, action_space=spaces.Box(0, 1)),
    ],
)
def test_an_environment_that_is_refused_is_closed(wrapper):
    env = toy_envs.Counting()
    with pytest.raises(InputError):
        player_of(lambda: env, wrapper)
    assert env.calls.count("close") == 1


def test_the_cut_off_doubles_in_training_until_an_episode_ends():
    class Long(toy_envs.Counting):
        def step(self, action):
            self.steps += 1
            return 0, 0.0, self.steps == FIRST_CUT_OFF + 5, False, {}

    player = player_of(Long)
    with player.frozen():
        play(player)
    play(player, limit=9)
    assert (player.episode_length, player.cut_off, player.truncated) == (9, True, True)
    assert (len(play(player)), player.cut_off) == (FIRST_CUT_OFF, True)
    resumed = player_of(Long)
    resumed.load_state_dict(player.state_dict())
    assert (len(play(resumed)), resumed.cut_off) == (FIRST_CUT_OFF + 5, False)


@pytest.mark.parametrize(
    ("key", "is_ours"), [("max_episode_steps", False), ("cut_off_steps", True)]
)
def test_a_limit_that_the_user_sets_stays(key, is_ours):
    player = player_of(toy_envs.Endless, **{key: 4})
    assert [len(play(player)) for _ in "ab"] == [4, 4]
    assert (player.truncated, player.cut_off) == (True, is_ours)


def test_stored_runs_keep_their_cut_off_and_it_yields_to_a_time_limit():
    for name, steps in ("CliffWalking-v1", 10_000), ("Taxi-v4", None):
        assert Player(EnvSettings(**EnvSettings.migrated({"id": name}))).cut_off_steps == steps


@pytest.mark.parametrize("env", [toy_envs.Gates, toy_envs.GatesByMethod, toy_envs.GatesObserved])
def test_masks_are_found(env):
    assert [reward for reward, *_ in play(player_of(env))] == [-1, -2, -1]


def test_masks_are_found_even_if_reset_gives_none():
    class Late(toy_envs.Gates):
        def reset(self, **arguments):
            super().reset(**arguments)
            self.gate = 1
            return 1, {}

    assert player_of(Late).task.masked
    assert not player_of(Late, masks=False).task.masked
    assert not player_of(toy_envs.Sampled).task.masked


def test_a_reset_without_options_works_behind_wrappers():
    class SeedOnly(toy_envs.Sampled):
        def reset(self, seed=None):
            return super().reset(seed=seed)

    assert len(play(player_of(lambda: wrappers.TimeLimit(SeedOnly(), 3)))) == 3
    assert len(play(player_of(SeedOnly, wrappers.FlattenObservation))) == 5


def test_spaces_may_be_settled_by_the_first_reset():
    class Configured(toy_envs.Sampled):
        def reset(self, **arguments):
            self.observation_space, self.action_space = spaces.Box(0, 1, (4,)), spaces.Discrete(5)
            return super().reset(**arguments)

    task = player_of(Configured).task
    assert (len(task.features), task.n_actions) == (4, 5)


def test_a_stored_task_must_still_be_offered():
    with pytest.raises(InputError, match="other features or actions"):
        player_of("CartPole-v1", task=player_of("Acrobot-v1").task)
