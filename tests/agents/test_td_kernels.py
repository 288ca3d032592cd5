import numpy as np
import pytest
import torch
from training import Corridor

from vrail_pl import DQNAgent, Potential, ReplayDataModule
from vrail_pl._utils.jit import handle
from vrail_pl.agents import td_kernels

PHI = np.array([1.0, 2.0, 4.0, 8.0])


def batch_from_one_episode(gaps=np.inf, **settings):
    """Three steps right, with rewards −1, −1 and 10, under γ = 1/2 and the potential PHI."""
    data = ReplayDataModule(lambda: Corridor(length=4))
    features = data.task.features
    data.buffer.set_potential(Potential(features, 0.0, PHI).over(features))
    data.collector.begin_episode()
    while data.collector.running:
        data.collector.step(1)
    plain = {"gamma": 0.5, "reward_scale": 1, "advantage_learning": 0, "cut_returns": False}
    agent = DQNAgent(data.task, **plain | settings)
    learning = agent.values.backend(data.buffer, agent.rng).parts.learning
    learning.most_gap[0] = 0.1
    data.buffer.ring.frames["gap"][:3] = gaps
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
    for array in learning.q_online, learning.next_q_target, learning.next_q_online:
        array[:] = rng.normal(size=array.shape)
    td_kernels.backpropagate_loss(*arguments)

    chosen = (learning.next_q_online if double else learning.next_q_target).argmax(axis=1)
    next_values = learning.next_q_target[np.arange(len(chosen)), chosen]
    targets = torch.tensor(learning.rewards + learning.discounts * next_values)
    taken = learning.q_online[np.arange(len(chosen)), learning.actions]
    q_taken = torch.tensor(taken, dtype=torch.float64, requires_grad=True)
    expected = getattr(torch.nn.functional, f"{loss}_loss")(q_taken, targets)
    expected.backward()
    assert learning.loss_sum[0] == pytest.approx(expected.item())
    np.testing.assert_allclose(learning.q_gradient, q_taken.grad, rtol=1e-5)


@pytest.mark.parametrize(
    ("gaps", "first_reward", "first_discount"),
    [
        ([9, 0, 0], 1 - 1, 0),  # The first action's own gap does not matter.
        ([0, 0, 9], -1.5 + 1 - 1, 0.25),
        ([0, 9, 0], -1 + 1 - 1, 0.5),
        ([0, 0.0625, 0.0625], 1 - 1, 0),
    ],
)
def test_a_cut_return_stops_before_a_poor_action_and_passes_a_close_one(
    gaps, first_reward, first_discount
):
    learning, _ = batch_from_one_episode(gaps, cut_returns=True)
    row = list(learning.slots).index(0)
    assert (learning.rewards[row], learning.discounts[row]) == (first_reward, first_discount)


def test_normalising_gives_the_targets_own_mean_and_deviation_and_keeps_the_values():
    learning, arguments = batch_from_one_episode(n_step=9, optimism=2.0)
    td_kernels.backpropagate_loss(*arguments)
    targets = np.take([1 - 1, 4 - 2, 10 - 4], learning.slots)
    factor, shift = td_kernels.normalise(arguments[1])
    unit, offset = learning.scale[[td_kernels.UNIT, td_kernels.OFFSET]]
    assert (unit * offset, unit) == pytest.approx((targets.mean(), targets.std()))
    assert unit * (factor * 5 + shift + offset) == pytest.approx(5 + 2)
