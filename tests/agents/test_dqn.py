import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from training import Corridor, Treadmill, corridor_values, modules, play, quiet_trainer, weights

from vrail_pl import InputError, Potential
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
    lasting = {"guidance": 0.5, "guidance_half_life_steps": 10**9, "optimism": 3.0}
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


def test_novelty_tries_every_action_before_repeating_one():
    greedy = {"epsilon_start": 0.0, "epsilon_end": 0.0, "warmup_steps": 1}
    data, agent = modules({"id": "Taxi-v4", "masks": False}, novelty=1e6, **greedy)
    play(data, agent, 300)
    visits = data.buffer.ring.visits
    assert visits.sum() == 300
    assert np.ptp(visits, axis=1).max() == 1


def test_novelty_is_refused_where_visits_cannot_be_counted():
    data, agent = modules("CartPole-v1", novelty=1.0)
    with pytest.raises(InputError, match="novelty"):
        play(data, agent, 1)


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
    assert "online.0.weight" in torch.load(saver.best_model_path, weights_only=True)["state_dict"]


def test_persistent_exploration_repeats_the_last_action():
    data, agent = modules("MountainCar-v0", persistence=0.9, warmup_steps=4000)
    play(data, agent, 4000)
    actions = data.buffer.ring.frames["action"][data.buffer.left_slots()]
    # One fresh draw in three is the same action again.
    assert np.mean(np.diff(actions) == 0) == pytest.approx(0.9 + 0.1 / 3, abs=0.015)
