"""The bi-level loop: the RL stage and the DL stage, in turn, under one `Trainer.fit`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from vrail_pl._utils.clock import Stopwatch, step_clock
from vrail_pl._utils.errors import TrainingError
from vrail_pl._utils.lightning import LightningModule
from vrail_pl.agents.protocol import Agent, agent_values
from vrail_pl.config.settings import LoopSettings
from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.features.feature import locate
from vrail_pl.features.task import States
from vrail_pl.replay.collector import Collector, Episode
from vrail_pl.replay.datamodule import Refit
from vrail_pl.shaping.potential import Potential, PotentialFunction
from vrail_pl.training.metrics import MovingAverage, ThresholdCrossings

FORMAT_VERSION = 1


class RolloutReport(NamedTuple):
    episodes: list[Episode]
    moving_averages: list[float]  # after each of them
    loss: float | None


class CycleReport(NamedTuple):
    states: States
    fit: dict[str, float]  # r2 and rmse, or nothing if the potential is not learned
    # The linear or quadratic fit itself. The potential that shapes the rewards trails behind it.
    fitted: Potential | None = None


class BiLevelLoop(LightningModule):
    """An agent under a potential that is learned, frozen or absent. An epoch is one cycle.

    `settings` are those of a config's `loop` group. Callbacks find a `RolloutReport` or a
    `CycleReport` in each batch's `outputs["report"]`.
    """

    def __init__(
        self, agent: Agent, potential: PotentialEstimator | Potential | None = None, **settings: Any
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = LoopSettings.checked(settings)
        self.agent = agent
        self.estimator = potential if isinstance(potential, PotentialEstimator) else None
        self.frozen = potential if isinstance(potential, Potential) else None
        self.moving_average = MovingAverage(self.settings.window)
        self.crossings = ThresholdCrossings(self.settings.thresholds, self.settings.window)
        self.stopwatch, self.updates = Stopwatch(), 0
        self._loss: float | None = None
        self.hand_over_potential()

    def training_step(self, batch: Collector | Refit, batch_idx: int) -> dict[str, Any]:
        is_refit = isinstance(batch, Refit)
        with self.stopwatch.running():
            report = self._dl_stage(batch) if isinstance(batch, Refit) else self._rl_stage(batch)
        if is_refit:
            self._log_cycle(report)
        optimizers: Any = self.optimizers()
        (optimizers[0] if isinstance(optimizers, list) else optimizers).step()
        return {"report": report}

    def _rl_stage(self, collector: Collector) -> RolloutReport:
        first = len(collector.episodes)
        learned = self.agent.play(collector)
        self.updates += int(learned.get("updates", 0))
        self._loss = learned.get("loss")
        episodes = collector.episodes[first:]
        returns = torch.tensor([episode.total_reward for episode in episodes], dtype=torch.float64)
        averages = self.moving_average.averages_after(returns).tolist()
        self.moving_average.update(returns)
        self.crossings.update(returns)
        return RolloutReport(episodes, averages, self._loss)

    def _dl_stage(self, refit: Refit) -> CycleReport:
        states = refit.take_states()
        if self.estimator is None:
            return CycleReport(states, {})
        values = agent_values(self.agent, states)
        if not np.isfinite(values).all():
            raise TrainingError("The agent's values are no longer finite.")
        if self.settings.fit_value == "shaped":
            values -= self.potential_function()(states.values)
        seen = states.values[:, locate(self.estimator.features, self.agent.task.features)]
        fit = self.estimator.fit(seen, values, self.settings.step)
        self.agent.set_potential(self.potential_function(), states)
        fitted = self.estimator.last_fit
        return CycleReport(states, fit, fitted and replace(fitted, gamma=self.agent.gamma))

    def _log_cycle(self, report: Any) -> None:
        scalars = {f"fit_{name}": value for name, value in report.fit.items()}
        if self.moving_average.count:
            scalars["moving_average"] = float(self.moving_average.compute())
        if self._loss is not None:
            scalars["loss"] = self._loss
        self.log_dict(scalars, on_step=False, on_epoch=True, batch_size=1)

    def potential(self) -> Potential | None:
        """The potential that shapes the rewards now, frozen. None for a custom form."""
        if self.estimator:
            return self.estimator.potential(self.agent.gamma)
        return self.frozen or Potential.flat(0.0, self.agent.gamma)

    def potential_function(self) -> PotentialFunction:
        source: Any = self.estimator or self.potential()
        return source.over(self.agent.task.features)

    def hand_over_potential(self) -> None:
        if self.estimator or self.frozen:
            self.agent.set_potential(self.potential_function())

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """The agent steps its own optimiser. It is listed so that Lightning saves its state."""
        own = (
            self.agent.configure_optimizers() if hasattr(self.agent, "configure_optimizers") else []
        )
        return [step_clock(), *(own if isinstance(own, list) else [own])]

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        result = super().load_state_dict(*args, **kwargs)
        self.hand_over_potential()
        return result

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault("vrail", {}).update(self.checkpoint_header())

    def checkpoint_header(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "task": self.agent.task.model_dump_json(),
            "frozen_potential": self.frozen.to_json() if self.frozen else None,
            "updates": self.updates,
            "train_seconds": self.stopwatch.seconds,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.updates = checkpoint["vrail"]["updates"]
        self.stopwatch.seconds = checkpoint["vrail"]["train_seconds"]
