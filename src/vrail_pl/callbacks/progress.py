"""A progress bar in a terminal, and plain lines elsewhere."""

from collections import deque
from time import monotonic
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.budget import Budget
from vrail_pl.replay.datamodule import Refit
from vrail_pl.training.loop import CycleReport, RolloutReport

_SECONDS_BETWEEN_LINES = 5.0
# Episodes shorten or lengthen as the agent learns, so only the latest pace predicts the rest.
_BATCHES_IN_PACE = 24


class ProgressDisplay(LoopCallback):
    def __init__(self, budget: Budget, console: Console | None = None) -> None:
        self.budget, self.console = budget, console or Console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            refresh_per_second=5,
            transient=True,
        )
        self._task = self._bar.add_task("starting", total=1, left="")
        self._has_bar = self.console.is_interactive and not self.console.is_jupyter
        self._printed_at, self._printed_share = monotonic(), -1.0
        self._pace: deque[tuple[float, float]] = deque(maxlen=_BATCHES_IN_PACE)

    def on_train_start(self, *_: Any) -> None:
        if self._has_bar:
            self._bar.start()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, *_: Any) -> None:
        stage = "DL stage" if isinstance(batch, Refit) else "RL stage"
        description = self._describe(self.data.progress.cycles + 1, stage)
        self._bar.update(
            self._task, description=description, completed=self.budget.spent, left=self._time_left()
        )

    def on_rollout_end(self, report: RolloutReport) -> None:
        self._pace.append((monotonic(), self.budget.spent))
        if monotonic() > self._printed_at + _SECONDS_BETWEEN_LINES:
            self._print_line(self.data.progress.cycles + 1, "RL stage")

    def on_cycle_end(self, report: CycleReport) -> None:
        self._pace.append((monotonic(), self.budget.spent))
        if self.budget.spent >= min(1.0, self._printed_share + 0.099):
            self._printed_share = self.budget.spent
            fit = f"fit R2 {report.fit['r2']:.2f}" if report.fit else "no fit"
            self._print_line(self.data.progress.cycles, fit)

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

    def _print_line(self, cycle: int, stage: str) -> None:
        if not self._has_bar:
            self._printed_at = monotonic()
            parts = self._describe(cycle, stage), self._time_left()
            self.console.out(" | ".join(filter(None, parts)), highlight=False)

    def _time_left(self) -> str:
        """From work done in this process only, so a resumed run's head start is not speed."""
        if not self._pace:
            return ""
        (start, spent_then), (now, spent) = self._pace[0], self._pace[-1]
        if spent <= spent_then:
            return ""
        minutes, seconds = divmod(round((1 - spent) * (now - start) / (spent - spent_then)), 60)
        return f"{minutes}:{seconds:02} left"
