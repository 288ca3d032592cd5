"""Estimates with 95% intervals, over seeds. An infinite value is a seed that never got there."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

Sample = Sequence[float] | np.ndarray

_RESAMPLES = 2000
_FEWEST_TO_RESAMPLE = 5  # The range of fewer seeds holds their median less than 90% of the time.
_BATCH_VALUES = 1 << 16  # So that memory does not grow with the seeds.


class Estimate(NamedTuple):
    """A value and the ends of its interval."""

    value: float
    low: float | None = None  # Too few seeds give no interval.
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
    """With a bootstrap interval."""
    return _bootstrapped(np.median, sample)


def median_ratio(sample: Sample, baseline: Sample) -> Estimate:
    """Not a number where both medians are infinite."""
    return _bootstrapped(
        lambda x, y, axis: np.median(x, axis=axis) / np.median(y, axis=axis), sample, baseline
    )


def probability_lower(sample: Sample, baseline: Sample, confidence: float = 0.95) -> Estimate:
    """The chance that a seed of `sample` is below a seed of `baseline`. A tie counts as half.

    The interval is a score interval with Hanley and McNeil's variance. A bootstrap would claim
    certainty whenever the samples do not overlap, however small they are.
    """
    m, n = len(sample), len(baseline)
    ranks = stats.rankdata(np.concatenate([baseline, sample]))
    seen = float((ranks[:n].sum() - n * (n + 1) / 2) / (m * n))
    z = stats.norm.isf((1 - confidence) / 2)

    def excess(p: float) -> float:
        overlap = ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        distance = max(0, abs(seen - p) - 0.5 / (m * n))  # With a continuity correction.
        return distance**2 - z**2 * p * (1 - p) * (1 + overlap) / (m * n)

    low = optimize.brentq(excess, 0, min(seen, 1 - 1e-9)) if excess(0) > 0 else 0.0
    high = optimize.brentq(excess, max(seen, 1e-9), 1) if excess(1) > 0 else 1.0
    return Estimate(seen, low, high)


def direction(chance: Estimate) -> int:
    """1 if a probability of improvement is measurably above one half, -1 if below, and else 0."""
    return int((chance.low or 0) > 0.5) - int((1 if chance.high is None else chance.high) < 0.5)


def more_often(flags: np.ndarray, baseline: np.ndarray, confidence: float = 0.95) -> int:
    """1 if `flags` are measurably more often true, -1 if less, and else 0. By Fisher's test."""
    p = stats.fisher_exact([[x.sum(), (~x).sum()] for x in (flags, baseline)]).pvalue
    return int(np.sign(flags.mean() - baseline.mean())) if p < 1 - confidence else 0


def _bootstrapped(statistic: Callable[..., np.ndarray], *samples: Sample) -> Estimate:
    """A percentile interval, from a fixed seed so that a report is repeatable."""
    arrays = [np.sort(np.asarray(sample, float)) for sample in samples]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # About infinite and equal values.
        value = float(statistic(*arrays, axis=-1))
        if min(map(len, arrays)) < _FEWEST_TO_RESAMPLE:
            return Estimate(value)
        resampled = stats.bootstrap(
            arrays,
            statistic,
            n_resamples=_RESAMPLES,
            batch=max(1, _BATCH_VALUES // max(map(len, arrays))),
            vectorized=True,
            method="percentile",
            random_state=np.random.default_rng(0),
        ).bootstrap_distribution
    # SciPy's own bounds interpolate, which infinite values do not survive. A ratio that is
    # undefined could be anything, so it widens both ends.
    unknown = np.isnan(resampled)
    low = np.quantile(np.where(unknown, 0, resampled), 0.025, method="lower")
    high = np.quantile(np.where(unknown, np.inf, resampled), 0.975, method="higher")
    return Estimate(value, float(low), float(high))
