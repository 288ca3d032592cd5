import numpy as np
import pytest

from vrail_pl.agents.metrics import Crossings, moving_averages
from vrail_pl.replay.collector import Episode


def episodes_of(returns):
    return [Episode(n + 1, n + 1, float(total), 1, 0.0) for n, total in enumerate(returns)]


def test_the_average_is_of_what_there_is_until_the_window_fills():
    episodes = episodes_of([3, 6, 0, 9])
    assert moving_averages(episodes, 3).tolist() == [3, 4.5, 3, 5]
    assert moving_averages(episodes, 3, first=3).tolist() == [5]
    assert moving_averages(episodes, 3, first=4).tolist() == []


def test_a_crossing_needs_a_full_window_strictly_above_the_threshold():
    crossings = Crossings([0, 4, 5.5, 9], window=2)
    assert crossings.update(episodes_of([8, 0, 2, 7, 0, 0])) == {"crossing/0": 2, "crossing/4": 4}
    assert crossings.by_threshold() == {"0": 2, "4": 4, "5.5": None, "9": None}


@pytest.mark.parametrize("seed", range(10))
def test_crossings_do_not_depend_on_batching(seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(np.linspace(-5, 5, 200), 2)
    means = np.convolve(returns, np.ones(20) / 20, "valid")
    crossings = Crossings([-3, 0, 3], window=20)
    for count in *np.sort(rng.integers(0, 200, 12)), 200:
        crossings.update(episodes_of(returns[:count]))
    assert [*crossings.by_threshold().values()] == [20 + np.argmax(means > x) for x in (-3, 0, 3)]
