import numpy as np
import pytest
import torch
from training import Corridor

from vrail_pl import Potential, ReplayDataModule
from vrail_pl._utils.jit import handle
from vrail_pl.agents import td_kernels
from vrail_pl.config.agent import AgentSettings

PHI = np.array([1.0, 2.0, 4.0, 8.0])


def batch_from_one_episode(**settings):
    """Three steps right, with rewards −1, −1 and 10, under γ = 1/2 and the potential PHI."""
    data = ReplayDataModule(lambda: Corridor(length=4))
    features = data.task.features
    data.buffer.set_potential(Potential(features, 0.0, PHI).over(features))
    data.collector.begin_episode()
    while data.collector.running:
        data.collector.step(1)
    settings = AgentSettings.checked({"gamma": 0.5, "optimism": 0.0, **settings})
    learning = td_kernels.new_learning(settings, data.buffer, np.zeros(1, np.uint64))
    learning.inverse_unit[0] = 1
    arguments = data.buffer.handle, handle(learning)
    td_kernels.draw_batch(*arguments)
    return learning, arguments


@pytest.mark.parametrize(
    ("settings", "rewards", "discounts"),
    [
        ({"n_step": 1}, [-1 + 1 - 1, -1 + 2 - 2, 10 - 4], [0.5, 0.5, 0]),
        ({"n_step": 2}, [-1.5 + 1 - 1, 4 - 2, 10 - 4], [0.25, 0, 0]),
        ({"n_step": 9}, [1 - 1, 4 - 2, 10 - 4], [0, 0, 0]),
        ({"n_step": 1, "terminal_potential": "kept"}, [-1, -1, 10 + 4 - 4], [0.5, 0.5, 0]),
        ({"n_step": 1, "optimism": 2.0}, [-1 - 1, -1 - 1, 6 - 2], [0.5, 0.5, 0]),
    ],
)
def test_sampled_rewards_are_shaped_as_worked_by_hand(settings, rewards, discounts):
    learning, _ = batch_from_one_episode(**settings)
    assert set(learning.slots) == {0, 1, 2}
    np.testing.assert_allclose(learning.rewards, np.take(rewards, learning.slots))
    np.testing.assert_allclose(learning.discounts, np.take(discounts, learning.slots))


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("loss", ["mse", "huber"])
def test_the_loss_and_its_gradient_are_torchs(loss, double):
    learning, arguments = batch_from_one_episode(loss=loss, double=double, n_step=1)
    rng = np.random.default_rng(0)
    for array in learning.q_taken, learning.next_q_target, learning.next_q_online:
        array[:] = rng.normal(size=array.shape)
    td_kernels.backpropagate_loss(*arguments)

    chosen = (learning.next_q_online if double else learning.next_q_target).argmax(axis=1)
    next_values = learning.next_q_target[np.arange(len(chosen)), chosen]
    targets = torch.tensor(learning.rewards + learning.discounts * next_values)
    q_taken = torch.tensor(learning.q_taken, dtype=torch.float64, requires_grad=True)
    expected = getattr(torch.nn.functional, f"{loss}_loss")(q_taken, targets)
    expected.backward()
    assert learning.loss_sum[0] == pytest.approx(expected.item())
    np.testing.assert_allclose(learning.q_gradient, q_taken.grad, rtol=1e-5)


def test_exploration_takes_epsilon_of_the_steps_and_every_action_alike():
    _, arguments = batch_from_one_episode()
    actions = np.array([td_kernels.explore(*arguments, 0.3) for _ in range(20_000)])
    np.testing.assert_allclose(
        np.bincount(actions + 1) / len(actions), [0.7, 0.15, 0.15], atol=0.01
    )
