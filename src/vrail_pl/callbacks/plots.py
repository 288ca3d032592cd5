"""Drawing a run's pictures into a folder."""

from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from vrail_pl._utils.worker import Worker
from vrail_pl.agents import metrics
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.budget import Budget
from vrail_pl.callbacks.effects import EffectHistory, replayed_visits
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.optional import OptionalJob, warns_on_failure
from vrail_pl.callbacks.plot_writer import PlotWriter
from vrail_pl.callbacks.wandb import WandbLogging
from vrail_pl.explain.analysis import explain_values
from vrail_pl.features.feature import column_names
from vrail_pl.report import plots
from vrail_pl.report.figures import Picture
from vrail_pl.report.tables import EffectRow, effect_rows
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.loop import CycleReport

_STATES = 4000


class Plots(OptionalJob, LoopCallback):
    """Draws a run's learning curve and what its agent values, when training ends.

    Args:
        folder: Where the pictures go.
        budget: The run's, by which the earlier pictures are spaced.
        times: How often a linear or quadratic potential's weights are drawn, the end included.
        evaluation: Has the policy that the run hands over. Without it the last is drawn.
        history: Has the effects by cycle.
        logger: Is handed each picture, and the table of effects.
        worker: Does the drawing, and must be the logger's. By default that happens at once.
    """

    job = PlotWriter.job

    def __init__(
        self,
        folder: str | PathLike[str],
        budget: Budget,
        times: int = 4,
        *,
        evaluation: GreedyEvaluation | None = None,
        history: EffectHistory | None = None,
        logger: WandbLogging | None = None,
        worker: Worker | None = None,
    ) -> None:
        self.folder, self.budget, self.times = Path(folder).resolve(), budget, times
        self.evaluation, self.history, self.logger = evaluation, history, logger
        self._writer = PlotWriter(self.folder, logger.writer if logger else None)
        self._worker = worker or Worker()
        self._drawn, self._has_drawn_training = 0, False

    @warns_on_failure
    def on_train_start(self, *_: Any) -> None:
        self._drawn, self._has_drawn_training = self._due(), False
        self._worker.adopt(self._writer)

    @warns_on_failure
    def on_cycle_end(self, report: CycleReport) -> None:
        if self._drawn < self._due() < self.times and report.fitted:
            self._drawn, cycle = self._due(), self.data.progress.cycles
            self._draw_weights(report.fitted, cycle, f"weights-cycle-{cycle:04}")

    @warns_on_failure
    def draw_training(self) -> None:
        """The pictures that need no closing evaluation, and so can be drawn during it."""
        self._has_drawn_training = True
        if self.data.episodes:
            returns = np.array([episode.total_reward for episode in self.data.episodes])
            settings = self.loop.settings
            curve = plots.learning_curve(returns, settings.window, settings.thresholds)
            self._draw("learning_curve", curve)
        if self.history and self.history.history.cycles:
            names = column_names(self.data.task.potential_features)
            self._draw("effects_by_cycle", plots.history_plot(self.history.history, names))

    @warns_on_failure
    def on_train_end(self, *_: Any) -> None:
        if not self._has_drawn_training:
            self.draw_training()
        exported = self.evaluation and self.evaluation.exported_potential
        if potential := Potential.from_json(exported) if exported else self.loop.potential():
            cycle = potential.source.get("cycle", self.data.progress.cycles)
            self._draw_weights(potential, cycle, "weights")
        self._draw_values()

    def _due(self) -> int:
        return int(self.budget.spent * self.times + 1e-9)

    def _draw_weights(self, potential: Potential, cycle: int, stem: str) -> None:
        if len(potential.linear):
            title = (
                f"Raw weights after cycle {cycle}" if self.loop.estimator else "Frozen raw weights"
            )
            self._draw("weights", plots.weights_plot(potential, title), stem)

    def _draw_values(self) -> None:
        agent, evaluation = self.loop.agent, self.evaluation
        with evaluation.holding_best() if evaluation and evaluation.best else nullcontext():
            visits = replayed_visits(agent, self.data.buffer, _STATES)
        found = explain_values("", self.data.task.features, visits, agent.gamma)
        for name, plot, effects in [
            ("effects", plots.effects_plot, found.curves or found.pairs),
            ("curves", plots.curves_plot, found.curves),
            ("interactions", plots.interactions_plot, found.pairs),
        ]:
            if effects and not found.has_failed:
                self._draw(name, plot(found))
            else:  # One from before a resume would pass for this policy's.
                (self.folder / f"{name}.png").unlink(missing_ok=True)
        if self.logger:
            self.logger.show_table("effects_table", EffectRow._fields, effect_rows(found))

    def _draw(self, name: str, picture: Picture, stem: str | None = None) -> None:
        axes = metrics.axes(self.data.collector)
        self._worker.send(self._writer.draw, picture, stem or name, name, axes)
