"""Keeping the run folder up to date as training goes on."""

import json
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from time import monotonic
from typing import Any

import numpy as np

from vrail_pl._utils.errors import TrainingError
from vrail_pl._utils.files import write_atomically
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.config.loading import as_plain
from vrail_pl.config.settings import Config
from vrail_pl.runs import folder as names
from vrail_pl.runs.checkpoints import Checkpoint, write_checkpoint
from vrail_pl.runs.signals import DeferredSignals, StopRequested
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.evaluation import FIRST_HELD_OUT_EPISODE

CONVERGENCE_EPISODES = 100
_MOST_TIME_SAVING = 0.04
_PACKAGES = ("vrail-pl", "torch", "pytorch-lightning", "gymnasium", "numba", "numpy")


class Recorder(LoopCallback):
    """Everything is written from the checkpoint's state, so a resumed run writes the same files."""

    def __init__(
        self, folder: Path, config: Config, evaluation: GreedyEvaluation, signals: DeferredSignals
    ) -> None:
        self.folder, self.config = folder, config
        self.evaluation, self.signals = evaluation, signals
        self.has_finished = False
        self._next_save = 0.0
        self._header: dict[str, Any] = {}
        self._rows = ["episode,env_steps,return,length,epsilon\n"]
        self._best_written: object = None

    def on_train_start(self, *_: Any) -> None:
        self.signals.on_signal = lambda: setattr(self.data.collector, "paused", True)
        self.data.collector.paused = bool(self.signals.received)

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Checkpoint) -> None:
        checkpoint["vrail"] = self._header = {
            **self.loop.checkpoint_header(),
            "config": json.dumps(as_plain(self.config)),
        }

    def on_pause(self) -> None:
        stopping = self.signals.received
        if stopping or monotonic() >= self._next_save:
            self._save()
        if stopping:
            raise StopRequested

    def on_train_end(self, *_: Any) -> None:
        self._save()
        write_atomically(self.folder / names.SUMMARY, json.dumps(self._summary(), indent=1) + "\n")
        self.has_finished = True

    def _save(self) -> None:
        started = monotonic()
        if not all(weights.isfinite().all() for weights in self.loop.parameters()):
            raise TrainingError("The weights are no longer finite. Lower agent.learning_rate.")
        (self.folder / names.SUMMARY).unlink(missing_ok=True)  # It marks a finished run.
        self.trainer.save_checkpoint(self.folder / names.LAST, weights_only=False)
        new_episodes = self.data.episodes[len(self._rows) - 1 :]
        self._rows += [
            f"{n},{steps},{total!r},{length},{eps!r}\n"
            for n, steps, total, length, eps in new_episodes
        ]
        write_atomically(self.folder / names.EPISODES, "".join(self._rows))
        if potential := self._potential():
            write_atomically(self.folder / names.POTENTIAL, potential)
        if (best := self.evaluation.best) is not self._best_written:
            assert best is not None
            write_checkpoint({**best, "vrail": self._header}, self.folder / names.BEST)
            self._best_written = best
        if seconds := self.config.checkpoint_seconds:
            # A large replay is saved less often, rather than taking over the run.
            self._next_save = monotonic() + max(
                seconds, (monotonic() - started) / _MOST_TIME_SAVING
            )

    def _potential(self) -> str | None:
        if self.evaluation.exported_potential:
            return self.evaluation.exported_potential
        potential = self.loop.potential()
        return potential.to_json() if potential else None

    def _summary(self) -> dict[str, Any]:
        loop, evaluator, settings = self.loop, self.evaluation.evaluator, self.config.evaluation
        returns = [episode.total_reward for episode in self.data.episodes[-CONVERGENCE_EPISODES:]]
        recent_return = float(np.mean(returns)) if returns else None
        converged = None
        if settings.converged_return is not None:
            converged = recent_return is not None and recent_return > settings.converged_return
        final = None
        if settings.final_episodes:
            final = evaluator.play(
                settings.final_episodes, settings.final_steps, FIRST_HELD_OUT_EPISODE
            )
        exported = self._potential()
        features = self.data.task.features
        potential = (
            Potential.from_json(exported).over(features) if exported else loop.potential_function()
        )
        return {
            "env": self.config.env.name,
            "seed": self.config.seed,
            "cycles": self.data.progress.cycles,
            "episodes": len(self.data.episodes),
            "env_steps": self.data.progress.steps,
            "updates": loop.updates,
            "train_seconds": loop.stopwatch.seconds,
            "crossings": loop.crossings.by_threshold(),
            "recent_return": recent_return,
            "converged": converged,
            "solved_at": self.evaluation.solved_at,
            "greedy_return": final._asdict() if final else None,
            "exact_return": evaluator.exact_return(),
            "potential_r2": evaluator.exact_r2(potential)
            if loop.estimator or loop.frozen
            else None,
            "evaluations": self.evaluation.history,
            "versions": {"python": python_version(), **{name: version(name) for name in _PACKAGES}},
        }
