"""Stopping after a number of cycles or environment steps."""

from typing import Any

from vrail_pl.callbacks.base import LoopCallback


class Budget(LoopCallback):
    """Counts from the start of the run, so a resumed run can be given more.

    Args:
        cycles: Stop after this many cycles.
        steps: Stop after this many environment steps, even inside an episode.
    """

    def __init__(self, cycles: int | None = None, steps: int | None = None) -> None:
        self.cycles, self.steps = cycles, steps

    @property
    def spent(self) -> float:
        """The share of the budget that is used, from 0 to 1."""
        progress = self.data.progress
        cycles = progress.cycles + progress.rollouts_in_cycle / (
            self.data.rollouts_in_this_cycle + 1
        )
        shares = [
            used / cap for used, cap in [(cycles, self.cycles), (progress.steps, self.steps)] if cap
        ]
        return min(1.0, max(shares, default=0.0))

    def on_train_start(self, *_: Any) -> None:
        if self.steps:
            self.data.collector.max_steps = self.steps
        self.on_pause()

    def on_pause(self) -> None:
        if self.spent == 1:
            self.trainer.should_stop = True
