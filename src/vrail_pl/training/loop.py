"""The bi-level loop: the RL stage and the DL stage, in turn, under one `Trainer.fit`."""

import copy
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from vrail_pl._utils.clock import Stopwatch, step_clock
from vrail_pl._utils.errors import TrainingError
from vrail_pl._utils.generators import borrowed_global_generators
from vrail_pl.agents import metrics
from vrail_pl.agents.module import PlayingModule
from vrail_pl.agents.protocol import Agent, agent_values
from vrail_pl.config.settings import LoopSettings
from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.features.feature import locate
from vrail_pl.features.task import States, Task
from vrail_pl.replay.collector import Collector, Episode
from vrail_pl.replay.datamodule import Refit
from vrail_pl.shaping.potential import Potential, PotentialFunction
from vrail_pl.training import parts

FORMAT_VERSION = 2

_DEFAULT = LoopSettings()
_NO_STATES = States(np.zeros((0, 0), np.float32))
_METRICS_OF_VERSION_1 = "moving_average.", "crossings."


class RolloutReport(NamedTuple):
    """What a rollout did."""

    episodes: list[Episode]
    moving_averages: list[float]  # after each of them
    loss: float | None


class CycleReport(NamedTuple):
    """What the refit at the end of a cycle did."""

    states: States  # those that were fitted: none if the potential is not learned
    fit: dict[str, float]  # r2 and rmse, or nothing
    # The linear or quadratic fit itself. The potential that shapes the rewards trails behind it.
    fitted: Potential | None = None


