"""A callback that hears of rollouts and cycles rather than of batches."""

from typing import Any

import pytorch_lightning as pl

from vrail_pl._utils.lightning import Callback
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.training.loop import BiLevelLoop, CycleReport, RolloutReport


class LoopCallback(Callback):
    trainer: pl.Trainer
    loop: BiLevelLoop
    data: ReplayDataModule

    def setup(self, trainer: pl.Trainer, pl_module: Any, stage: str) -> None:
        self.trainer, self.loop = trainer, pl_module
        self.data = trainer.datamodule  # type: ignore[attr-defined]

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, *_: Any
    ) -> None:
        report = outputs["report"]
        if isinstance(report, CycleReport):
            self.on_cycle_end(report)
        else:
            self.on_rollout_end(report)
        self.on_pause()

    def on_rollout_end(self, report: RolloutReport) -> None:
        pass

    def on_cycle_end(self, report: CycleReport) -> None:
        pass

    def on_pause(self) -> None:
        """After either: a moment at which the run can be saved or stopped."""
