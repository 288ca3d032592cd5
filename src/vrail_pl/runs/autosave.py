"""Keeping the run folder up to date as training goes on."""

import json
import math
from pathlib import Path
from time import monotonic
from typing import Any

import pytorch_lightning as pl

from vrail_pl._utils.errors import TrainingError
from vrail_pl._utils.files import write_atomically
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import to_stored
from vrail_pl.runs import folder as names
from vrail_pl.runs.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from vrail_pl.runs.signals import DeferredSignals, StopRequested
from vrail_pl.runs.summary import describe_returns
from vrail_pl.training.moments import Moment

_MOST_TIME_SAVING = 0.04


class Autosave(LoopCallback):
    """Writes every file from the checkpoint's state, so a resumed run writes the same files.

    Args:
        folder: The run folder.
        config: The run's settings.
        evaluation: Knows the best policy.
        signals: Once one has come, the run is saved and stopped.
        header: Further entries for the checkpoints' header.
    """

    def __init__(
        self,
        folder: Path,
        config: Config,
        evaluation: GreedyEvaluation,
        signals: DeferredSignals,
        header: dict[str, Any],
    ) -> None:
        self.folder, self.config = folder, config
        self.evaluation, self.signals = evaluation, signals
        self._header = header | {"config": json.dumps(to_stored(config, folder))}
        self._rows = ["episode,env_steps,return,length,epsilon\n"]
        self._has_saved = False
        self._best_written: Moment | None = None
        # Of the policy that this run handed over before it was extended.
        self._finished_at, self._return_to_beat = 0, -math.inf
        if (folder / names.BEST).exists():
            best = read_checkpoint(folder / names.BEST)
            if best["vrail"].get("finished_at") and best["greedy_return"] is not None:
                self._finished_at = best["vrail"]["finished_at"]
                self._return_to_beat = best["greedy_return"]

    def on_train_start(self, *_: Any) -> None:
        self.signals.on_signal = self.data.collector.interrupt
        if self.signals.received:
            self.data.collector.interrupt()
        self._schedule(0.0)

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Checkpoint) -> None:
        progress = self.data.progress
        checkpoint["vrail"] = dict(self._header)
        checkpoint["cycle"], checkpoint["env_steps"] = progress.cycles, progress.steps
        checkpoint["between_cycles"] = progress.between_cycles
        checkpoint["player"] = self.data.player.state_dict()

    def on_pause(self) -> None:
        stopping = self.signals.received
        is_due = monotonic() >= self.deadline or not self.config.checkpoint_seconds
        if stopping or is_due or not self._has_saved:
            self.save()
        if stopping:
            raise self._stop()

    def save(self) -> None:
        """Write the checkpoint, and the files that follow from it."""
        started = monotonic()
        if not all(weights.isfinite().all() for weights in self.loop.parameters()):
            raise TrainingError("The weights are no longer finite. Lower agent.learning_rate.")
        (self.folder / names.SUMMARY).unlink(missing_ok=True)  # It marks a finished run.
        self.trainer.save_checkpoint(self.folder / names.LAST, weights_only=False)
        self._rows += [
            f"{x.number},{x.env_steps},{x.total_reward!r},{x.length},{x.epsilon!r}\n"
            for x in self.data.episodes[len(self._rows) - 1 :]
        ]
        write_atomically(self.folder / names.EPISODES, "".join(self._rows))
        if (best := self._best_so_far()) and best is not self._best_written:
            self._write_best(best)
        self._has_saved = True
        # A large replay is saved less often, rather than taking over the run.
        self._schedule((monotonic() - started) / _MOST_TIME_SAVING)

    def hand_over(self) -> None:
        """After the closing evaluation, write the policy that it chose."""
        if not self.evaluation.results:
            raise self._stop()
        assert self.evaluation.best is not None
        self._write_best(self.evaluation.best, finished_at=self.data.progress.steps)

    def _stop(self) -> StopRequested:
        if returns := self.evaluation.unfinished:
            return StopRequested(f"The greedy return so far: {describe_returns(*returns)}")
        return StopRequested()

    def _schedule(self, least_seconds: float) -> None:
        if seconds := self.config.checkpoint_seconds:
            self.deadline = monotonic() + max(seconds, least_seconds)

    def _best_so_far(self) -> Moment | None:
        """What an unfinished run hands over. None keeps what it handed over when it finished."""
        best, history = self.evaluation.best, self.evaluation.history
        best = None if best is None or best.cut_off else best
        evaluated_at = max(self._finished_at, history[-1]["env_steps"] if history else 0)
        # Most of the learning came after the last evaluation, which therefore says little.
        is_outdated = 2 * evaluated_at < self.data.progress.steps
        if self._finished_at and not is_outdated:
            is_new = best and best.env_steps > self._finished_at
            if not (best and is_new and (best.greedy_return or 0) >= self._return_to_beat):
                return None
        self._finished_at = 0
        if best and not is_outdated:
            return best
        now = Moment.now(self.loop, self.data)
        if now.env_steps:
            now.make_fit(self.loop, self.data.sample_states)
        return now

    def _write_best(self, best: Moment, **header: Any) -> None:
        header = self.loop.checkpoint_header() | self._header | header
        # With these, `BiLevelLoop.load_from_checkpoint` opens it too.
        lightning = {
            "hyper_parameters": dict(self.loop.hparams),
            "pytorch-lightning_version": pl.__version__,
        }
        write_checkpoint({**vars(best), **lightning, "vrail": header}, self.folder / names.BEST)
        # A best policy from format version 1 has no fit, and its potential.json is already there.
        is_fitted = best.fit is not None or self.loop.estimator is None
        if is_fitted and (potential := best.potential(self.loop, self.config.env.name)):
            potential.save(self.folder / names.POTENTIAL)
        self._best_written = best
