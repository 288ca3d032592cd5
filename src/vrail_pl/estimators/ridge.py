"""Least squares."""

from collections.abc import Iterable

import torch


def ridge(batches: Iterable[tuple[torch.Tensor, torch.Tensor]], penalty: float) -> torch.Tensor:
    """The w that minimises mean (wᵀx − y)² + penalty · |w|², over batches of (x [n, p], y [n])."""
    gram = moment = torch.zeros((), dtype=torch.float64)
    count = 0
    for x, y in batches:
        gram, moment, count = gram + x.T @ x, moment + x.T @ y, count + len(y)
    gram.diagonal().add_(penalty * count)
    return torch.linalg.solve(gram, moment)
