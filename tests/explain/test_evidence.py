"""Subgoals, fit quality, history and pooling, on examples worked by hand."""

from dataclasses import replace
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest
from explaining import categories, decomposed
from scipy import stats

from vrail_pl import Feature, InputError, Potential
from vrail_pl.explain.attribution import Attribution
from vrail_pl.explain.explanation import Explanation
from vrail_pl.explain.history import History
from vrail_pl.explain.pooling import pool, rank_correlation
from vrail_pl.explain.quality import Quality, learning_doubt, returns_r2
from vrail_pl.explain.refitting import cross_validate
from vrail_pl.explain.story import Story
from vrail_pl.explain.subgoals import Subgoal, find_subgoals
from vrail_pl.explain.trajectories import Trajectory, successful
from vrail_pl.report.findings import findings

FEATURES = categories(key=2, lamp=2, done=2)
POTENTIAL = Potential(FEATURES, 1.0, np.array([0, 2, 0, 5, 0, 9.0])).over(FEATURES)
ATTRIBUTION = Attribution(POTENTIAL, None, np.array(list(product([0, 1], repeat=3)), np.float32))


def episode(*states, rewards=None, terminated=True):
    steps = len(states) - 1
    rewards = np.zeros(steps) if rewards is None else np.array(rewards, float)
    last = SimpleNamespace(allowed=lambda q_values: q_values)
    return Trajectory(np.array(states, np.float32), np.zeros(steps, int), rewards, terminated, last)


def test_only_changes_that_last_and_precede_the_end_are_subgoals():
    flicker = episode((0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 0, 0), (0, 1, 1))
    assert find_subgoals(ATTRIBUTION, [flicker]) == [Subgoal("key → 1", pytest.approx(2, 1e-4), 1)]
    lit = episode((0, 0, 0), (1, 1, 0), (1, 1, 0), (1, 1, 1))
    found = find_subgoals(ATTRIBUTION, [flicker, lit])
    assert found == [Subgoal("lamp → 1", 5, 0.5), Subgoal("key → 1", 2, 1)]


def test_a_number_that_keeps_moving_is_no_subgoal_and_takes_no_credit():
    features = Feature(name="distance"), Feature(name="coins")
    walk = episode((2, 0), (1, 0), (0, 3), (0, 3), (0, 3))
    potential = Potential(features, 0.0, np.array([-9.0, 2.0])).over(features)
    found = find_subgoals(Attribution(potential, None, walk.values), [walk])
    assert found == [Subgoal("coins → 3", pytest.approx(6 + 9 * 1.5, 1e-4), 1)]


def test_a_mixture_that_never_occurs_neither_hides_a_subgoal_nor_goes_unmarked():
    # Φ is 0, 1 and 3 as key and door are gained, and -50 for the door without the key.
    features, weights = categories(key=2, door=2), np.zeros((4, 4))
    weights[1, 2], weights[1, 3], weights[0, 3] = 1, 3, -50
    walk = episode((0, 0), (1, 0), (1, 1), (1, 1), (1, 1))
    potential = Potential(features, 0.0, np.zeros(4), weights).over(features)
    attribution = Attribution(potential, None, np.repeat(walk.values[:3], 5, axis=0))
    gains = {x.name: x.gain for x in find_subgoals(attribution, [walk])}
    assert gains == pytest.approx({"door → 1": 2, "key → 1": 1}, abs=1e-3)
    effects = attribution.effects()
    assert effects.as_dict()["door=1"] < 0
    assert effects.is_extrapolated[effects.columns.index("door=1")]
    said = " ".join(findings(replace(seed([1, 0, 0]), effects=effects)))
    assert "Do not rely on the effect of door=1" in said
    assert "Among visited states it is +1.33" in said


def test_one_step_episodes_have_no_subgoals():
    assert find_subgoals(ATTRIBUTION, [episode((0, 0, 0), (1, 1, 1))]) == []


@pytest.mark.parametrize(
    ("returns", "worst", "expected"),
    [([0, 0, 0, 1], 0, [1]), ([0, 0], 0, []), ([1, 1], 1, [1, 1]), ([-9, -5, -3], -9, [-5, -3])],
)
def test_which_episodes_are_successful(returns, worst, expected):
    episodes = [episode((0, 0, 0), (0, 0, 0), rewards=[total]) for total in returns]
    assert [x.rewards[0] for x in successful(episodes, worst)] == expected


@pytest.mark.parametrize(("terminated", "last_step"), [(True, -3), (False, 0.5 * 12 - 3)])
def test_a_story_splits_each_shaping_reward(terminated, last_step):
    story = Story.of(
        ATTRIBUTION, episode((0, 0, 0), (1, 0, 0), (1, 0, 1), terminated=terminated), 0.5
    )
    assert story.names == ["(baseline)", "key", "lamp", "done"]
    assert story.shaping[0].tolist() == [-4.5, 1.5, 1.25, 2.25]
    assert story.shaping.sum(axis=1).tolist() == [0.5 * 3 - 1, last_step]


