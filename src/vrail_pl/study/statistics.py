"""Estimates with 95% intervals, over seeds. An infinite value is a seed that never got there."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

Sample = Sequence[float] | np.ndarray

_RESAMPLES = 2000
_BATCH_VALUES = 1 << 16  # So that memory does not grow with the seeds.


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # One seed gives no interval.
    high: float | None = None


def share(successes: int, trials: int) -> Estimate:
    """With Wilson's interval, which stays sensible at none and at all."""
    interval = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return Estimate(successes / trials, float(interval.low), float(interval.high))


def trimmed_mean(sample: Sample) -> float:
    """The paper's measure: the mean without the best and the worst 20%."""
    return float(stats.trim_mean(sample, 0.2))


def interquartile_mean(sample: Sample) -> Estimate:
    """The mean of the middle half (Agarwal et al., arXiv:2108.13264)."""
    return _bootstrapped(lambda x, axis: stats.trim_mean(x, 0.25, axis=axis), sample)


def median(sample: Sample) -> Estimate:
    return _bootstrapped(np.median, sample)


def median_ratio(sample: Sample, baseline: Sample) -> Estimate:
    """Not a number where both medians are infinite."""
    return _bootstrapped(
        lambda x, y, axis: np.median(x, axis=axis) / np.median(y, axis=axis), sample, baseline
    )


def probability_lower(sample: Sample, baseline: Sample) -> Estimate:
    """The chance that a seed of `sample` is below a seed of `baseline`. A tie counts as half."""

    def pairs_won(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
        wins = stats.mannwhitneyu(y, x, axis=axis, method="asymptotic").statistic
        return wins / (len(sample) * len(baseline))

    return _bootstrapped(pairs_won, sample, baseline)


def _bootstrapped(statistic: Callable[..., np.ndarray], *samples: Sample) -> Estimate:
    """A percentile interval, from a fixed seed so that a report is repeatable."""
    arrays = [np.sort(np.asarray(sample, float)) for sample in samples]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # About infinite and equal values.
        value = float(statistic(*arrays, axis=-1))
        if min(map(len, arrays)) < 2:
            return Estimate(value)
        resampled = stats.bootstrap(
            arrays,
            statistic,
            n_resamples=_RESAMPLES,
            batch=max(1, _BATCH_VALUES // max(map(len, arrays))),
            vectorized=True,
            method="percentile",
            rng=0,
        ).bootstrap_distribution
    # SciPy's own bounds interpolate, which infinite values do not survive. A ratio that is
    # undefined could be anything, so it widens both ends.
    unknown = np.isnan(resampled)
    low = np.quantile(np.where(unknown, 0, resampled), 0.025, method="lower")
    high = np.quantile(np.where(unknown, np.inf, resampled), 0.975, method="higher")
    return Estimate(value, float(low), float(high))
