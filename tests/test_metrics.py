import numpy as np
import pytest
import torch

from vrail_pl.training.metrics import MovingAverage, ThresholdCrossings


def test_the_average_is_of_what_there_is_until_the_window_fills():
    average = MovingAverage(3)
    assert average.averages_after(torch.tensor([3.0, 6, 0, 9])).tolist() == [3, 4.5, 3, 5]
    average.update(torch.tensor([3.0, 6]))
    assert average.compute() == 4.5
    average.update(torch.tensor([0.0, 9]))
    assert average.compute() == 5


def test_a_crossing_needs_a_full_window_strictly_above_the_threshold():
    crossings = ThresholdCrossings([0, 4, 5.5, 9], window=2)
    crossings.update(torch.tensor([8.0, 0, 2, 7, 0, 0]))
    assert crossings.by_threshold() == {"0": 2, "4": 4, "5.5": None, "9": None}


@pytest.mark.parametrize("seed", range(10))
def test_crossings_do_not_depend_on_batching_or_checkpoints(seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(np.linspace(-5, 5, 200), 2)
    means = np.convolve(returns, np.ones(20) / 20, "valid")
    crossings = ThresholdCrossings([-3, 0, 3], window=20)
    for batch in np.split(returns, np.sort(rng.integers(0, 200, 12))):
        crossings.update(torch.tensor(batch))
        state, crossings = crossings.state_dict(), ThresholdCrossings([-3, 0, 3], window=20)
        crossings.load_state_dict(state)
    assert crossings.compute().tolist() == [20 + np.argmax(means > x) for x in (-3, 0, 3)]