def test_real_returns_are_discounted_and_bootstrap_only_far_from_a_time_limit():
    agent = SimpleNamespace(gamma=0.5, q_values=lambda _: np.array([[8.0, 0.0]]))
    states = (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 0)  # Φ is 1, 3, 6 and 1.
    assert returns_r2(POTENTIAL, agent, [episode(*states, rewards=[-0.5, 0, 6])]) == 1
    cut = episode(*states, (0, 0, 0), rewards=[-0.5, 2, 0, 0], terminated=False)
    assert returns_r2(POTENTIAL, agent, [cut]) == 1
    assert returns_r2(POTENTIAL, agent, [episode(*states[:2], terminated=False)]) is None


def test_doubts_about_learning():
    noise = np.random.default_rng(0).normal(size=500)
    rising = noise + np.linspace(0, 2, 500)
    assert "has not learned" in learning_doubt(noise, None)
    assert learning_doubt(rising, None) is None
    assert "needs more than 5" in learning_doubt(rising, 5)
    assert learning_doubt(noise + 6, 5) is None
    assert "earns -200" in learning_doubt(rising, None, exact=(-200, 7.9))
    assert learning_doubt(noise, None, exact=(-13.5, -13)) is None


def test_doubts_about_fit():
    assert Quality(0.9, 0.8, 0.5, None).doubts() == []
    assert "poor (R² 0.20" in Quality(0.9, 0.2, None, None).doubts()[0]
    assert "poor (R² -3.00" in Quality(-3, 0.9, None, None).doubts()[0]
    assert "real returns" in Quality(0.9, 0.9, -1, None).doubts()[0]


def test_held_out_r2_sees_through_a_fit_to_noise():
    rng = np.random.default_rng(0)
    states = rng.integers(6, size=(60, 3))
    found = decomposed(categories(a=6, b=6, c=6), states, np.zeros(18), np.zeros((18, 18)))
    assert cross_validate(found, rng.normal(size=60), np.arange(60), 1e-3).r2 < 0


def test_intervals_have_about_their_stated_coverage():
    rng, covered = np.random.default_rng(0), []
    states = np.array(list(product(range(4), repeat=4)))
    truth = decomposed(categories(a=4, b=4, c=4, d=4), states, rng.normal(size=16))
    values = truth.potential.over(truth.potential.features)(states)
    for _ in range(15):
        targets = values + rng.normal(size=len(states))
        margins = cross_validate(truth, targets, rng.permutation(len(states)), 1e-6).margins
        means = [targets[column == k].mean() for column in states.T for k in range(4)]
        covered.append(np.abs(means - targets.mean() - truth.main) < margins)
    assert 0.88 < np.mean(covered) < 0.99


@pytest.mark.parametrize(("columns", "most"), [(19, 128), (50_000, 4)])
def test_history_is_bounded_and_keeps_both_ends(columns, most):
    history = History()
    for cycle in range(1, 1001):
        history.add(cycle, np.full(columns, cycle))
        assert len(history.cycles) <= most
    history = History.from_state_dict(history.state_dict())
    assert (history.cycles[0], history.cycles[-1]) == (1, 1000)
    assert len(history.cycles) > most / 2
    assert [effects[0] for effects in history.effects] == history.cycles


def seed(weights, has_learned=True):
    effects = decomposed(categories(a=3), [[0], [1], [2]] * 5, weights).effects()
    subgoals, quality = [Subgoal("a → 0", weights[0], 1)], Quality(0.9, 0.8, None, None)
    return Explanation("a run", 0, 3, effects, subgoals, quality, has_learned, [])


def test_pooling_averages_the_runs_that_learned_and_counts_the_rest():
    rows = [[3, -1, -2], [5, -3, -2], [1, 2, -3]]
    pooled, first = pool("x", [seed([-99, 99, 0], False), *map(seed, rows)])
    low, high = stats.ttest_1samp(rows, 0).confidence_interval()
    assert first == 1
    assert pooled.doubts == ["1 of 4 runs did not learn and are left out."]
    assert pooled.effects.values == pytest.approx((high + low) / 2)
    assert pooled.effects.margins == pytest.approx((high - low) / 2)
    assert pooled.subgoals == [Subgoal("a → 0", 3, 1)]
    assert (pooled.agreement.same_top_effect, pooled.agreement.same_top_subgoal) == (2, 3)


def test_pooling_says_first_that_no_run_learned():
    pooled, _ = pool("x", [seed([1, 0, -1], False)])
    assert "has not learned" in pooled.doubts[0]
    assert pooled.effects.margins is None


def test_runs_with_other_features_are_not_pooled():
    other = replace(
        seed([1, 0, 0]), effects=decomposed(categories(b=3), [[0]], [1, 0, 0]).effects()
    )
    with pytest.raises(InputError, match="other features"):
        pool("x", [seed([1, 0, 0]), other])


def test_rank_correlation_is_spearmans():
    rows = np.random.default_rng(0).integers(6, size=(5, 12))
    expected = np.mean([stats.spearmanr(a, b).statistic for a, b in combinations(rows, 2)])
    assert rank_correlation(rows) == pytest.approx(expected)
