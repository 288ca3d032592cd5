"""Periodic greedy evaluation: the best weights, the potential to export, and when it was solved."""

import copy
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl

from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.config.settings import EvaluationSettings
from vrail_pl.envs.making import make_env
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.evaluation import Evaluator
from vrail_pl.training.loop import CycleReport, RolloutReport

PASSES_TO_SOLVE = 3


class GreedyEvaluation(LoopCallback):
    """`settings` are those of a config's `evaluation` group. Logs `greedy_return`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = EvaluationSettings.checked(settings)
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] | None = None  # An entry of `history`, with the `state_dict`.
        self.exported_potential: str | None = None
        self._passes: list[dict[str, int]] = []

    def setup(self, trainer: pl.Trainer, pl_module: Any, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        env = make_env(self.data.env_settings, other_than=self.data.env)
        self.evaluator = Evaluator(
            self.loop.agent, env, self.data.function, self.data.collector.seed
        )

    def teardown(self, *_: Any, **__: Any) -> None:
        self.evaluator.env.close()

    @property
    def solved_at(self) -> dict[str, int] | None:
        """The episode, steps and updates at the first of three passing checks in a row."""
        return self._passes[0] if len(self._passes) >= PASSES_TO_SOLVE else None

    def on_rollout_end(self, report: RolloutReport) -> None:
        is_whole = report.episodes and self.data.collector.between_rollouts
        if is_whole and self._is_unsolved() and self.evaluator.table:
            self._check_solved(self.evaluator.exact_return())

    def on_cycle_end(self, report: CycleReport) -> None:
        settings, progress = self.settings, self.data.progress
        if not settings.every_cycles or progress.cycles % settings.every_cycles:
            if self.best is None:
                self._export(report.fitted, None)
            return
        returns = self.evaluator.play(settings.episodes, settings.steps)
        self.loop.log("greedy_return", returns.mean, on_step=False, on_epoch=True, batch_size=1)
        entry = {"cycle": progress.cycles, "env_steps": progress.steps, **returns._asdict()}
        self.history.append(entry)
        if self.best is None or returns.mean >= self.best["mean"]:
            self.best = {**entry, "state_dict": copy.deepcopy(self.loop.state_dict())}
        # Later values have had longer to settle, so they win whenever their return ties.
        lowest_tie = self.best["mean"] if self.best["low"] is None else self.best["low"]
        if returns.mean >= lowest_tie:
            self._export(report.fitted, returns.mean)
        if self._is_unsolved() and not self.evaluator.table:
            self._check_solved(returns.mean)

    def on_train_start(self, *_: Any) -> None:
        self.on_pause()

    def on_pause(self) -> None:
        if self.settings.stop_when_solved and self.solved_at:
            self.trainer.should_stop = True

    def _export(self, fitted: Potential | None, greedy_return: float | None) -> None:
        if fitted:
            source = {
                "env": self.data.env_settings.name,
                "cycle": self.data.progress.cycles,
                "env_steps": self.data.progress.steps,
                "return": greedy_return,
            }
            self.exported_potential = replace(fitted, source=source).to_json()

    def _is_unsolved(self) -> bool:
        return self.settings.solved_return is not None and not self.solved_at

    def _check_solved(self, greedy_return: Any) -> None:
        if greedy_return < self.settings.solved_return:
            self._passes.clear()
            return
        counts = len(self.data.episodes), self.data.progress.steps, self.loop.updates
        self._passes.append(dict(zip(("episode", "env_steps", "updates"), counts, strict=True)))

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": self.history,
            "best": self.best,
            "exported_potential": self.exported_potential,
            "passes": self._passes,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self.best = state_dict["history"], state_dict["best"]
        self.exported_potential, self._passes = (
            state_dict["exported_potential"],
            state_dict["passes"],
        )
