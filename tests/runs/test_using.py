"""Using a trained run: in batches, from Stable-Baselines3, and as the start of another."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from running import QUICK, QUICK_FLAGS, TESTS, outcome, quick_fit
from scripted import QUIET, scripted_fit
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from vrail_pl import InputError, fit, load_run
from vrail_pl.callbacks.base import LoopCallback


class Parts(gym.Env):
    """A nested observation and a dict of actions."""

    observation_space = gym.spaces.Dict(
        place=gym.spaces.Box(0, 1, (2, 2)), held=gym.spaces.Tuple([gym.spaces.Discrete(3)] * 2)
    )
    action_space = gym.spaces.Dict(a=gym.spaces.Discrete(2), b=gym.spaces.MultiDiscrete([2, 2]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        place = self.np_random.random((2, 2), np.float32)
        self.seen = {"place": place, "held": tuple(self.np_random.integers(3, size=2))}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action["a"] == (self.seen["place"][0, 0] > 0.5)), True, False, {}


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1", Parts])
def test_batches_equal_their_rows(env, tmp_path):
    run = quick_fit(tmp_path, env)
    vector = gym.vector.SyncVectorEnv([run.make_env] * 2)
    batch = vector.reset(seed=0)[0]
    rows = list(gym.vector.utils.iterate(vector.observation_space, batch))
    actions = [run.act(row) for row in rows]
    for given in batch, rows:
        each = gym.vector.utils.iterate(vector.action_space, run.act_batch(given))
        np.testing.assert_equal(list(each), actions)
        np.testing.assert_allclose(
            run.q_values_batch(given), [*map(run.q_values, rows)], 1e-4, 1e-5
        )
    np.testing.assert_equal(run.predict(batch), (run.act_batch(batch), None))
    np.testing.assert_equal(run.predict(rows[0]), (actions[0], None))
    assert run.q_values_batch([]).shape == (0, run.task.n_actions)


def test_batches_take_masks(tmp_path):
    run = quick_fit(tmp_path, "Taxi-v4")
    masks = np.eye(6, dtype=np.int8)[[4, 2]]
    assert run.act_batch([7, 7], masks).tolist() == [4, 2]
    assert run.predict(np.array([7, 7]), action_masks=masks)[0].tolist() == [4, 2]
    with pytest.raises(InputError, match="2 masks for 1 observations"):
        run.act_batch([7], masks)


class Seeded(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=self.number)


@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")
@pytest.mark.parametrize("history", [1, 3])
def test_stable_baselines3_evaluates_a_run(history, tmp_path):
    run = quick_fit(tmp_path, features={"history": history}, steps=600)
    envs, expected = [Seeded(run.make_env()) for _ in range(2)], []
    for env in envs:
        env.number, total, is_over = len(expected), 0, False
        observation, _ = env.reset()
        run.reset()
        while not is_over:
            observation, reward, *ends, _ = env.step(run.act(observation))
            total, is_over = total + reward, any(ends)
        expected += [total] * 2
    vector = DummyVecEnv([lambda env=env: env for env in envs])
    returns, _ = evaluate_policy(run, vector, n_eval_episodes=4, return_episode_rewards=True)
    assert sorted(returns) == sorted(expected)


def test_a_run_of_version_1_predicts_too():
    for name, observation in ("cartpole", np.zeros(4)), ("taxi", np.array(123)):
        run = load_run(TESTS / "fixtures/version_1" / name)
        action = run.act(observation, mask := np.ones(run.task.n_actions, bool))
        assert run.predict(observation, action_masks=mask)[0] == action
        assert run.predict(observation[None], action_masks=[mask])[0].tolist() == [action]


@pytest.mark.parametrize("best", [None, False])
def test_opening_and_evaluating_never_read_the_replay(best, tmp_path):
    run = quick_fit(tmp_path, steps=1500, potential={"form": "none"})
    stored, path = run.replay.state_dict()["values"].tobytes(), tmp_path / "last.ckpt"
    path.write_bytes(path.read_bytes().replace(stored, bytes(len(stored))))
    loaded = load_run(tmp_path, best=best)
    with loaded.evaluator() as evaluator:
        assert evaluator.play(2).mean > 5
    assert len(loaded.episodes) == run.summary["episodes"]
    with pytest.raises(InputError, match="is damaged"):
        len(loaded.replay)


class AtTheStart(LoopCallback):
    def __init__(self, states):
        self.states = states

    def on_train_start(self, *_):
        self.q_values = self.loop.agent.q_values(self.states)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return quick_fit(tmp_path_factory.mktemp("source"), steps=600, agent={"hidden": [24, 24]})


@pytest.mark.parametrize(
    "change",
    [
        {"agent": {"learning_rate": 1e-4}},
        {"env": {"kwargs": {"sutton_barto_reward": True}}},
        {"env": "CartPole-v0"},
        {"potential": {"form": "none"}},
        {"potential": {"form": "linear"}},
    ],
)
def test_init_starts_with_the_sources_values_and_settings(change, source, tmp_path):
    states = source.replay.states(source.replay.left_slots())
    start, expected = AtTheStart(states), source.agent.q_values(states)
    run = fit(QUICK, init=source.folder, steps=50, out=tmp_path, callbacks=[start], **change)
    assert (run.config.agent.hidden, run.summary["env_steps"]) == ((24, 24), 50)
    assert (start.q_values.argmax(1) == expected.argmax(1)).mean() > 0.99
    assert np.abs(start.q_values - expected).mean() < 0.05 * np.abs(expected).mean()


def test_init_never_hands_over_worse_than_it_began_with(tmp_path):
    scripted_fit(tmp_path / "source", 50, good=(50, 50))
    run = fit(QUIET, init=tmp_path / "source", steps=700, out=tmp_path / "run", trust_code=True)
    assert (run.moment["env_steps"], run.summary["greedy_return"]["mean"]) == (0, 10)
    assert run.potential(0) == pytest.approx(0.5)


def test_a_run_that_began_with_init_resumes_without_its_source(source, command, home):
    shutil.copytree(source.folder, "source")
    for out, steps in ("whole", 200), ("parts", 90):
        words = "--init=source", f"--out={out}", f"--steps={steps}", *QUICK_FLAGS
        assert command("fit", *words)[0] == 0
    shutil.rmtree("source")
    assert command("fit", "--resume", "--out=parts", "--steps=200")[0] == 0
    assert outcome(home / "parts") == outcome(home / "whole")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent": {"hidden": [8]}}, r"settings that changed \(agent.hidden\)"),
        ({"env": "Acrobot-v1"}, "other features or actions"),
        ({"init": "nowhere"}, "no run to start from"),
    ],
)
def test_init_refuses_what_the_agent_cannot_fit(change, message, source, home):
    with pytest.raises(InputError, match=message):
        fit(QUICK, steps=50, out="run", **{"init": source.folder} | change)
    assert not list(home.glob("run/*"))
