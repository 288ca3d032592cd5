"""A callback that hears of rollouts and cycles rather than of batches."""

import math
from typing import Any

from vrail_pl._utils.lightning import Callback
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.training.loop import BiLevelLoop, CycleReport, RolloutReport


class LoopCallback(Callback):
    """A Lightning callback for `BiLevelLoop`.

    Attributes:
        trainer, loop, data: What it is attached to, from `setup` on.
        every_steps: How often `on_steps` is called.
        deadline: A time of `time.monotonic` at which it wants `on_pause`.
    """

    trainer: Any
    loop: BiLevelLoop
    data: ReplayDataModule
    every_steps: int | None = None
    deadline = math.inf

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self.trainer, self.loop, self.data = trainer, pl_module, trainer.datamodule

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, *_: Any) -> None:
        report = outputs["report"]
        if isinstance(report, CycleReport):
            self.on_cycle_end(report)
        else:
            self.on_rollout_end(report)
        self.on_pause()

    def on_rollout_end(self, report: RolloutReport) -> None:
        """After a rollout, or the part of one that the budget allowed."""

    def on_cycle_end(self, report: CycleReport) -> None:
        """After the refit that ends a cycle."""

    def on_steps(self) -> None:
        """At each multiple of `every_steps`, perhaps inside an episode. The run is not changed.

        With an agent that cannot pause at any step, it comes at the end of that rollout.
        """

    def on_metrics(self, row: dict[str, float]) -> None:
        """For each row of metrics that the loggers get."""

    def on_pause(self) -> None:
        """Whenever the run can be saved or stopped. When that is may depend on the clock."""
