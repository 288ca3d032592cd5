"""Curves from logged data whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from explaining import benchmark, hump_and_pair

from vrail_pl import InputError, Potential, explain_data
from vrail_pl.explain.pooling import pool
from vrail_pl.explain.subgoals import Subgoal
from vrail_pl.report.verdicts import remarks, shape, verdicts


def test_planted_curves_are_found_inside_their_bands_and_idle_features_are_not():
    errors, covered, flagged = zip(*map(benchmark.planted_scores, range(4)), strict=True)
    assert np.max(errors) < 0.1
    assert np.mean(covered) > 0.85
    assert np.mean(flagged) <= 0.05


def test_three_features_are_found_among_hundreds():
    errors, _, flagged = benchmark.planted_scores(0, idle=297, episodes=120)
    assert max(errors) < 0.1 and flagged < 0.01


def test_a_data_frame_gives_curves_in_its_own_units_a_pair_and_a_potential(tmp_path):
    states, values = hump_and_pair()
    frame = pd.DataFrame(states).astype({"door": "category"})
    frame["x"] = 1.7e9 + 10 * frame["x"]
    found = explain_data(frame, values - 1000)
    x, effect = found.curve("x")
    truth = 3 * np.cos((x - 1.7e9) / 5) - 1.5 * np.sin(2)
    np.testing.assert_allclose(effect, truth, atol=0.3)
    assert dict(zip(*found.curve("door"), strict=True)) == pytest.approx(
        {"a": -2 / 3, "b": 4 / 3, "c": -2 / 3}, abs=0.08
    )
    sizes = found.importances()
    assert list(sizes)[:3] == ["x", "door", "x & y"]
    assert sizes["x & y"] == pytest.approx(2 / 3, abs=0.05)
    assert sizes["idle"] == 0 and not found.curve("idle")[1].any()
    assert "No effect found: idle." in remarks(found)
    assert verdicts(found)[1].answer.startswith("x (best near 1,")
    potential = Potential.load(found.save(tmp_path / "new" / "folder")[2])
    assert [f.name for f in potential.features] == ["x", "door", "y"]
    assert potential.constant == pytest.approx(values.mean() - 1000, abs=0.1)


def test_a_band_counts_episodes_and_not_their_states():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(size=(2, 200))

    def width(copies):
        episodes = rng.permutation(np.arange(200).repeat(copies))
        found = explain_data({"x": x[episodes]}, (3 * x + noise)[episodes], episodes=episodes)
        return np.mean(np.ptp(found.band("x"), axis=0))

    assert width(copies=25) > 0.8 * width(copies=1)


def test_tied_features_are_named_together_and_get_no_curves_that_cancel():
    rng = np.random.default_rng(0)
    angle, speed = rng.uniform(-np.pi, np.pi, (2, 4000))
    states = {"sin": np.sin(angle), "cos": np.cos(angle), "speed": speed, "copy": 2 * speed}
    found = explain_data(states, np.cos(angle) + speed + rng.normal(0, 0.3, 4000))
    groups = {tuple(group.names): group.importance for group in found.tied}
    assert groups == pytest.approx({("sin", "cos"): 0.71, ("speed", "copy"): 1.81}, abs=0.05)
    assert np.abs(found.curve("sin")[1]).max() < 0.15
    assert (
        verdicts(found)[1].answer
        == "speed and copy (tied); then sin and cos (tied; cos: higher is better)."
    )


@pytest.mark.parametrize("spread", [0, 1])
def test_where_the_fit_fails_nothing_is_ranked(spread, tmp_path):
    states, values = hump_and_pair(states=500)
    explain_data(states, values).save(tmp_path)
    found = explain_data(states, 5 + spread * np.random.default_rng(1).normal(size=500))
    assert found.importances() == {}
    assert verdicts(found)[0].answer.startswith("No.")
    assert "Nothing is ranked" in found.html() and "<figure" not in found.html()
    assert found.save(tmp_path) == [tmp_path / "explanation.html", tmp_path / "effects.csv"]
    assert not (tmp_path / "potential.json").exists()


def test_action_values_give_a_policy():
    states = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    product = states.prod(axis=1)
    found = explain_data(states, np.column_stack([-product, product]))
    assert [found.act(row) for row in ([0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5])] == [1, 0, 1]
    assert found.act([0.5, 0.5], mask=[1, 0]) == 0
    with pytest.raises(InputError, match="no actions"):
        explain_data(states, product).act([0, 0])


def test_seeds_are_averaged_and_one_without_an_effect_counts_as_zero():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    runs = [explain_data({"x": x, "y": y}, a * x + b * y) for a, b in [(4, 0), (5, 3), (6, 0)]]
    runs[0].subgoals.append(Subgoal("x → 1", 6, 1))
    pooled = pool(runs[0], runs)
    slopes = [np.polyfit(*pooled.curve(name), 1)[0] for name in "xy"]
    assert slopes == pytest.approx([5, 1], abs=0.03)
    assert np.ptp(pooled.band("x"), axis=0)[-1] == pytest.approx(2 * 4.303 / 3**0.5, rel=0.1)
    assert pooled.subgoals == [Subgoal("x → 1", 2, pytest.approx(1 / 3))]
    assert pooled.agreement == (3, 3, 1)


def test_many_large_categories_or_none_that_varies_stay_cheap():
    rng = np.random.default_rng(0)
    codes = rng.integers(400, size=(30, 4000))
    found = explain_data({f"c{n}": x.astype(str) for n, x in enumerate(codes)}, codes[7] % 2)
    assert [effect.name for effect in found.curves] == ["c7"] and found.r2 > 0.99
    assert explain_data(np.ones((50, 2)), rng.normal(size=(50, 2))).has_failed


@pytest.mark.parametrize("states", [10, 11, 30])
def test_a_handful_of_states_is_enough_for_a_page(states):
    x = np.arange(states) * 7 % states
    assert "What matters most?" in explain_data(x, 2 * x)._repr_html_()


@pytest.mark.parametrize(
    ("states", "values", "given", "cause"),
    [
        (np.ones((20, 2)), np.ones(19), {}, "20 states, but values has 19"),
        (np.ones((5, 2)), np.ones(5), {}, "needs 10"),
        (np.ones((0, 2)), np.ones(0), {}, "needs 10"),
        (np.ones((20, 2, 2)), np.ones(20), {}, "must be a table"),
        ({"a": [1.0] * 19 + [np.nan]}, np.ones(20), {}, "a must be finite, but row 19"),
        (np.ones((20, 2)), ["high"] * 20, {}, "values must hold numbers"),
        (np.ones((20, 2)), np.ones(20), {"names": ["a"]}, "1 names for 2"),
        (np.ones((20, 2)), np.ones(20), {"names": ["a", "a"]}, "must differ"),
    ],
)
def test_bad_data_is_refused(states, values, given, cause):
    with pytest.raises(InputError, match=cause):
        explain_data(states, values, **given)


@pytest.mark.parametrize(
    ("curve", "words"),
    [([-10, 0, -4], "better near 0 than near −2"), ([-10, 0, 1], "higher is better")],
)
def test_a_hump_with_one_unsure_side_is_not_called_a_slope(curve, words):
    x, y, margin = np.array([-2.0, 0, 2]), np.array(curve, float), np.array([1, 0.1, 6])
    found = SimpleNamespace(
        curve=lambda _: (x, y),
        band=lambda _: (y - margin, y + margin),
        features=[SimpleNamespace(labels=())],
    )
    effect = SimpleNamespace(name="x", visits=None, term=SimpleNamespace(features=[0]))
    assert shape(found, effect) == words
