from itertools import pairwise

import numpy as np
import pytest
import torch
from training import Corridor, play

from vrail_pl import Feature, InputError, Potential, PotentialEstimator, ReplayDataModule
from vrail_pl.study.paper.attention import SelfAttention
from vrail_pl.study.paper.bonuses import BONUSES, SCHEDULES, TanhBonusAgent
from vrail_pl.study.paper.optimality import TaxiOptima

TWO_SWITCHES = tuple(Feature.categorical(x, ["off", "on"]) for x in "ab")


def test_the_bonuses_squash_the_sum_or_each_term():
    linear = Potential(TWO_SWITCHES, 0.0, np.array([0, 2.0, 0, -0.5])).over(TWO_SWITCHES)
    both = np.array([[1, 1]])
    assert BONUSES["global"](linear)(both) == pytest.approx(np.tanh(1.5))
    assert BONUSES["elementwise"](linear)(both) == pytest.approx(np.tanh(2) - np.tanh(0.5))


@pytest.mark.parametrize("name", sorted(SCHEDULES.keys() - {"constant"}))
def test_a_schedule_fades_from_one_to_zero(name):
    shares = [SCHEDULES[name](t) for t in np.linspace(0, 1, 11)]
    assert (shares[0], shares[-1]) == pytest.approx((1, 0), abs=0.003)
    assert all(a > b for a, b in pairwise(shares))


def test_the_agent_stores_the_bonus_and_reports_raw_returns():
    data = ReplayDataModule(Corridor, capacity=1000)
    agent = TanhBonusAgent(data.task, alpha=2.0, schedule="linear", fading_episodes=4)
    w = np.array([0.1, 0.2, 0.3, 0.4, 0.5])
    agent.set_potential(Potential(data.task.features, 0.0, w).over(data.task.features))
    play(data, agent, 100)

    slots, ring = data.buffer.left_slots(), data.buffer.ring
    cells = ring.values[slots + 1, 0].astype(int)
    episodes = np.cumsum(cells == 4) - (cells == 4)
    bonus = 2 * np.maximum(0, 1 - episodes / 4) * np.tanh(w[cells])
    assert ring.frames["reward"][slots] == pytest.approx(np.where(cells == 4, 10, -1) + bonus)
    assert len(data.episodes) > 4
    assert all(x.total_reward == 11 - x.length for x in data.episodes)


def test_an_unknown_schedule_is_refused():
    with pytest.raises(InputError, match="'cosine' should be one of constant, linear"):
        TanhBonusAgent(ReplayDataModule(Corridor).task, schedule="cosine")


def test_a_tanh_bonus_changes_the_optimal_policy_and_a_potential_does_not():
    optima = TaxiOptima()
    assert optima.with_bonus("global", 0) == pytest.approx((7.93, 0))
    assert optima.with_potential(2) == pytest.approx((7.93, 0))
    for kind in BONUSES:
        true_return, changed_states = optima.with_bonus(kind, 2)
        assert true_return == pytest.approx(-200) and changed_states > 0


def test_attention_starts_at_zero_and_learns_an_interaction():
    values, exclusive_or = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        estimator = PotentialEstimator(TWO_SWITCHES, form=SelfAttention, epochs=200)
    assert not estimator(values).any()
    assert estimator.fit(values, exclusive_or)["r2"] > 0.99