class BiLevelLoop(PlayingModule):
    """An agent under a potential that is learned, frozen or absent. An epoch is one cycle.

    Callbacks find a `RolloutReport` or a `CycleReport` in each batch's `outputs["report"]`.

    Args:
        agent: Any module that follows the `Agent` protocol. A dict holds the keywords of a
            `DQNAgent`, which is then made for the data module's task; `"kind": "TabularAgent"`
            among them makes that instead. None is the default `DQNAgent`.
        potential: An estimator to refit after each cycle, a frozen potential, or none. A dict
            holds the keywords of a `PotentialEstimator` over the task's features.
        step: The share of the way that the shaping potential moves to each new fit.
        fit_value: `shaped` fits max Q′ in place of max Q′ + Φ, as the paper's code does.
        window: The episodes in the moving average of returns.
        thresholds: Levels of that average whose first crossing is recorded.
    """

    def __init__(
        self,
        agent: dict[str, Any] | Agent | None = None,
        potential: dict[str, Any] | PotentialEstimator | Potential | None = None,
        *,
        step: float = _DEFAULT.step,
        fit_value: Literal["unshaped", "shaped"] = _DEFAULT.fit_value,
        window: int = _DEFAULT.window,
        thresholds: Sequence[float] = _DEFAULT.thresholds,
    ) -> None:
        given = locals()
        super().__init__()
        self.settings = LoopSettings.checked({x: given[x] for x in LoopSettings.model_fields})
        self.crossings = metrics.Crossings(self.settings.thresholds, self.settings.window)
        self.stopwatch, self.updates = Stopwatch(), 0
        # Hooks, since a parent that loads its state does not call its children's `load_state_dict`.
        self.register_load_state_dict_pre_hook(_drop_stored_metrics)
        self.register_load_state_dict_post_hook(_hand_over_potential)
        # An agent that is still to be made waits for the data module's task.
        self._unbuilt: tuple[Any, Any] | None = {} if agent is None else agent, potential
        if not parts.needs_task(self._unbuilt[0]):
            self._build(None)

    def _build(self, task: Task | None) -> None:
        assert self._unbuilt is not None
        (agent, potential), self._unbuilt = self._unbuilt, None
        self.agent: Agent = parts.built(agent, "agent", task)
        potential = parts.built(potential, "potential", self.agent.task)
        self.estimator = potential if isinstance(potential, PotentialEstimator) else None
        self.frozen = potential if isinstance(potential, Potential) else None
        described = {"agent": parts.described(self.agent), "potential": parts.described(potential)}
        self.save_hyperparameters(described | self.settings.model_dump(mode="json"), logger=False)
        self.hand_over_potential()

    def playing_agent(self) -> Agent:
        return self.agent

    def setup(self, stage: str) -> None:
        # With `super()` in this frame, Lightning 2.5 takes it for `__init__` as it saves hparams.
        PlayingModule.setup(self, stage)
        if self._unbuilt:
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            self._build(data.task if data else self.train_dataloader())

    def on_fit_start(self) -> None:
        super().on_fit_start()
        shown = {name: parts.without_task(self.hparams[name]) for name in ("agent", "potential")}
        for logger in self.trainer.loggers:
            logger.log_hyperparams({**self.hparams, **shown})

    def training_step(self, batch: Collector | Refit, batch_idx: int) -> dict[str, Any]:
        report = self._dl_stage(batch) if isinstance(batch, Refit) else self._rl_stage(batch)
        self.advance_global_step()
        return {"report": report}

    def _rl_stage(self, collector: Collector) -> RolloutReport:
        first = collector.progress.rollout_first_episode
        loss = self._play_rollout(collector)
        averages = metrics.moving_averages(collector.episodes, self.settings.window, first).tolist()
        closing = self.crossings.update(collector.episodes)
        closing |= {} if loss is None else {"train/loss": loss}
        metrics.log_rows(self.trainer, metrics.rollout_rows(collector, first, averages, closing))
        return RolloutReport(collector.episodes[first:], averages, loss)

    def _play_rollout(self, collector: Collector) -> float | None:
        """Pauses fall inside the batch, so Lightning's counts never depend on the clock.

        Returns the mean loss.
        """
        progress, losses, weights = collector.progress, list[float](), list[float]()
        callbacks: list[Any] = [x for x in self.trainer.callbacks if hasattr(x, "on_steps")]  # type: ignore[attr-defined]
        collector.prepare_for(self.agent)
        while True:
            due = [_next_multiple(progress.steps, x.every_steps) for x in callbacks]
            deadline = min((x.deadline for x in callbacks), default=math.inf)
            collector.pause_at(min(due, default=sys.maxsize), deadline)
            with self.stopwatch.running():
                learned = self.agent.play(collector)
            collector.pause_at(sys.maxsize, math.inf)
            self.updates += int(learned.get("updates", 0))
            if "loss" in learned:
                losses.append(learned["loss"])
                weights.append(learned.get("updates") or 1)
            for callback, step in zip(callbacks, due, strict=True):
                if progress.steps >= step:
                    callback.on_steps()
            if not collector.is_paused or self.trainer.should_stop:
                return float(np.average(losses, weights=weights)) if losses else None
            for callback in callbacks:
                callback.on_pause()

    def _dl_stage(self, refit: Refit) -> CycleReport:
        if self.estimator is None:
            refit.skip()
            return CycleReport(_NO_STATES, {})
        with self.stopwatch.running():
            states = refit.take_states()
            fit = self._fit(self.estimator, states, self.settings.step)
            self.agent.set_potential(self.potential_function(), states)
        row = {f"fit/{name}": value for name, value in fit.items()}
        metrics.log_rows(self.trainer, [metrics.axes(refit.collector) | row])
        fitted = self.estimator.last_fit
        return CycleReport(states, fit, fitted and replace(fitted, gamma=self.agent.gamma))

    def _fit(self, estimator: PotentialEstimator, states: States, step: float) -> dict[str, float]:
        values = agent_values(self.agent, states)
        if not np.isfinite(values).all():
            raise TrainingError("The agent's values are no longer finite.")
        if self.settings.fit_value == "shaped":
            values -= self.potential_function()(states.values)
        seen = states.values.take(locate(estimator.features, self.agent.task.features), axis=1)
        return estimator.fit(seen, values, step)

    def fitted_estimator(
        self, sample_states: Callable[[], States], *, between_cycles: bool = False
    ) -> PotentialEstimator | None:
        """A copy of the estimator, fitted in full to the agent as it is. Training is not affected.

        Args:
            sample_states: Gives the states to fit on.
            between_cycles: Whether the agent has not played since the last refit.
        """
        if self.estimator is None:
            return None
        estimator = copy.deepcopy(self.estimator)
        if not (between_cycles and self.settings.step == 1):
            with borrowed_global_generators(0), torch.enable_grad():
                self._fit(estimator, sample_states(), 1.0)
        return estimator

    def potential(self) -> Potential | None:
        """The potential that shapes the rewards now, frozen. None for a custom form."""
        if self.estimator:
            return self.estimator.potential(self.agent.gamma)
        return self.frozen or Potential.flat(0.0, self.agent.gamma)

    def potential_function(self) -> PotentialFunction:
        """The potential that shapes the rewards now, as a function of the task's features."""
        source: Any = self.estimator or self.potential()
        return source.over(self.agent.task.features)

    def hand_over_potential(self) -> None:
        """Give the agent the present potential, leaving its own values as they are."""
        if self.estimator or self.frozen:
            self.agent.set_potential(self.potential_function())

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """The agent steps its own optimiser. It is listed so that Lightning saves its state."""
        own = (
            self.agent.configure_optimizers() if hasattr(self.agent, "configure_optimizers") else []
        )
        return [step_clock(), *(own if isinstance(own, list) else [own])]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault("vrail", {}).update(self.checkpoint_header())

    def checkpoint_header(self) -> dict[str, Any]:
        """What a checkpoint says about the loop, beside its weights."""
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


def _next_multiple(steps: int, every: int | None) -> int:
    return (steps // every + 1) * every if every else sys.maxsize


def _drop_stored_metrics(loop: BiLevelLoop, state: dict[str, Any], prefix: str, *_: Any) -> None:
    retired = tuple(prefix + name for name in _METRICS_OF_VERSION_1)
    for key in [key for key in state if key.startswith(retired)]:
        del state[key]


def _hand_over_potential(loop: BiLevelLoop, _: Any) -> None:
    loop.hand_over_potential()
