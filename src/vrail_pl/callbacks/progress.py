"""A progress bar in a terminal, and plain lines elsewhere."""

from time import monotonic
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.budget import Budget
from vrail_pl.loop import CycleReport
from vrail_pl.replay.datamodule import Refit

_SECONDS_BETWEEN_LINES = 5.0


class ProgressDisplay(LoopCallback):
    def __init__(self, budget: Budget, console: Console | None = None) -> None:
        self.budget, self.console = budget, console or Console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TimeRemainingColumn(compact=True),
            TextColumn("left"),
            console=self.console,
            refresh_per_second=5,
            transient=True,
        )
        self._task = self._bar.add_task("starting", total=1)
        self._has_bar = self.console.is_interactive or self.console.is_jupyter
        self._printed_at, self._printed_share = monotonic(), -1.0

    def on_train_start(self, *_: Any) -> None:
        if self._has_bar:
            self._bar.start()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, *_: Any) -> None:
        stage = "DL stage" if isinstance(batch, Refit) else "RL stage"
        description = self._describe(self.data.progress.cycles + 1, stage)
        self._bar.update(self._task, description=description, completed=self.budget.spent)

    def on_cycle_end(self, report: CycleReport) -> None:
        spent = self.budget.spent
        is_due = spent >= min(1.0, self._printed_share + 0.099)
        if not self._has_bar and (
            is_due or monotonic() > self._printed_at + _SECONDS_BETWEEN_LINES
        ):
            self._printed_at, self._printed_share = monotonic(), spent
            fit = f"fit R2 {report.fit['r2']:.2f}" if report.fit else "no fit"
            left = self._bar.tasks[0].time_remaining
            line = self._describe(self.data.progress.cycles, fit)
            self.console.out(
                line if left is None else f"{line} | {left:.0f} s left", highlight=False
            )

    def on_train_end(self, *_: Any) -> None:
        if self._has_bar:
            self._bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

    def _describe(self, cycle: int, stage: str) -> str:
        total = f"/{self.budget.cycles}" if self.budget.cycles else ""
        average = f"{self.loop.moving_average.compute():.4g}" if self.data.episodes else "-"
        steps = self.data.progress.steps
        return f"cycle {cycle}{total} | {stage} | {steps:,} steps | average {average}"
