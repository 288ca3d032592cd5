"""The moving average of returns, and the episodes at which it crosses thresholds."""

from collections.abc import Sequence
from typing import Any

import torch
from torchmetrics import Metric


class MovingAverage(Metric):
    """The mean of the last `window` values, or of all of them while there are fewer."""

    higher_is_better = True
    full_state_update = True
    recent: torch.Tensor
    count: torch.Tensor

    def __init__(self, window: int = 50, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = window
        self.add_state("recent", torch.zeros(window, dtype=torch.float64), persistent=True)
        self.add_state("count", torch.tensor(0), persistent=True)

    def update(self, values: torch.Tensor) -> None:
        self.recent = self._joined(values)[-self.window :].clone()
        self.count = self.count + values.numel()

    def compute(self) -> torch.Tensor:
        return self.recent.sum() / self.count.clamp(max=self.window)

    @property
    def update_called(self) -> bool:
        """True after a checkpoint is loaded too, so `compute` does not warn then."""
        return bool(self.count)

    def averages_after(self, values: torch.Tensor) -> torch.Tensor:
        """What the average would be after each of `values` in turn."""
        sums = self._joined(values).unfold(0, self.window, 1)[1:].sum(dim=1)
        counts = self.count + 1 + torch.arange(values.numel(), device=self.device)
        return sums / counts.clamp(max=self.window)

    def _joined(self, values: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.recent, values.to(self.recent).flatten()])


class ThresholdCrossings(MovingAverage):
    """For each threshold, the first episode (from 1) at which the mean of a full window exceeds it.

    Infinite where that has not happened.
    """

    higher_is_better = False
    crossings: torch.Tensor

    def __init__(self, thresholds: Sequence[float], window: int = 50, **kwargs: Any) -> None:
        super().__init__(window, **kwargs)
        self.thresholds = tuple(thresholds)
        never = torch.full([len(self.thresholds)], torch.inf, dtype=torch.float64)
        self.add_state("crossings", never, persistent=True)

    def update(self, values: torch.Tensor) -> None:
        if values.numel() and self.crossings.isinf().any():
            episodes = self.count + 1 + torch.arange(values.numel(), device=self.device)
            above = self.averages_after(values) > self.recent.new_tensor(self.thresholds)[:, None]
            first = torch.where(above & (episodes >= self.window), episodes.double(), torch.inf)
            self.crossings = self.crossings.minimum(first.amin(dim=1))
        super().update(values)

    def compute(self) -> torch.Tensor:
        return self.crossings

    def by_threshold(self) -> dict[str, int | None]:
        pairs = zip(self.thresholds, self.crossings.tolist(), strict=True)
        return {f"{level:g}": None if at == torch.inf else int(at) for level, at in pairs}
