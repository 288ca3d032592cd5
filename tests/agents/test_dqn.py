import gymnasium as gym
import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from training import Corridor, Treadmill, corridor_values, modules, play, quiet_trainer, weights

from vrail_pl import DQNAgent, InputError, Potential
from vrail_pl._utils.errors import TrainingError
from vrail_pl.agents import schedules
from vrail_pl.agents.protocol import greedy_actions
from vrail_pl.config.agent import AgentSettings
from vrail_pl.config.settings import Config

QUICK = {"gamma": 0.9, "target_sync_steps": 20, "learning_rate_half_life_steps": 1000}


def random_potential(task, seed):
    rng, n = np.random.default_rng(seed), task.n_inputs
    potential = Potential(
        task.features, rng.normal() * 5, rng.normal(size=n), rng.normal(size=(n, n))
    )
    return potential.over(task.features)


@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_unshaped_values_are_the_true_ones_under_any_potential(seed):
    data, agent = modules(Corridor, n_step=1, **QUICK)
    if seed is not None:
        agent.set_potential(random_potential(data.task, seed))
    play(data, agent, 4000)
    q_values = agent.q_values(data.buffer.reader.read_all(range(4)))
    values = corridor_values(0.9)
    np.testing.assert_allclose(q_values, np.stack([-1 + 0.9 * values, values], axis=1), atol=0.05)


@pytest.mark.parametrize("n_step", [1, 2, 5])
@pytest.mark.parametrize("constant", [0.0, -30.0])
def test_a_time_limit_bootstraps(n_step, constant):
    data, agent = modules(Treadmill, n_step=n_step, **QUICK)
    agent.set_potential(Potential.flat(constant, 0.9).over(data.task.features))
    play(data, agent, 5000)
    q_values = agent.q_values(data.buffer.reader.read_all([0]))
    np.testing.assert_allclose(q_values, 1 / (1 - 0.9), atol=0.05)


