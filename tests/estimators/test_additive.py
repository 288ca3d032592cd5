import json

import numpy as np
import pytest
import torch

from vrail_pl import Feature, InputError, Potential, PotentialEstimator
from vrail_pl.estimators.frozen import PotentialModule
from vrail_pl.estimators.selection import MOST_FEATURES
from vrail_pl.features.feature import Source

FEATURES = (Feature(name="x"), Feature.categorical("door", "abc"), Feature(name="y"))


def states(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = rng.uniform(-1, 1, n), rng.integers(3, size=n), rng.uniform(0, 100, n)
    return np.column_stack(columns).astype(np.float32)


def truth(values):
    x, door, y = values.T
    return np.cos(2 * x) + 2 * (door == 1) + x * (y - 50) / 50


@pytest.fixture(scope="module")
def estimator():
    made = PotentialEstimator(FEATURES, form="additive")
    made.fit(states(2000), truth(states(2000)))
    return made


def test_it_finds_the_curve_the_table_and_the_pair(estimator):
    unseen = states(500, seed=1)
    assert np.std(estimator(unseen).detach().numpy() - truth(unseen)) < 0.04
    terms = {term.name(FEATURES): term for term in estimator.potential().terms}
    assert terms["door"].table[1] - terms["door"].table[0] == pytest.approx(2, abs=0.05)
    assert list(terms)[3] == "x & y"


def test_the_module_the_kernel_the_terms_and_the_file_agree_beyond_the_knots_too(estimator):
    values = states(200, seed=1) * np.float32([3, 1, 3])
    potential = Potential.from_json(estimator.potential().to_json())
    expected = potential.constant + sum(term(values) for term in potential.terms)
    np.testing.assert_allclose(estimator(values).detach(), expected, atol=1e-9)
    reordered = potential.over(FEATURES[::-1])
    np.testing.assert_allclose(reordered(values[:, ::-1]), expected, atol=1e-9)
    assert reordered.at(values[0, ::-1].copy()) == pytest.approx(expected[0])
    assert potential.form == "additive"


@pytest.mark.parametrize("form", ["auto", "additive"])
@pytest.mark.parametrize("labels", [0, 2, 11])
def test_of_many_features_a_few_are_kept_and_among_them_those_that_matter(labels, form):
    rng = np.random.default_rng(0)
    values = rng.integers(labels, size=(1000, 600)) if labels else rng.normal(size=(1000, 600))
    features = [
        Feature.categorical(f"f{i}", range(labels)) if labels else f"f{i}" for i in range(600)
    ]
    estimator = PotentialEstimator(features, form=form)
    estimator.fit(values, values[:, 0], step=0.5)
    assert estimator.fit(values, values[:, 599] - values[:, 300], step=0.5)["r2"] > 0.99
    inputs = torch.tensor(values[:50], dtype=torch.float64)
    used = sum(
        not torch.equal(estimator(inputs), estimator(inputs.index_fill(1, torch.tensor(i), 1)))
        for i in range(0, 600, 6)
    )
    assert 0 < used <= MOST_FEATURES


@pytest.mark.parametrize("form", ["auto", "linear", "quadratic", "additive"])
@pytest.mark.parametrize("n", [1, 2, 50])
def test_states_that_are_all_the_same_give_a_constant(n, form):
    estimator = PotentialEstimator(FEATURES, form=form)
    estimator.fit(np.ones((n, 3)), np.full(n, 7.0), step=0.5)
    assert estimator.over(FEATURES)(states(3)) == pytest.approx(3.5)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("features", ["z"], "no feature z"),
        ("features", ["door"], "null for each category"),
        ("knots", [[1.0] * 8], "ascending"),
        ("table", [1.0], r"shape \[8\]"),
    ],
)
def test_a_damaged_term_is_refused(estimator, key, value, message):
    content = json.loads(estimator.potential().to_json())
    content["weights"]["terms"][0][key] = value
    with pytest.raises(InputError, match=rf"p\.json.*{message}"):
        Potential.from_json(json.dumps(content), "p.json")


@pytest.mark.parametrize("form", ["auto", "linear", "quadratic", "additive"])
def test_a_potential_is_the_same_in_torch_and_in_a_task_with_another_origin(form):
    def features(origin):
        return *FEATURES[:2], Feature(name="y", source=Source(name="y", origin=origin))

    made, values = PotentialEstimator(features(1.7e9), form=form), states(300)
    made.fit(values, truth(values))
    offered, moved = features(1.7e9 + 30)[::-1], values[:, ::-1] - np.float32([30, 0, 0])
    expected = made(values).detach()
    np.testing.assert_allclose(made.potential().over(offered)(moved), expected, atol=1e-5)
    module = PotentialModule(made.potential(), offered)
    np.testing.assert_allclose(module(torch.from_numpy(moved)), expected, atol=1e-5)
