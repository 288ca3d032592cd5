"""Means, and how far to trust them."""

from typing import Any

import numpy as np
from scipy.special import stdtrit


def moving_average(values: np.ndarray, window: int) -> np.ndarray:
    """Of all values so far, while there are fewer than `window`."""
    sums = np.cumsum(values)
    sums[window:] -= sums[:-window].copy()
    return sums / np.minimum(np.arange(1, len(values) + 1), window)


def margin_of(standard_error: Any, samples: int) -> Any:
    """Half the width of a 95% Student's t interval."""
    return stdtrit(samples - 1, 0.975) * standard_error


def r_squared(predicted: np.ndarray, actual: np.ndarray) -> float:
    """1 − squared error / variance. Zero where `actual` has no variance to explain."""
    variance = np.var(actual)
    return float(1 - np.mean((predicted - actual) ** 2) / variance) if variance else 0.0
