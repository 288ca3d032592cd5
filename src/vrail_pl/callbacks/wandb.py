"""Logging a run to Weights & Biases. docs/wandb.md describes every metric."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations_with_replacement, islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from vrail_pl._utils.worker import Worker
from vrail_pl.agents import metrics
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.effects import EffectHistory
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.optional import OptionalJob, warns_on_failure
from vrail_pl.callbacks.wandb_session import OnlineRun, require_credentials
from vrail_pl.callbacks.wandb_video import film
from vrail_pl.callbacks.wandb_writer import Row, WandbWriter
from vrail_pl.config.arguments import to_plain
from vrail_pl.config.storing import without_folders
from vrail_pl.config.wandb import WandbSettings
from vrail_pl.features.feature import column_names
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.loop import CycleReport

MOST_NAMED_WEIGHTS = 256
MOST_NAMED_EFFECTS = 64
MOST_TABLE_ROWS = 200

_DEFAULT = WandbSettings()
# Weights are logged each time the number of cycles has grown by this share.
_WEIGHTS_SPACING = 0.05


class WandbLogging(OptionalJob, LoopCallback):
    """Logs the loop's metrics, its weights and its results. A fault never ends training.

    Args:
        folder: Where W&B keeps its files.
        config: Shown with the run, without credentials or local folders.
        evaluation: The source of the final results, the potential and the video.
        history: The source of the main effects.
        video: Whether to film the final policy, where that is cheap.
        quiet: Whether to leave out the line that says where the logs go.
        worker: Does the writing. By default that happens at once, in this process.
        mode: "auto" is online if W&B has credentials, and offline if not.
        project: A name, or `team/name`.
        entity: The user or team.
        group: Passed on to W&B.
        job_type: Passed on to W&B.
        name: The run's name. The default is the folder's.
    """

    job = WandbWriter.job

    def __init__(
        self,
        folder: str | PathLike[str] = ".",
        *,
        config: dict[str, Any] | None = None,
        evaluation: GreedyEvaluation | None = None,
        history: EffectHistory | None = None,
        video: bool = False,
        quiet: bool = False,
        worker: Worker | None = None,
        mode: Literal["auto", "offline", "online", "disabled"] = _DEFAULT.mode,
        project: str = _DEFAULT.project,
        entity: str | None = _DEFAULT.entity,
        group: str | None = _DEFAULT.group,
        job_type: str | None = _DEFAULT.job_type,
        name: str | None = _DEFAULT.name,
    ) -> None:
        given = locals()
        self.settings = WandbSettings.checked({x: given[x] for x in WandbSettings.model_fields})
        require_credentials(self.settings)
        self.evaluation, self.history, self.video = evaluation, history, video
        # W&B's helper has a working directory of its own.
        folder, shown = Path(folder).resolve(), without_folders(to_plain(config or {}))
        self.writer = WandbWriter(self.settings, folder, shown, quiet=quiet)
        self._worker = worker or Worker()
        self._is_open = False
        self._online: OnlineRun | None = None
        self._weights_cycle = 0

    @warns_on_failure
    def on_fit_start(self, *_: Any) -> None:
        self._worker.adopt(self.writer)  # Before `Plots` hands over a writer that refers to it.

    @warns_on_failure
    def on_train_start(self, *_: Any) -> None:
        # A `WandbLogger` of the Trainer's has the loop's metrics already.
        theirs = [getattr(logger, "_experiment", None) for logger in self.trainer.loggers]
        served = [getattr(run, "id", None) for run in theirs]
        opened = self._worker.call(self.writer.open, self._online, served)
        self._is_open, self._online = opened or (False, self._online)

    @warns_on_failure
    def on_metrics(self, row: dict[str, float]) -> None:
        if self._is_open:
            self._worker.send(self.writer.log_metrics, row)

    @warns_on_failure
    def on_cycle_end(self, report: CycleReport) -> None:
        if not (self._is_open and (potential := report.fitted)):
            return
        cycle, row, histograms = self.data.progress.cycles, Row(), {}
        if cycle >= (1 + _WEIGHTS_SPACING) * self._weights_cycle:
            self._weights_cycle, (weights, row) = cycle, _weights(potential)
            histograms["potential/weights"] = weights
        if self.history and self.history.history.cycles[-1:] == [cycle]:
            main = self.history.history.effects[-1].tolist()
            if len(main) <= MOST_NAMED_EFFECTS:
                columns = column_names(potential.features)
                row |= {f"effects/{name}": x for name, x in zip(columns, main, strict=True)}
        if row or histograms:
            self._worker.send(self.writer.log, self._axes() | row, histograms)

    @warns_on_failure
    def show_table(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Log the first rows of a table as `name`, if it has any."""
        if self._is_open and (cells := list(map(list, islice(rows, MOST_TABLE_ROWS)))):
            self._worker.send(self.writer.log_table, self._axes(), name, list(columns), cells)

    def on_train_end(self, *_: Any) -> None:
        self._log_results()
        self._finish(exit_code=0)

    def on_exception(self, *_: Any) -> None:
        self._finish(exit_code=1)

    def state_dict(self) -> dict[str, Any]:
        return self._online._asdict() if self._online else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._online = OnlineRun(**state_dict)

    @warns_on_failure
    def _log_results(self) -> None:
        evaluation, send = self.evaluation, self._worker.send
        if not (self._is_open and evaluation and evaluation.results):
            return
        # As a row, which W&B also puts in the summary: some sweeps read only the history.
        send(self.writer.log, self._axes() | _final_results(evaluation))
        if potential := evaluation.exported_potential:
            send(self.writer.log_potential, potential)
        if self.video and (gif := film(evaluation)):
            send(self.writer.log_video, self._axes(), gif)

    def _axes(self) -> Row:
        return metrics.axes(self.data.collector)

    def _finish(self, exit_code: int) -> None:
        self._is_open = False
        with suppress(OSError):  # A worker that has died has nothing to close.
            self._worker.send(self.writer.finish, exit_code)


def _final_results(evaluation: GreedyEvaluation) -> dict[str, Any]:
    results, solved = evaluation.results, evaluation.solved_at
    greedy = results["greedy_return"] or {}
    found = {
        "greedy_return": greedy.get("mean"),
        "cut_off": greedy.get("cut_off"),
        "exact_return": results["exact_return"],
        "potential_r2": results["potential_r2"],
        "steps_to_solve": solved and solved["env_steps"],
        "verdict": results["verdict"]["outcome"],
    }
    return {f"final/{name}": value for name, value in found.items() if value is not None}


def _weights(potential: Potential) -> tuple[list[float], Row]:
    """All of them, and each by name if there are few. Of xᵀWx, W's upper triangle."""
    if potential.terms:
        return np.concatenate([term.table.ravel() for term in potential.terms]).tolist(), {}
    columns, weights = column_names(potential.features), potential.linear
    names = columns
    if (quadratic := potential.quadratic) is not None:
        # With one-hot features alone, W holds the linear terms too.
        is_used = not all(feature.labels for feature in potential.features)
        upper = ((quadratic + quadratic.T) / 2)[np.triu_indices(len(columns))]
        weights, names = np.concatenate([weights, upper]) if is_used else upper, columns * is_used
    numbers = weights.tolist()
    if not 0 < len(numbers) <= MOST_NAMED_WEIGHTS:
        return numbers, {}
    if quadratic is not None:
        names = [*names, *map(" & ".join, combinations_with_replacement(columns, 2))]
    return numbers, {f"weights/{name}": x for name, x in zip(names, numbers, strict=True)}