@pytest.mark.parametrize("backend", ["compiled", "autograd"])
def test_guidance_puts_the_potential_in_place_of_a_share_of_the_next_value(backend):
    lasting = {
        "reward_scale": 1,
        "updates_per_step": 1,
        "guidance": 0.5,
        "guidance_half_life_steps": 10**9,
        "optimism": 3.0,
    }
    data, agent = modules(Treadmill, n_step=1, backend=backend, **QUICK, **lasting)
    agent.set_potential(Potential.flat(4.0, 0.9).over(data.task.features))
    play(data, agent, 700)
    # Q = 1 + 0.9 · (Q + 4) / 2
    q_values = agent.q_values(data.buffer.reader.read_all([0]))
    np.testing.assert_allclose(q_values, 2.8 / 0.55, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_guidance_by_any_potential_fades_to_the_true_values(seed):
    data, agent = modules(Corridor, n_step=1, guidance=1, guidance_half_life_steps=200, **QUICK)
    agent.set_potential(random_potential(data.task, seed))
    play(data, agent, 5000)
    q_values = agent.q_values(data.buffer.reader.read_all(range(4)))
    np.testing.assert_allclose(q_values[:, 1], corridor_values(0.9), atol=0.05)


def test_guidance_refuses_a_learned_potential():
    with pytest.raises(InputError, match="--potential FILE"):
        Config.checked({"agent": {"guidance": 0.1}})
    data, agent = modules(Corridor, guidance=0.1)
    with pytest.raises(InputError, match="needs a frozen potential"):
        agent.set_potential(random_potential(data.task, 0), data.buffer.reader.read_all(range(4)))


def test_the_papers_time_limit_terminates():
    data, agent = modules(Treadmill, data={"time_limits": "terminate"}, n_step=1, **QUICK)
    play(data, agent, 6000)
    # Two steps in three go on, so Q = 1 + 0.9 · 2/3 · Q.
    np.testing.assert_allclose(agent.q_values(data.buffer.reader.read_all([0])), 2.5, atol=0.15)


@pytest.mark.parametrize("scale", [2.0**-7, 2.0**7])
def test_the_scale_of_rewards_changes_nothing_but_the_units(scale):
    runs = [modules(lambda s=s: Corridor(scale=s), optimism=5.0, loss="huber") for s in (1, scale)]
    for data, agent in runs:
        play(data, agent, 600)
    (data, plain), (_, scaled) = runs
    states = data.buffer.reader.read_all(range(4))
    assert torch.equal(weights(plain), weights(scaled))
    np.testing.assert_allclose(scaled.q_values(states), scale * plain.q_values(states))


class Residual(nn.Module):
    """Its output does not come straight from a linear layer."""

    def __init__(self, task):
        super().__init__()
        self.skip = nn.Linear(task.n_inputs, task.n_actions)
        self.body = nn.Sequential(nn.Linear(task.n_inputs, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, x):
        return self.skip(x) + self.body(x)


@pytest.mark.parametrize("settings", [{}, {"dueling": True}, {"network": Residual}])
def test_a_refit_leaves_the_unshaped_values_as_they_were(settings):
    data, agent = modules(Corridor, reward_scale=2.0, **settings)
    play(data, agent, 100)
    states = data.buffer.reader.read_all(range(4))
    before, actions = agent.q_values(states), greedy_actions(agent, states)
    potential = random_potential(data.task, 0)
    agent.set_potential(potential, states)
    assert np.abs(potential(states.values)).max() > 1
    np.testing.assert_allclose(agent.q_values(states), before, atol=0.05)
    np.testing.assert_array_equal(greedy_actions(agent, states), actions)


def test_without_absorbing_a_refit_moves_the_values_by_the_potential():
    data, agent = modules(Corridor, absorb=False)
    play(data, agent, 100)
    states, potential = data.buffer.reader.read_all(range(4)), random_potential(data.task, 0)
    before = agent.q_values(states)
    agent.set_potential(potential, states)
    np.testing.assert_allclose(agent.q_values(states), before + potential(states.values)[:, None])


def test_a_loss_that_is_not_finite_stops_training():
    data, agent = modules("CartPole-v1", learning_rate=1e30)
    with pytest.raises(TrainingError, match="loss became"):
        play(data, agent, 500)


def test_the_papers_epsilon_schedule():
    settings = AgentSettings(
        epsilon_decay_per_episode=0.995, epsilon_half_life_steps=None, epsilon_end=0.01
    )
    epsilons = [schedules.epsilon(settings, episode, 10**6) for episode in (0, 100, 1000)]
    assert epsilons == pytest.approx([1, 0.60577, 0.01], abs=1e-5)


def test_the_agent_trains_alone_under_a_stock_trainer(tmp_path):
    data, agent = modules(Corridor, **QUICK)
    saver = ModelCheckpoint(tmp_path, monitor="return", mode="max")
    trainer = quiet_trainer(tmp_path, max_epochs=2, callbacks=[saver], enable_checkpointing=True)
    trainer.fit(agent, datamodule=data)
    assert greedy_actions(agent, data.buffer.reader.read_all(range(4))).tolist() == [1] * 4
    assert data.progress.cycles == 2
    assert (
        "values.online.0.weight"
        in torch.load(saver.best_model_path, weights_only=True)["state_dict"]
    )


def cliff_by_coordinates():
    cliff = gym.make("CliffWalking-v1", max_episode_steps=200)
    space = gym.spaces.Box(0, 11, (2,), np.int64)
    return gym.wrappers.TransformObservation(cliff, lambda x: np.array(divmod(x, 12)), space)


def test_default_values_are_the_optimal_ones_however_the_agent_explores():
    data, agent = modules(cliff_by_coordinates)
    play(data, agent, 12_000)
    q_values = agent.q_values(data.buffer.reader.read_all([[2, 5]]))[0]
    # Seven steps remain by the edge. Going up first adds two, and going down falls off.
    right, up, start = (-(1 - 0.99**steps) / 0.01 for steps in (7, 9, 13))
    np.testing.assert_allclose(q_values[:3], [up, right, -100 + 0.99 * start], rtol=0.2)


class Jackpot(Corridor):
    """The goal pays 100,000 times what a step costs, and is first reached after the warm-up."""

    def step(self, action):
        observation, _, arrived, *rest = super().step(action)
        return observation, 1000.0 if arrived else -0.01, arrived, *rest


def test_the_scale_of_values_follows_a_late_large_reward():
    data, agent = modules(lambda: Jackpot(length=12), warmup_steps=10, gamma=0.9)
    play(data, agent, 3000)
    q_values = agent.q_values(data.buffer.reader.read_all(range(11)))
    np.testing.assert_allclose(q_values[:, 1], 1000 * 0.9 ** np.arange(10, -1, -1), rtol=0.03)


class Waking(gym.Env):
    """Naming the sign of a number pays. It is tiny at first, and thousands later."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (2,)), gym.spaces.Discrete(2)
    episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        self.shown = self.np_random.normal(size=2) * [1, 1e-3 if self.episodes < 100 else 1e3]
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == (self.shown[0] > 0)), True, False, {}


def test_a_feature_that_wakes_after_the_warm_up_does_not_drown_the_others():
    data, agent = modules(Waking)
    play(data, agent, 1000)
    np.testing.assert_allclose(agent.scaling.scale, [1, 1e3], rtol=0.25)
    states = data.buffer.reader.read_all([[-0.5, 900], [0.5, 900], [-0.5, -900], [0.5, -900]])
    assert greedy_actions(agent, states).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("env", ["MountainCar-v0", "Taxi-v4"])
def test_pauses_and_reloading_change_nothing(env):
    data, whole = modules(env)
    play(data, whole, 900)
    data, agent = modules(env)
    for steps in 1, 48, 1, 14, 137, 311, 388:
        play(data, agent, steps)
        reloaded = DQNAgent(**agent.hparams)
        reloaded.load_state_dict(agent.state_dict())
        for new, old in zip(reloaded.q_functions, agent.q_functions, strict=True):
            new.optimizer.load_state_dict(old.optimizer.state_dict())
        agent = reloaded
    torch.testing.assert_close(agent.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_trained_agent_keeps_its_policy_and_counters_on_a_new_replay():
    data, agent = modules("CartPole-v1")
    play(data, agent, 1500)
    states, before = data.sample_states(), weights(agent.values)
    actions = greedy_actions(agent, states)
    play(modules("CartPole-v1", seed=1)[0], agent, 30)
    assert agent.counters.steps == 1530
    assert torch.equal(weights(agent.values), before)
    assert np.mean(greedy_actions(agent, states) != actions) < 0.05


def test_a_new_agent_on_a_filled_replay_scales_its_inputs():
    data, first = modules("MountainCar-v0")
    play(data, first, 400)
    second = DQNAgent(data.task, seed=1, warmup_steps=50)
    play(data, second, 400)
    assert (second.scaling.scale < [0.5, 0.05]).all()
