import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from training import Corridor, modules, play, weights

from vrail_pl import InputError
from vrail_pl.agents.backends.autograd import AutogradBackend
from vrail_pl.agents.backends.compiled.backend import CompiledBackend
from vrail_pl.agents.protocol import greedy_actions, greedy_policy

# Random actions, so that a tie broken differently cannot send the two down different paths.
RANDOM = {"epsilon_start": 1.0, "epsilon_end": 1.0}
MASKED_TAXI = "Taxi-v4"
MIXED = "vrail/WallTaxi-v0"
PLAIN = {
    "layer_norm": False,
    "cut_returns": False,
    "advantage_learning": 0,
    "adaptive": False,
    "updates_per_step": 1,
    "curiosity": 0,
}


class Board(gym.Env):
    """Enough categories to have a background, with numbers between them."""

    CELLS = gym.spaces.MultiDiscrete([2, 3, 5] * 7)
    observation_space = gym.spaces.Tuple([CELLS, gym.spaces.Box(0, 1, (2,)), CELLS])
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        rng = self.np_random
        first, last = rng.integers(self.CELLS.nvec, size=(2, 21)) * (rng.random((2, 21)) < 0.4)
        reward = float(first[1] == action)
        return (first, rng.random(2, np.float32), last), reward, rng.random() < 0.1, False, {}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (MASKED_TAXI, {**PLAIN, "n_step": 1, "target_sync_episodes": 1}),
        (MASKED_TAXI, {**PLAIN, "double": True, "hidden": (37, 70), "batch_size": 33}),
        (MIXED, {**PLAIN, "loss": "huber", "max_grad_norm": 0.05, "optimism": 3.0}),
        ("CartPole-v1", {**PLAIN, "target_tau": 0.05, "hidden": (5, 17, 3), "batch_size": 7}),
        ("CartPole-v1", {**PLAIN, "updates_per_step": 0.5, "target_sync_steps": 40}),
        # A return that is cut at a gap could be cut differently after rounding.
        ("CartPole-v1", {"cut_returns": False, "hidden": (37, 20), "updates_per_step": 1}),
        (Board, {"n_step": 1, "hidden": (80, 20), "updates_per_step": 1, "batch_size": 21}),
        (MIXED, {"n_step": 1, "hidden": (128,), "dueling": False, "updates_per_step": 1}),
    ],
)
def test_the_back_ends_agree_over_hundreds_of_updates(env, settings):
    trained = []
    for backend in "compiled", "autograd":
        # The replay is small enough to wrap round, which must empty the cache of target values.
        data, agent = modules(env, data={"capacity": 128}, backend=backend, **RANDOM, **settings)
        start = weights(agent.values.online)
        play(data, agent, 350 if "layer_norm" in settings else 150)
        trained.append(agent)
    compiled, autograd = trained
    assert (weights(compiled.values.online) - start).abs().max() > 0.01
    torch.testing.assert_close(weights(compiled), weights(autograd), atol=2e-4, rtol=1e-4)
    states = [agent.values.optimizer.state_dict()["state"] for agent in trained]
    torch.testing.assert_close(*states, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("seed", range(8))
def test_the_compiled_policy_is_the_networks_for_any_shape(seed):
    rng = np.random.default_rng(seed)
    hidden = tuple(rng.integers(1, 150, rng.integers(1, 4)).tolist())
    data, agent = modules(MIXED, seed=seed, hidden=hidden, dueling=bool(seed % 2))
    play(data, agent, 80)
    reader = data.buffer.reader
    policy = greedy_policy(agent, reader)
    for state in rng.integers(0, 500, 30):
        reader.read(data.env.unwrapped.observation_of(state))
        reader.read_mask(data.env.unwrapped.action_mask(state))
        assert policy() == greedy_actions(agent, reader.current())[0]


def relu_mlp(task):
    return nn.Sequential(nn.Linear(task.n_inputs, 8), nn.ReLU(), nn.Linear(8, task.n_actions))


def tanh_mlp(task):
    return nn.Sequential(nn.Linear(task.n_inputs, 8), nn.Tanh(), nn.Linear(8, task.n_actions))


@pytest.mark.parametrize(
    ("settings", "backend"),
    [
        ({}, CompiledBackend),
        ({"network": relu_mlp}, CompiledBackend),
        ({"network": tanh_mlp}, AutogradBackend),
        ({"optimizer": torch.optim.AdamW}, CompiledBackend),
        ({"optimizer": torch.optim.RMSprop}, AutogradBackend),
        ({"optimizer": lambda p, lr: torch.optim.Adam(p, lr, weight_decay=0.1)}, AutogradBackend),
    ],
)
def test_only_what_the_kernels_compute_exactly_is_compiled(settings, backend):
    data, agent = modules(Corridor, **settings)
    play(data, agent, 60)
    assert type(agent.values._backend) is backend


def test_forcing_the_compiled_back_end_on_another_network_is_refused():
    with pytest.raises(InputError, match="compiled needs"):
        modules(Corridor, network=tanh_mlp, backend="compiled")


def test_a_copy_trains_its_own_weights():
    data, agent = modules(Corridor)
    play(data, agent, 100)
    clone, before = copy.deepcopy(agent), weights(agent)
    play(data, clone, 100)
    assert torch.equal(weights(agent), before)
    assert not torch.equal(weights(clone), before)


def test_weights_changed_between_rollouts_are_taken_up():
    data, agent = modules(Corridor, learning_rate=1e-9, dueling=False, reward_scale=1)
    play(data, agent, 100)
    nn.init.constant_(agent.values.online[-1].bias, 7.0)
    play(data, agent, 10)
    torch.testing.assert_close(agent.values.online[-1].bias.detach(), torch.full([2], 7.0))


class Lights(gym.Env):
    """One step, which pays for naming the half of the image that is lit."""

    observation_space = gym.spaces.Box(0, 255, (10, 12, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.picture(self.side), {}

    def step(self, action):
        return self.picture(self.side), float(action == self.side), True, False, {}

    @staticmethod
    def picture(side):
        image = np.zeros((10, 12, 3), np.uint8)
        image[:, 6 * side : 6 * side + 6] = 255
        return image


def test_a_cnn_learns_from_images():
    data, agent = modules(Lights, data={"capacity": 1000}, batch_size=16, updates_per_step=2)
    play(data, agent, 250)
    states = data.buffer.reader.read_all(map(Lights.picture, (0, 1)))
    np.testing.assert_allclose(agent.q_values(states), np.eye(2), atol=0.1)
