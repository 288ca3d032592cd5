"""Logging a run to Weights & Biases. docs/wandb.md describes every metric."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from vrail_pl._utils.text import command_line
from vrail_pl.agents import metrics
from vrail_pl.callbacks import wandb_session
from vrail_pl.callbacks.effects import EffectHistory
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.optional import OptionalCallback, say, warns_on_failure
from vrail_pl.callbacks.wandb_session import OnlineRun
from vrail_pl.callbacks.wandb_video import film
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
_DEFAULT_AXES = {
    "episode": ("train/*",),
    "cycle": ("fit/*", "eval/*", "weights/*", "effects/*", "potential/*"),
}


class WandbLogging(OptionalCallback):
    """Logs the loop's metrics, its weights and its results. A fault never ends training.

    Args:
        folder: Where W&B keeps its files.
        config: Shown with the run, without credentials or local folders.
        evaluation: The source of the final results, the potential and the video.
        history: The source of the main effects.
        video: Whether to film the final policy, where that is cheap.
        quiet: Whether to leave out the line that says where the logs go.
        mode: "auto" is online if W&B has credentials, and offline if not.
        project: A name, or `team/name`.
        entity: The user or team.
        group: Passed on to W&B.
        job_type: Passed on to W&B.
        name: The run's name. The default is the folder's.
    """

    job = "Logging to W&B"

    def __init__(
        self,
        folder: str | PathLike[str] = ".",
        *,
        config: dict[str, Any] | None = None,
        evaluation: GreedyEvaluation | None = None,
        history: EffectHistory | None = None,
        video: bool = False,
        quiet: bool = False,
        mode: Literal["auto", "offline", "online", "disabled"] = _DEFAULT.mode,
        project: str = _DEFAULT.project,
        entity: str | None = _DEFAULT.entity,
        group: str | None = _DEFAULT.group,
        job_type: str | None = _DEFAULT.job_type,
        name: str | None = _DEFAULT.name,
    ) -> None:
        given = locals()
        self.settings = WandbSettings.checked({x: given[x] for x in WandbSettings.model_fields})
        wandb_session.require_credentials(self.settings)
        self.folder = Path(folder).resolve()  # W&B's helper has a working directory of its own.
        self.config = without_folders(to_plain(config or {}))
        self.evaluation, self.history, self.video, self.quiet = evaluation, history, video, quiet
        self.run: Any = None
        self._users_run: Any = None
        self._needing_rows: list[Any] = []
        self._online: OnlineRun | None = None
        self._weights_cycle = 0

    @property
    def runs(self) -> list[Any]:
        """The W&B runs that are logged to: our own, the user's active one, or both."""
        return [run for run in (self.run, self._users_run) if run is not None]

    @warns_on_failure
    def on_train_start(self, *_: Any) -> None:
        self._users_run, self.run = wandb_session.open_runs(
            self.settings, self.folder, self.config, self._online
        )
        # A `WandbLogger` of the Trainer's has the loop's metrics already.
        served = [getattr(logger, "_experiment", None) for logger in self.trainer.loggers]
        self._needing_rows = [run for run in self.runs if run not in served]
        for run in self._needing_rows:
            for axis, patterns in _DEFAULT_AXES.items():
                for pattern in patterns:
                    run.define_metric(pattern, step_metric=axis)
        if self.run is None:
            return
        if self.run.offline:
            upload = command_line("wandb", "sync", Path(self.run.dir).parent)
            line = f"W&B is logging offline. To upload the run: {upload}"
        else:
            self._online = OnlineRun.of(self.run, self.folder)
            line = f"W&B is logging to {self.run.url}"
        if not self.quiet:
            say(line)

    @warns_on_failure
    def on_metrics(self, row: dict[str, float]) -> None:
        for run in self._needing_rows:
            run.log(dict(row))

    @warns_on_failure
    def on_cycle_end(self, report: CycleReport) -> None:
        if not (self.runs and (potential := report.fitted)):
            return
        cycle, row = self.data.progress.cycles, {}
        if cycle >= (1 + _WEIGHTS_SPACING) * self._weights_cycle:
            self._weights_cycle, row = cycle, _weights(potential)
        if self.history and self.history.history.cycles[-1:] == [cycle]:
            main = self.history.history.effects[-1].tolist()
            if len(main) <= MOST_NAMED_EFFECTS:
                columns = column_names(potential.features)
                row |= {f"effects/{name}": x for name, x in zip(columns, main, strict=True)}
        if row:
            self._log(lambda _: row)

    @warns_on_failure
    def show_picture(self, name: str, path: Path) -> None:
        """Log the image at `path` as `plots/<name>`."""
        self._log(lambda wandb: {f"plots/{name}": wandb.Image(str(path))})

    @warns_on_failure
    def show_table(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Log the first rows of a table as `name`."""
        cells = [list(row) for row in rows[:MOST_TABLE_ROWS]]
        self._log(lambda wandb: {name: wandb.Table(list(columns), cells)})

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
        evaluation = self.evaluation
        if not (self.runs and evaluation and evaluation.results):
            return
        # As a row, which W&B also puts in the summary: some sweeps read only the history.
        self._log(lambda _: _final_results(evaluation))
        with TemporaryDirectory() as scratch:
            if self.video and film(evaluation, gif := Path(scratch, "policy.gif")):
                self._log(lambda wandb: {"video": wandb.Video(str(gif), format="gif")})
        if potential := evaluation.exported_potential:
            for run in self.runs:
                wandb_session.log_file(run, "potential", "potential.json", potential)

    def _log(self, make_row: Callable[[Any], dict[str, Any]]) -> None:
        """`make_row` is given the wandb module, once for each run, since media belong to one."""
        for run in self.runs:
            import wandb

            with wandb_session.staging_with(run):
                run.log(metrics.axes(self.data.collector) | make_row(wandb))

    def _finish(self, exit_code: int) -> None:
        run, self.run, self._users_run, self._needing_rows = self.run, None, None, []
        if run is not None:
            wandb_session.finish(run, exit_code)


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


def _weights(potential: Potential) -> dict[str, Any]:
    """A histogram, and each weight by name if there are few. Of xᵀWx, W's upper triangle."""
    import wandb

    if potential.terms:
        weights = np.concatenate([term.table.ravel() for term in potential.terms])
        return {"potential/weights": wandb.Histogram(weights.tolist(), num_bins=32)}
    columns, weights = column_names(potential.features), potential.linear
    names = columns
    if (quadratic := potential.quadratic) is not None:
        # With one-hot features alone, W holds the linear terms too.
        is_used = not all(feature.labels for feature in potential.features)
        upper = ((quadratic + quadratic.T) / 2)[np.triu_indices(len(columns))]
        weights, names = np.concatenate([weights, upper]) if is_used else upper, columns * is_used
    row: dict[str, Any] = {"potential/weights": wandb.Histogram(weights.tolist(), num_bins=32)}
    if 0 < len(weights) <= MOST_NAMED_WEIGHTS:
        if quadratic is not None:
            names = [*names, *map(" & ".join, combinations_with_replacement(columns, 2))]
        row |= {f"weights/{name}": x for name, x in zip(names, weights.tolist(), strict=True)}
    return row
