"""Logging a run to Weights & Biases. docs/wandb.md describes every metric."""

import math
from itertools import combinations_with_replacement
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from vrail_pl._utils.credentials import hidden
from vrail_pl._utils.text import command_line
from vrail_pl.callbacks import wandb_session
from vrail_pl.callbacks.effects import EffectHistory
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.optional import OptionalCallback, dispensable, say
from vrail_pl.callbacks.wandb_session import OnlineRun
from vrail_pl.config.storing import without_folders
from vrail_pl.config.wandb import WandbSettings
from vrail_pl.explain.effects import Effects
from vrail_pl.features.feature import column_names
from vrail_pl.report.tables import EffectRow, effect_rows
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.loop import CycleReport, RolloutReport

MOST_ROWS_A_ROLLOUT = 10
MOST_NAMED_WEIGHTS = 256
MOST_NAMED_EFFECTS = 64
MOST_TABLE_ROWS = 200

_DEFAULT_AXES = {
    "episode": ("train/*",),
    "cycle": ("fit/*", "eval/*", "weights/*", "effects/*", "potential/*"),
}


class WandbLogging(OptionalCallback):
    """`settings` are those of a config's `wandb` group, and `config` is shown with the run."""

    job = "Logging to W&B"

    def __init__(
        self,
        folder: str | PathLike[str] = ".",
        *,
        config: dict[str, Any] | None = None,
        evaluation: GreedyEvaluation | None = None,
        history: EffectHistory | None = None,
        quiet: bool = False,
        **settings: Any,
    ) -> None:
        self.settings = WandbSettings.checked(settings)
        wandb_session.require_credentials(self.settings)
        # The working directory may change while the run is open.
        self.folder, self.config, self.quiet = Path(folder).resolve(), config or {}, quiet
        self.evaluation, self.history = evaluation, history
        self.run: Any = None
        self._users_run: Any = None
        self._online: OnlineRun | None = None
        self._crossed: dict[str, int] = {}

    @property
    def runs(self) -> list[Any]:
        """The W&B runs that are logged to."""
        return [run for run in (self.run, self._users_run) if run is not None]

    @dispensable
    def on_train_start(self, *_: Any) -> None:
        self._users_run, self.run = wandb_session.open_runs(
            self.settings, self.folder, without_folders(hidden(self.config)), self._online
        )
        for run in self.runs:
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

    @dispensable
    def on_rollout_end(self, report: RolloutReport) -> None:
        if not self.runs:
            return
        count = len(report.episodes)
        stride = math.ceil(count / MOST_ROWS_A_ROLLOUT) or 1
        for index in range((count - 1) % stride, count, stride):
            episode = report.episodes[index]
            row = {
                "episode": episode.number,
                "env_steps": episode.env_steps,
                "cycle": self.data.progress.cycles + 1,
                "train/return": episode.total_reward,
                "train/moving_average": report.moving_averages[index],
                "train/length": episode.length,
                "train/epsilon": episode.epsilon,
            }
            if index == count - 1:
                row |= self._new_crossings()
                row |= {} if report.loss is None else {"train/loss": report.loss}
            self._log(row)

    @dispensable
    def on_cycle_end(self, report: CycleReport) -> None:
        if not self.runs:
            return
        row: dict[str, Any] = {f"fit/{name}": value for name, value in report.fit.items()}
        evaluations = self.evaluation.history if self.evaluation else []
        if evaluations and evaluations[-1]["cycle"] == self.data.progress.cycles:
            row["eval/greedy_return"] = evaluations[-1]["mean"]
        if potential := report.fitted:
            row |= _weights(potential)
            columns = column_names(potential.features)
            if self.history and not self.history.has_failed and len(columns) <= MOST_NAMED_EFFECTS:
                main = self.history.history.effects[-1].tolist()
                row |= {f"effects/{name}": x for name, x in zip(columns, main, strict=True)}
        self._log_now(row)

    @dispensable
    def show_picture(self, name: str, path: Path) -> None:
        if self.runs:
            import wandb

            self._log_now({f"plots/{name}": wandb.Image(str(path))})

    @dispensable
    def show_effects(self, effects: Effects) -> None:
        if self.runs:
            import wandb

            rows = effect_rows(effects, effects.ranked()[:MOST_TABLE_ROWS])
            names = [name for name in EffectRow._fields if name not in ("low", "high")]
            cells = [[getattr(row, name) for name in names] for row in rows]
            with wandb_session.environment(WANDB_DATA_DIR=Path(self.runs[0].dir).parent):
                # W&B stages a table in a file, which belongs with the run until it is uploaded.
                self._log_now({"effects_table": wandb.Table(list(names), cells)})

    def on_train_end(self, *_: Any) -> None:
        self._finish(exit_code=0)

    def on_exception(self, *_: Any) -> None:
        self._finish(exit_code=1)

    def state_dict(self) -> dict[str, Any]:
        return self._online._asdict() if self._online else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._online = OnlineRun(**state_dict)

    def _log_now(self, row: dict[str, Any]) -> None:
        progress = self.data.progress
        axes = {"episode": len(self.data.episodes), "env_steps": progress.steps}
        self._log({**axes, "cycle": progress.cycles, **row})

    def _log(self, row: dict[str, Any]) -> None:
        for run in self.runs:
            run.log(dict(row))

    def _new_crossings(self) -> dict[str, int]:
        crossed = {
            f"crossing/{x}": at for x, at in self.loop.crossings.by_threshold().items() if at
        }
        new = {name: at for name, at in crossed.items() if name not in self._crossed}
        self._crossed = crossed
        return new

    def _finish(self, exit_code: int) -> None:
        run, self.run, self._users_run = self.run, None, None
        if run is not None:
            wandb_session.finish(run, exit_code)


def _weights(potential: Potential) -> dict[str, Any]:
    """A histogram, and each weight by name if there are few. Of xᵀWx, W's upper triangle."""
    import wandb

    columns, weights = column_names(potential.features), potential.linear
    names = columns
    if (quadratic := potential.quadratic) is not None:
        # With one-hot features alone, W holds the linear terms too.
        is_used = not all(feature.labels for feature in potential.features)
        upper = ((quadratic + quadratic.T) / 2)[np.triu_indices(len(columns))]
        weights, names = np.concatenate([weights, upper]) if is_used else upper, columns * is_used
    row: dict[str, Any] = {"potential/weights": wandb.Histogram(weights.tolist(), num_bins=32)}
    if len(weights) <= MOST_NAMED_WEIGHTS:
        if quadratic is not None:
            names = [*names, *map(" & ".join, combinations_with_replacement(columns, 2))]
        row |= {f"weights/{name}": x for name, x in zip(names, weights.tolist(), strict=True)}
    return row
