"""Using a trained run: in batches, and from Stable-Baselines3."""

import gymnasium as gym
import numpy as np
import pytest
from running import TESTS, quick_fit
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from vrail_pl import InputError, load_run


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
