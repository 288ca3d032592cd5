"""Counting steps and seconds for work that Lightning cannot see into."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import torch
from numba.core import event


def step_clock() -> torch.optim.Optimizer:
    """An optimiser of nothing. `ModelCheckpoint` saves only after some optimiser has stepped."""
    return torch.optim.SGD([torch.zeros((), requires_grad=True)])


class Stopwatch:
    """Adds up time, less what Numba spends compiling or loading its cache."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        compiling: list[float] = []
        start = perf_counter()
        with event.install_timer("numba:compiler_lock", compiling.append):
            yield
        self.seconds += perf_counter() - start - sum(compiling)
