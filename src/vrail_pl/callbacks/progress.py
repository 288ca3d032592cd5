"""Showing how far a run has come."""

from contextlib import ExitStack
from typing import Any

from numba.core import event

from vrail_pl._utils.progress import ProgressBar
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.budget import Budget
from vrail_pl.callbacks.evaluation import GreedyEvaluation

_SHOWN = {"train/moving_average": "average {:.4g}", "eval/greedy_return": "greedy {:.4g}"}


class _CompilingNotice(event.Listener):
    """Says once why nothing moves. Loading from Numba's cache is not reported to it."""

    def __init__(self, bar: ProgressBar) -> None:
        self._bar, self._has_said = bar, False

    def on_start(self, _: Any) -> None:
        if not self._has_said:
            self._has_said = True
            self._bar.print("Compiling for this processor. Later runs do not need to.")

    def on_end(self, _: Any) -> None:
        self._bar.forget_pace()


class ProgressDisplay(LoopCallback):
    """A bar in a terminal, and plain lines elsewhere. Either moves on inside a slow episode.

    Args:
        budget: What the bar measures.
        evaluation: Its steps are shown while it plays.
    """

    def __init__(self, budget: Budget, evaluation: GreedyEvaluation | None = None) -> None:
        self.budget, self.evaluation = budget, evaluation
        self._latest: dict[str, float] = {}
        self._display = ExitStack()

    def on_train_start(self, *_: Any) -> None:
        bar = self._display.enter_context(ProgressBar(self.status))
        self._display.enter_context(event.install_listener("numba:compile", _CompilingNotice(bar)))

    def on_metrics(self, row: dict[str, float]) -> None:
        self._latest |= row

    def on_train_end(self, *_: Any) -> None:
        self._display.close()

    def on_exception(self, *_: Any) -> None:
        self._display.close()

    def status(self) -> tuple[str, float]:
        """The text to show, and the share of the budget that is used."""
        progress, budget, latest = self.data.progress, self.budget, self._latest
        parts = [f"cycle {progress.cycles}/{budget.cycles}"] if budget.cycles else []
        total = f"/{budget.steps:,}" if budget.steps else ""
        parts += [f"{progress.steps:,}{total} steps", f"{len(self.data.episodes):,} episodes"]
        parts += [text.format(latest[name]) for name, text in _SHOWN.items() if name in latest]
        if self.evaluation and self.evaluation.is_playing:
            parts.append(f"evaluating, {self.evaluation.evaluator.steps_taken:,} steps")
        elif self.data.collector.is_retracing:
            parts.append(
                f"playing the last episode again, {self.data.collector.retraced_steps:,} steps"
            )
        return " | ".join(parts), budget.spent
