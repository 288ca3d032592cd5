from itertools import permutations, product

import numpy as np
import pytest
from explaining import categories
from hypothesis import given, settings
from hypothesis import strategies as st

from vrail_pl import Feature, Potential, PotentialEstimator
from vrail_pl.explain.attribution import parts_of
from vrail_pl.shaping.terms import Term

GRID = list(product(range(2), repeat=2))


def decomposed(features, states, linear, quadratic=None, constant=0.0):
    quadratic = None if quadratic is None else np.array(quadratic, float)
    potential = Potential(features, constant, np.array(linear, float), quadratic)
    return parts_of(potential, np.array(states, np.float32))


def effects(parts):
    return {name: value for name, value, _ in parts.effects()}


@st.composite
def problems(draw):
    """Mixed features with lopsided marginals; a number may be constant or two-valued."""
    kinds = draw(
        st.lists(st.sampled_from([2, 3, "number", "flag", "fixed"]), min_size=1, max_size=3)
    )
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    features, columns = [], []
    for position, kind in enumerate(kinds):
        if isinstance(kind, int):
            features.append(Feature.categorical(f"f{position}", range(kind)))
            columns.append([*range(kind), *rng.integers(kind, size=5 - kind)])
        else:
            features.append(
                Feature(name=f"f{position}", center=rng.normal(), scale=rng.uniform(1, 3))
            )
            values = {"number": rng.exponential(size=5), "flag": [0, 1, 1, 1, 0], "fixed": [2] * 5}
            columns.append(values[kind])
    width = sum(feature.width for feature in features)
    quadratic = rng.normal(size=(width, width)) if draw(st.booleans()) else None
    return decomposed(tuple(features), np.transpose(columns), rng.normal(size=width), quadratic, 3)


def phi(decomposition):
    return decomposition.potential.over(decomposition.potential.features)


def product_of_marginals(decomposition):
    return np.array(list(product(*decomposition.reference.values.T)), np.float32)


def test_an_and_gate_worked_by_hand():
    both = np.zeros((4, 4))
    both[1, 3] = 4
    found = decomposed(categories(a=2, b=2), GRID, np.zeros(4), both)
    assert found.baseline == 1
    assert effects(found) == {
        **{"a=0": -1, "a=1": 1, "b=0": -1, "b=1": 1},
        **{"a=0 & b=0": 1, "a=0 & b=1": -1, "a=1 & b=0": -1, "a=1 & b=1": 1},
    }


def test_numbers_worked_by_hand():
    # Φ = x² + 3xy, with x in {1, 3} and y in {0, 2, 4}. Two values have no curvature.
    features = Feature(name="x"), Feature(name="y")
    found = decomposed(features, list(product([1, 3], [0, 2, 4])), [0, 0], [[1, 3], [0, 0]])
    spread = (8 / 3) ** 0.5
    expected = {"x": 4 + 6, "y": 6 * spread, "x & y": 3 * spread, "x^2": 0, "y^2": 0}
    assert found.baseline == pytest.approx(5 + 12)
    assert effects(found) == pytest.approx(expected)


def test_a_curvature_is_the_spread_of_what_no_line_explains():
    found = decomposed((Feature(name="x"),), [[-1], [0], [1]], [0], [[-3]])
    assert effects(found) == pytest.approx({"x": 0, "x^2": -np.std([3, 0, 3])})


@settings(max_examples=60)
@given(problems())
def test_shapley_values_equal_brute_force(found):
    background = product_of_marginals(found)
    is_number = ~found.reference.is_category
    state = found.reference.values[1] + np.float32(0.75) * is_number  # Off the visited values.

    def worth(known):
        mixed = background.copy()
        mixed[:, list(known)] = state[list(known)]
        return phi(found)(mixed).mean()

    orders = list(permutations(range(len(state))))
    expected = np.zeros(len(state))
    for order in orders:
        for place, feature in enumerate(order):
            expected[feature] += (worth(order[: place + 1]) - worth(order[:place])) / len(orders)
    assert found.baseline == pytest.approx(worth([]))
    assert found.shapley(state[None])[0] == pytest.approx(expected, abs=1e-9)


@settings(max_examples=40)
@given(problems())
def test_two_weightings_of_one_function_have_the_same_effects(found):
    potential, grid = found.potential, product_of_marginals(found)
    # The refit has its own scaling, and the smallest of the weights that give these values.
    estimator = PotentialEstimator(potential.features, form=potential.form, ridge=1e-11)
    estimator.fit(grid, phi(found)(grid))
    other = parts_of(estimator.potential(), found.reference.values)
    assert not np.allclose(other.potential.linear, potential.linear)
    assert effects(other) == pytest.approx(effects(found), abs=1e-4)


def test_an_additive_potential_has_the_effects_of_the_same_polynomial():
    # Φ = −3x² + 2xy + 5 where the door is 1, on states where the features vary on their own.
    features = Feature(name="x"), Feature(name="y"), *categories(door=2)
    x, y, door = np.array([-1.0, 0, 1]), np.array([-2.0, 2]), np.arange(2.0)
    terms = (
        Term((0,), (x,), -3 * x**2),
        Term((2,), (door,), 5 * door),
        Term((0, 1), (x, y), 2 * np.outer(x, y)),
    )
    states = np.array(list(product(x, y, door)), np.float32)
    additive = parts_of(Potential(features, 1.0, terms=terms), states)
    weights = np.zeros((4, 4))
    weights[0, :2] = -3, 2
    polynomial = decomposed(features, states, [0, 0, 0, 5], weights, 1.0)
    expected = {name: x for name, x in effects(polynomial).items() if abs(x) > 1e-9}
    assert {k: x for k, x in effects(additive).items() if abs(x) > 1e-9} == pytest.approx(expected)
    assert additive.baseline == pytest.approx(polynomial.baseline)
    np.testing.assert_allclose(additive.shapley(states), polynomial.shapley(states), atol=1e-9)


def test_combinations_that_were_never_visited_are_marked():
    parts = decomposed(categories(a=3, b=2), [(0, 0), (1, 1), (0, 1)], range(5), np.ones((5, 5)))
    unseen = {name for name, _, is_seen in parts.effects() if not is_seen}
    assert unseen == {"a=2", "a=1 & b=0", "a=2 & b=0", "a=2 & b=1"}


def test_a_large_batch_is_split_without_losing_rows():
    rng = np.random.default_rng(0)
    states = rng.integers(40, size=(20_000, 2)).astype(np.float32)
    found = decomposed(
        categories(a=40, b=40), states, rng.normal(size=80), rng.normal(size=(80, 80))
    )
    assert np.allclose(found.baseline + found.shapley(states).sum(axis=1), phi(found)(states))
