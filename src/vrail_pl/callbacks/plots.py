"""Drawing a run's pictures into a folder."""

from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from matplotlib.figure import Figure

from vrail_pl._utils.files import write_atomically
from vrail_pl.callbacks.budget import Budget
from vrail_pl.callbacks.effects import EffectHistory
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.optional import OptionalCallback, dispensable
from vrail_pl.explain.attribution import Attribution
from vrail_pl.explain.effects import Effects
from vrail_pl.explain.reference import visited_slots
from vrail_pl.report import plots
from vrail_pl.report.figures import png
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.loop import CycleReport


class Audience(Protocol):
    def show_picture(self, name: str, path: Path) -> None: ...

    def show_effects(self, effects: Effects) -> None: ...


class Plots(OptionalCallback):
    """Draws the weights about `times` times, the last at the end with every other picture.

    Each is drawn once, and `audience` is handed the file.
    """

    job = "Plotting"

    def __init__(
        self,
        folder: str | PathLike[str],
        budget: Budget,
        times: int = 4,
        *,
        evaluation: GreedyEvaluation | None = None,
        history: EffectHistory | None = None,
        audience: Audience | None = None,
    ) -> None:
        self.folder, self.budget, self.times = Path(folder), budget, times
        self.evaluation, self.history, self.audience = evaluation, history, audience
        self._drawn = 0

    def on_train_start(self, *_: Any) -> None:
        self._drawn = self._due()

    @dispensable
    def on_cycle_end(self, report: CycleReport) -> None:
        if self._drawn < self._due() < self.times and report.fitted:
            self._drawn, cycle = self._due(), self.data.progress.cycles
            self._draw_weights(report.fitted, cycle, f"weights-cycle-{cycle:04}")

    @dispensable
    def on_train_end(self, *_: Any) -> None:
        if self.data.episodes:
            returns = np.array([episode.total_reward for episode in self.data.episodes])
            settings = self.loop.settings
            curve = plots.learning_curve(returns, settings.window, settings.thresholds)
            self._save("learning_curve", curve)
        if self.loop.estimator or (self.loop.frozen and self.loop.frozen.features):
            exported = self.evaluation and self.evaluation.exported_potential
            potential = Potential.from_json(exported) if exported else self.loop.potential()
            if potential:
                cycle = potential.source.get("cycle", self.data.progress.cycles)
                self._draw_weights(potential, cycle, "weights")
            self._draw_effects(potential)

    def _due(self) -> int:
        return int(self.budget.spent * self.times + 1e-9)

    def _draw_weights(self, potential: Potential, cycle: int, stem: str) -> None:
        title = f"Raw weights after cycle {cycle}" if self.loop.estimator else "Frozen raw weights"
        self._save("weights", plots.weights_plot(potential, title), stem)

    def _draw_effects(self, potential: Potential | None) -> None:
        task, buffer = self.data.task, self.data.buffer
        function = potential.over(task.features) if potential else self.loop.potential_function()
        visited = buffer.values(visited_slots(buffer))
        effects = Attribution(function, task, visited).effects()
        self._save("effects", plots.effects_plot(effects))
        if effects.is_pair.any():
            self._save("interactions", plots.interactions_plot(effects))
        if self.history and self.history.history.cycles:
            self._save("effects_by_cycle", plots.history_plot(self.history.history, effects))
        if self.audience:
            self.audience.show_effects(effects)

    def _save(self, name: str, figure: Figure, stem: str | None = None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{stem or name}.png"
        write_atomically(path, png(figure))
        if self.audience:
            self.audience.show_picture(name, path)
