"""What any agent needs to run alone under a `Trainer`."""

from typing import Any

import numpy as np

from vrail_pl._utils.lightning import LightningModule
from vrail_pl.replay.collector import Collector
from vrail_pl.replay.datamodule import Refit


class AgentModule(LightningModule):
    """Lightning's hooks, for a subclass that follows the `Agent` protocol."""

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False

    def play(self, collector: Collector) -> dict[str, float]:
        raise NotImplementedError

    def training_step(self, batch: Collector | Refit, batch_idx: int) -> None:
        if isinstance(batch, Refit):
            batch.skip()
            return
        first = len(batch.episodes)
        report = self.play(batch)
        returns = [episode.total_reward for episode in batch.episodes[first:]]
        for name, numbers in ("return", returns), ("loss", [report["loss"]] * ("loss" in report)):
            if numbers:
                self.log(name, float(np.mean(numbers)), on_step=False, on_epoch=True, batch_size=1)
        optimizer: Any = self.optimizers()
        optimizer.step()  # With no gradients this only advances global_step.
