import gymnasium as gym
import numpy as np
import pytest
from running import outcome, quick_fit
from torch import nn
from training import modules, play

from vrail_pl.agents.backends import bfloat16
from vrail_pl.agents.backends.autograd import AutogradBackend


def pictures(with_numbers=False):
    """Sides that are no multiple of the stride."""
    rng, screen = np.random.default_rng(0), gym.spaces.Box(0, 255, (38, 41, 3), np.uint8)
    frames, env = rng.integers(0, 256, (7, *screen.shape), np.uint8), gym.make("CartPole-v1")

    def seen(state):
        frame = frames[int(abs(state[2]) * 1000) % 7]
        return {"screen": frame, "state": state} if with_numbers else frame

    both = gym.spaces.Dict(screen=screen, state=env.observation_space)
    return gym.wrappers.TransformObservation(env, seen, both if with_numbers else screen)


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(bfloat16, "HAS_BFLOAT16", True)


@pytest.mark.parametrize("with_numbers", [False, True])
def test_values_and_gradients_are_close_to_float32s(with_numbers):
    data, agent = modules(lambda: pictures(with_numbers), curiosity=0)
    play(data, agent, 20)
    network, low = agent.values.online, agent.values.backend(data.buffer, agent.rng)
    assert type(low) is bfloat16.Bfloat16Backend
    nn.init.normal_(network.head[-2].weight)
    states, results = data.buffer.states(np.arange(16)), []
    for backend in low, AutogradBackend(low.parts):
        network.zero_grad()
        outputs = backend._batch_outputs(network, backend._batch_arguments(states))
        outputs[:, 0].sum().backward()
        results.append([outputs.detach(), *(x.grad.clone() for x in network.parameters())])
    errors = [(ours - exact).norm() / exact.norm() for ours, exact in zip(*results, strict=True)]
    assert errors[0] < 0.01 and max(errors) < 0.2, errors


def test_the_autograd_back_end_stays_in_float32():
    data, agent = modules(pictures, backend="autograd")
    assert type(agent.values.backend(data.buffer, agent.rng)) is AutogradBackend


def test_a_resumed_run_is_exact(tmp_path):
    quick_fit(tmp_path / "parts", pictures, steps=41)
    for name in "parts", "whole":
        run = quick_fit(tmp_path / name, pictures, steps=55, resume=True)
    assert run.summary["updates"] == 25
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
