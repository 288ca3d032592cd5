import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from toy_envs import Matching, Sampled

from vrail_pl import Feature, InputError, Potential, ShapedReward
from vrail_pl.features.describing import describe

# Worth 1, 2, 3 and 4 along a lake of four cells in a row.
LAKE = Potential((Feature.categorical("col", range(4)),), 0, np.arange(1.0, 5), gamma=0.5)
RIGHT = 2


def lake(**arguments):
    return gym.make("FrozenLake-v1", desc=["SFFG"], is_slippery=False, **arguments)


def walk(env, steps):
    env.reset(seed=0)
    return [env.step(RIGHT)[1] for _ in range(steps)]


def test_the_potential_is_zero_at_termination_but_not_at_a_time_limit():
    assert walk(ShapedReward(lake(), LAKE), 3) == [0.5 * 2 - 1, 0.5 * 3 - 2, 1 - 3]
    assert walk(ShapedReward(lake(max_episode_steps=1), LAKE, gamma=1), 1) == [2 - 1]
    assert walk(ShapedReward(lake(max_episode_steps=3), LAKE), 3)[-1] == 1 - 3


def test_the_original_reward_is_kept_in_a_copy_of_the_info():
    class Sharing(Matching):
        info = {"mine": 1}  # noqa: RUF012

        def step(self, action):
            return *super().step(action)[:4], self.info

    env = ShapedReward(Sharing(), Potential.flat(7.0, 0.99))
    _, reward, _, _, info = env.step(env.reset(seed=0)[0] + 13)
    assert (reward, info) == (1 - 7, {"mine": 1, "unshaped_reward": 1})
    assert Sharing.info == {"mine": 1}


def test_it_can_be_copied_and_made_again_from_its_spec(tmp_path):
    LAKE.save(tmp_path / "potential.json")
    env = ShapedReward(lake(), tmp_path / "potential.json")
    assert walk(copy.deepcopy(env), 3) == walk(gym.make(env.spec), 3) == walk(env, 3)


def test_actions_may_be_continuous():
    potential = Potential((Feature(name="position"),), 0, np.ones(1), gamma=1)
    env = ShapedReward(gym.make("MountainCarContinuous-v0"), potential)
    before, _ = env.reset(seed=0)
    after, reward, *_ = env.step(np.zeros(1, np.float32))
    assert reward == pytest.approx(after[0] - before[0])


def test_a_feature_function_is_needed_and_does_not_seed_the_environment():
    def double(observation):
        return {"double": 2 * observation[0]}

    task = describe(gym.make("CartPole-v1"), function=double, observation=np.zeros(4))
    potential = Potential(task.potential_features, 0, np.ones(1))
    with pytest.raises(InputError, match="feature function"):
        ShapedReward(gym.make("CartPole-v1"), potential)
    first, second = (
        ShapedReward(gym.make("CartPole-v1"), potential, function=double) for _ in "ab"
    )
    assert not np.array_equal(first.reset()[0], second.reset()[0])


def test_the_wrong_environment_or_discount_is_refused():
    with pytest.raises(InputError, match=r"col \(missing\)"):
        ShapedReward(Sampled(), LAKE)
    with pytest.raises(InputError, match="gamma"):
        ShapedReward(lake(), LAKE, gamma=99)


def test_it_imports_neither_torch_nor_lightning(tmp_path):
    LAKE.save(tmp_path / "potential.json")
    script = (
        "import sys, gymnasium, vrail_pl\n"
        "env = vrail_pl.ShapedReward(gymnasium.make('FrozenLake-v1'), 'potential.json')\n"
        "env.reset(); env.step(0)\n"
        "sys.exit(' '.join({'torch', 'pytorch_lightning', 'wandb'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_stable_baselines_learns_the_shaped_values():
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_checker import check_env

    env = ShapedReward(lake(max_episode_steps=10), LAKE)
    check_env(env)
    model = DQN(
        "MlpPolicy",
        env,
        gamma=env.gamma,
        learning_rate=0.02,
        learning_starts=200,
        train_freq=1,
        target_update_interval=25,
        exploration_final_eps=1,
        policy_kwargs={"net_arch": []},
        seed=0,
        device="cpu",
    ).learn(900)
    with torch.no_grad():
        shaped = model.q_net(torch.arange(3)).numpy()
    assert shaped.argmax(axis=1).tolist() == [RIGHT] * 3
    np.testing.assert_allclose(shaped[:, RIGHT] + [1, 2, 3], [0.25, 0.5, 1], atol=0.05)


def rewards_and_observations(env, action=0, steps=3):
    first, _ = env.reset(seed=0)
    taken = [env.step(action) for _ in range(steps)]
    return [step[1] for step in taken], [first, *(step[0] for step in taken)]


def test_a_potential_may_look_at_past_observations():
    past = describe(lake(), history=2).features[-1]
    assert past.name == "col[t-1]"
    env = ShapedReward(lake(), Potential((past,), 0, np.arange(1.0, 5), gamma=1))
    assert walk(env, 3) == walk(env, 3) == [1 - 1, 2 - 1, 1 - 2]


def test_a_potential_is_read_beneath_a_normaliser():
    potential = Potential((Feature(name="position"),), 0, np.ones(1))
    plain = ShapedReward(gym.make("MountainCar-v0"), potential)
    env = ShapedReward(gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0")), potential)
    assert walk(env, 3) == walk(copy.deepcopy(env), 3) == walk(plain, 3)
    assert walk(gym.make(env.spec), 3) == walk(plain, 3)
    assert env.reset(seed=0)[0][0] != plain.reset(seed=0)[0][0]


def test_a_potential_keeps_the_differences_of_timestamps():
    env = Sampled(gym.spaces.Box(1_700_000_000, 1_700_000_060, (1,), np.int64))
    features = describe(env, observation=env.reset(seed=1)[0]).features
    shaped = ShapedReward(env, Potential(features, 0, np.ones(1), gamma=1))
    rewards, times = rewards_and_observations(shaped)
    assert rewards == (1 + np.diff(np.ravel(times))).tolist()


def test_a_potential_over_a_grid_is_read_as_codes():
    pytest.importorskip("minigrid")
    env = gym.make("MiniGrid-Empty-5x5-v0")
    features = describe(env, observation=env.reset()[0], potential=["image[3,5].object"])
    (ahead,) = features.potential_features
    walled = Potential((ahead,), 0, (np.array(ahead.labels) == "wall") * 1.0, gamma=1)
    assert rewards_and_observations(ShapedReward(env, walled), action=2)[0] == [0, 1, 0]
