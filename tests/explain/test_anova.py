from itertools import permutations, product

import numpy as np
import pytest
from explaining import categories, decomposed
from hypothesis import given, settings
from hypothesis import strategies as st

from vrail_pl import Feature
from vrail_pl.explain.refitting import fit_polynomial

GRID = list(product(range(2), repeat=2))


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
    assert found.effects().as_dict() == {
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
    assert found.effects().as_dict() == pytest.approx(expected)


def test_a_curvature_is_the_spread_of_what_no_line_explains():
    found = decomposed((Feature(name="x"),), [[-1], [0], [1]], [0], [[-3]])
    assert found.effects().as_dict() == pytest.approx({"x": 0, "x^2": -np.std([3, 0, 3])})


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
def test_main_effects_are_conditional_means(found):
    grid = product_of_marginals(found)
    values, mains = phi(found)(grid), found.main_effects_at(grid)
    for feature, column in enumerate(grid.T):
        means = [values[column == value].mean() - values.mean() for value in column]
        assert mains[:, feature] == pytest.approx(means, abs=1e-9)


@settings(max_examples=40)
@given(problems())
def test_two_weightings_of_one_function_have_the_same_effects(found):
    potential, grid = found.potential, product_of_marginals(found)
    # The refit has its own scaling, and the smallest of the weights that give these values.
    refit = fit_polynomial(potential.features, potential.form, grid, phi(found)(grid), 1e-11)
    other = type(found)(refit, found.reference)
    assert not np.allclose(refit.linear, potential.linear)
    assert other.effect_values() == pytest.approx(found.effect_values(), abs=1e-4)


def test_effects_on_few_or_no_states_are_marked_and_ranked_last():
    states = [(0, 0)] * 6 + [(1, 1)] * 6 + [(0, 1)]
    effects = decomposed(categories(a=3, b=2), states, [0, 1, 99, 0, 2], np.zeros((5, 5))).effects()
    support = {effects.name(i): effects.states[i] for i in effects.ranked()}
    assert [support[x] for x in ("a=0", "a=2", "a=0 & b=1", "a=1 & b=0")] == [7, 0, 1, 0]
    thin = effects.is_thin[effects.ranked()].tolist()
    assert thin == [False] * 6 + [True] * 5
    assert list(support).index("a=2") == 6


def test_a_large_batch_is_split_without_losing_rows():
    rng = np.random.default_rng(0)
    states = rng.integers(40, size=(20_000, 2)).astype(np.float32)
    found = decomposed(
        categories(a=40, b=40), states, rng.normal(size=80), rng.normal(size=(80, 80))
    )
    assert np.allclose(found.baseline + found.shapley(states).sum(axis=1), phi(found)(states))
