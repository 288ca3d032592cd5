from math import inf, isnan

import numpy as np
import pytest

from vrail_pl.study import statistics


def test_the_trimmed_mean_drops_two_of_ten_at_each_end():
    assert statistics.trimmed_mean([0, 1, 10, 20, 30, 40, 50, 60, inf, inf]) == 35
    assert statistics.trimmed_mean([0, 1, 10, 20, 30, 40, 50, inf, inf, inf]) == inf


def test_wilsons_interval_for_eight_of_ten():
    assert statistics.share(8, 10) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_seeds_that_never_cross_open_the_interval_rather_than_spoil_it():
    value, low, high = statistics.interquartile_mean([1, 2, 3, 4, 5, 6, inf, inf])
    assert (value, high) == (4.5, inf)
    assert 1 < low < 4.5


def test_a_few_seeds_claim_no_certainty():
    assert statistics.median([3, 3, 3, 3]) == (3, None, None)
    apart = [statistics.probability_lower(range(n), range(n, 2 * n)) for n in (2, 3, 4, 30)]
    assert [statistics.direction(x) for x in apart] == [0, 0, 1, 1]
    assert all(x.low < 0.99 for x in apart)


@pytest.mark.parametrize("seeds", [4, 6, 30])
@pytest.mark.parametrize(("shift", "truth"), [(0, 0.5), (1, 0.7602)])
def test_the_interval_of_a_probability_of_improvement_covers_the_truth(seeds, shift, truth):
    samples = np.random.default_rng(seeds).normal(size=(300, 2, seeds))
    found = [statistics.probability_lower(x, y + shift) for x, y in samples]
    assert 0.92 <= np.mean([x.low < truth < x.high for x in found]) < 1


def test_the_probability_of_improvement_counts_pairs_and_halves_ties():
    # 1 beats both, 3 beats one, and ∞ ties with one.
    assert statistics.probability_lower([1, 3, inf], [2, inf]).value == pytest.approx(3.5 / 6)


def test_a_ratio_of_medians_is_unknown_where_neither_solves():
    assert statistics.median_ratio([1, 2, inf], [3, 4, 5]).value == 0.5
    value, *interval = statistics.median_ratio([inf] * 5, [inf] * 5)
    assert isnan(value) and interval == [0, inf]


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    samples = np.random.default_rng(0).normal(size=(100, 30))
    covered = [x.low < 0 < x.high for x in map(statistics.interquartile_mean, samples)]
    assert 87 <= sum(covered) <= 99


def test_the_order_of_seeds_does_not_matter():
    sample = np.random.default_rng(1).exponential(size=20)
    assert statistics.interquartile_mean(sample) == statistics.interquartile_mean(sample[::-1])
