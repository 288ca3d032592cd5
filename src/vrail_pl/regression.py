"""Least squares."""

from collections.abc import Iterable

import numpy as np
import torch


def ridge(batches: Iterable[tuple[torch.Tensor, torch.Tensor]], penalty: float) -> torch.Tensor:
    """The w that minimises mean (wᵀx − y)² + penalty · |w|², over batches of (x [n, p], y [n])."""
    gram = moment = torch.zeros((), dtype=torch.float64)
    count = 0
    for x, y in batches:
        gram, moment, count = gram + x.T @ x, moment + x.T @ y, count + len(y)
    gram.diagonal().add_(penalty * count)
    return torch.linalg.solve(gram, moment)


def r_squared(predicted: np.ndarray, actual: np.ndarray) -> float:
    """1 − squared error / variance. Zero where `actual` has no variance to explain."""
    variance = np.var(actual)
    return float(1 - np.mean((predicted - actual) ** 2) / variance) if variance else 0.0
