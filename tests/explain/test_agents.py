"""Explaining functions and Stable-Baselines3 models by playing them."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from explaining import categories, taxi_explanation
from gymnasium import spaces
from running import quick_fit
from stable_baselines3 import A2C, DQN, PPO
from toy_envs import Endless, Sampled

from vrail_pl import InputError, ShapedReward, explain_agent
from vrail_pl.config.env import EnvSettings
from vrail_pl.envs.playing import Player
from vrail_pl.explain.evidence import Episode, Visits
from vrail_pl.explain.subgoals import Subgoal, find_subgoals
from vrail_pl.report.story import story_of
from vrail_pl.report.verdicts import share_of_the_way, verdicts
from vrail_pl.runs.explaining.sb3_models import ModelSubject


def pump(obs):
    """Solves MountainCar."""
    return 2 if obs[1] >= 0 else 0


class Corridor(gym.Env):
    """Walk to the end. Stepping on square 3 takes a coin, and the sun rises at step 4 anyway."""

    action_space = spaces.Discrete(2)
    action_names = "wait", "walk"
    observation_space = spaces.Dict(
        place=spaces.Box(0, 9, ()), coin=spaces.Discrete(2), sun=spaces.Discrete(2)
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return self.observed(), {}

    def step(self, action):
        self.place, self.steps = self.place + action, self.steps + 1
        return self.observed(), float(self.place == 9), self.place == 9, self.steps == 12, {}

    def observed(self):
        place = np.array(self.place, np.float32)
        return {"place": place, "coin": int(self.place >= 3), "sun": int(self.steps >= 4)}


def test_the_explanation_of_taxi_plays_like_its_agent_where_curves_alone_cannot():
    found = taxi_explanation()
    assert share_of_the_way(found.scores) > 0.99 > share_of_the_way(found.scores, "curves")
    assert [subgoal.name for subgoal in found.subgoals] == ["passenger → in_taxi"]
    assert [x.tone for x in verdicts(found)[:2]] == ["good", "good"]
    with gym.make("Taxi-v4") as env:
        assert found.action_names[found.act(env.unwrapped.encode(0, 0, 0, 1))] == "pick up"


def test_a_policy_alone_is_valued_by_its_returns_and_its_potential_shapes(tmp_path):
    found = explain_agent(pump, "MountainCar-v0", steps=20_000, gamma=0.98)
    x, effect = found.curve("position")
    assert found.r2 > 0.4 and x[effect.argmax()] > 0.3 and -0.8 < x[effect.argmin()] < -0.3
    assert [found.act(np.float32([-0.5, speed])) for speed in (-0.02, 0.02)] == [0, 2]
    assert share_of_the_way(found.scores) > 0.9
    env = ShapedReward(gym.make("MountainCar-v0"), found.save(tmp_path)[2])
    start = env.reset(seed=0)[0]
    after, reward = env.step(0)[:2]
    before, now = found.potential().over(found.features)(np.array([start, after]))
    assert reward == pytest.approx(-1 + 0.98 * now - before)
    run = quick_fit(tmp_path / "run", "MountainCar-v0", potential=tmp_path / "potential.json")
    assert run.potential(start) == pytest.approx(before)


def test_a_policy_that_never_fails_is_also_valued_where_it_would():
    found = explain_agent(lambda x: int(np.dot(x, [0.1, 0.3, 3, 1]) > 0), "CartPole-v1")
    left, upright, right = np.interp([-0.2, 0, 0.2], *found.curve("pole_angle"))
    assert found.r2 > 0.5 and upright > max(left, right) + 10


def test_under_a_normaliser_curves_are_in_own_units_and_act_takes_what_the_agent_does():
    env = gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0"))
    env.obs_rms.mean[:], env.obs_rms.var[:] = (-0.5, 0.01), (0.1, 1e-4)
    found = explain_agent(lambda obs: [-obs[1], -9, obs[1]], env, steps=5000)
    assert np.abs(found.curve("velocity")[0]).max() < 0.08
    assert [found.act(np.float32([0, speed])) for speed in (-0.3, 0.3)] == [0, 2]
    assert env.obs_rms.mean[0] == -0.5


def test_an_endless_episode_is_not_played_again_in_every_round():
    class Counted(Endless):
        taken = 0

        def step(self, action):
            Counted.taken += 1
            return super().step(action)

    found = explain_agent(lambda obs: 0, {"id": Counted, "cut_off_steps": 2000}, steps=5000)
    assert found.scores["agent"].cut_off == 1 and Counted.taken < 15_000


def test_returns_go_on_at_the_mean_reward_past_a_time_limit():
    ended = Episode(np.zeros((3, 1)), np.zeros(2), np.array([1.0, 3.0]), terminated=True)
    assert ended.returns(0.5).tolist() == [2.5, 3]
    assert ended._replace(terminated=False).returns(0.5).tolist() == [3.5, 5]


def test_a_change_that_would_come_anyway_is_no_subgoal():
    def agent(obs):
        return np.array([0.0, 1.0]) + 5 * obs["coin"] + 5 * obs["sun"]

    found = explain_agent(agent, Corridor, steps=5000)
    assert found.subgoals == [Subgoal("coin → 1", pytest.approx(5, abs=0.1), 1)]
    assert story_of(found, found.story)["data"]["choices"][0][0] == "walk"


def test_without_an_environment_a_subgoal_must_follow_an_action_of_its_own():
    def episode(step, action):
        values = np.float32([[t > step, 0, 0] for t in range(9)])
        return Episode(values, (np.arange(8) == step) * action, np.ones(8), True)

    features = categories(coin=2, sun=2, moon=2)
    values = episode(3, 1).values
    visits = Visits(values, 4.0 * values[:, 0], np.zeros((9, 2)), np.zeros(9))
    [found] = find_subgoals(features, visits, [episode(2, 1), episode(4, 1)])
    assert found.name == "coin → 1"
    assert find_subgoals(features, visits, [episode(2, 0), episode(4, 0)]) == []
    assert find_subgoals(features, visits, [episode(2, 1), episode(2, 1)]) == []


def test_an_agent_that_fails_is_said_to_and_has_no_subgoals():
    found = explain_agent(lambda obs: [5.0 * obs["sun"], -1.0], Corridor, steps=5000)
    assert found.learning.outcome == "not_learned" and found.subgoals == []


def test_a_long_episode_is_shown_from_start_to_end_in_a_small_page():
    env = gym.make("CartPole-v1", max_episode_steps=3000, render_mode="rgb_array")
    found = explain_agent(lambda x: int(np.dot(x, [0.1, 0.3, 3, 1]) > 0), env, steps=3000)
    story = story_of(found, found.story)["data"]
    assert (story["steps"][0], story["steps"][-1], max(story["frames"])) == (0, 2999, 3000)
    assert len(found.html().encode()) < 3e6


def test_grid_observations_are_drawn_as_grids():
    space = spaces.MultiBinary((3, 4, 2))
    found = explain_agent(lambda x: [3.0 * x[1, 2, 0], 0.0, -1], lambda: Three(space), steps=3000)
    [grid] = story_of(found, found.story)["data"]["grids"]
    first = found.story.episode.values[0].reshape(12, 2)
    kinds = ["empty", "channel 0", "channel 1", "channel 0, channel 1"]
    assert [grid["kinds"][x] for x in grid["cells"][0]] == [kinds[int(a + 2 * b)] for a, b in first]
    assert grid["columns"] == 4 and "first index 1, second index 2: 1.5" in found.html()


class Three(Sampled):
    def __init__(self, space, actions=None):
        super().__init__(space)
        self.action_space = actions or spaces.Discrete(3)


@pytest.mark.parametrize("kind", [DQN, PPO, A2C])
def test_a_saved_model_is_explained_once_it_is_trusted(kind, command, home):
    kind("MlpPolicy", "CartPole-v1", seed=0).save("model.zip")
    words = "explain", "--agent=model.zip", "--env=CartPole-v1", "--out=out", "--steps=2000"
    status, printed = command(*words)
    assert status == 2 and "--trust-code" in printed and not (home / "out").exists()
    status, printed = command(*words, "--trust-code")
    assert status == 0 and f"CartPole-v1, {kind.__name__}" in printed
    assert {x.name for x in (home / "out").iterdir()} >= {"explanation.html", "effects.csv"}


@pytest.mark.parametrize(
    ("kind", "actions"),
    [(DQN, spaces.Discrete(3)), (PPO, spaces.MultiDiscrete([2, 3])), (A2C, spaces.MultiBinary(2))],
)
def test_a_models_choices_and_values_are_read_as_it_gives_them(kind, actions):
    env = Three(spaces.Dict(a=spaces.Box(-1, 1, (3,)), b=spaces.Discrete(4)), actions)
    model = kind("MultiInputPolicy", env, seed=0)
    observations = [env.observation_space.sample() for _ in range(30)]
    with Player(EnvSettings(id=env)) as player:
        subject = ModelSubject(model, player)
        scores, worth = subject.assess(observations)
    for observation, row, value in zip(observations, scores, worth, strict=True):
        assert subject.choose(observation) == row.argmax()
        chosen = player.task.actions.for_env(int(row.argmax()))
        assert np.array_equal(chosen, model.predict(observation, deterministic=True)[0])
        own = model.q_net if kind is DQN else model.policy.predict_values
        with torch.no_grad():
            assert value == pytest.approx(
                own(model.policy.obs_to_tensor(observation)[0]).max().item(), abs=1e-5
            )


@pytest.mark.parametrize(
    ("agent", "env", "cause"),
    [
        (lambda: 3, "CartPole-v1", "must be a Stable-Baselines3 model, or a function"),
        (lambda: lambda obs: 7, "CartPole-v1", "neither an action of Discrete.2. nor 2 action"),
        (lambda: lambda obs: [np.nan, 0], "CartPole-v1", "finite"),
        (lambda: PPO("MlpPolicy", "CartPole-v1"), "Acrobot-v1", "acts in Discrete.2."),
        (lambda: PPO("MlpPolicy", "MountainCar-v0"), "Acrobot-v1", "wrappers"),
    ],
)
def test_an_agent_that_does_not_fit_is_refused(agent, env, cause):
    with pytest.raises(InputError, match=cause):
        explain_agent(agent(), env)


def test_a_file_that_is_no_model_is_refused(command, home):
    (home / "model.zip").write_text("no")
    status, printed = command("explain", "--agent=model.zip", "--env=CartPole-v1", "--out=out")
    assert status == 2 and "not a Stable-Baselines3 model" in printed
