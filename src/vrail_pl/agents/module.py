"""What an agent needs to run under a `Trainer`, alone or inside the loop."""

from typing import Any

import numpy as np

from vrail_pl._utils.clock import step_clock
from vrail_pl._utils.errors import InputError
from vrail_pl._utils.lightning import LightningModule
from vrail_pl.agents import metrics
from vrail_pl.agents.evaluation import FIRST_HELD_OUT_EPISODE, Evaluator
from vrail_pl.config.settings import LoopSettings
from vrail_pl.replay.collector import Collector
from vrail_pl.replay.datamodule import EvaluationBatch, Refit

_NEEDS_DATA = (
    "There is no environment to play in. Give the Trainer a ReplayDataModule, as in "
    "trainer.{}(model, datamodule=ReplayDataModule('CartPole-v1'))."
)
_WINDOW = LoopSettings().window


class PlayingModule(LightningModule):
    """A module that takes its batches from a `ReplayDataModule`.

    Validation plays the greedy policy and logs `eval/greedy_return`. Testing plays other episodes,
    and logs `test/greedy_return`. Callbacks may monitor either as `greedy_return`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False

    def playing_agent(self) -> Any:
        """The `Agent` whose policy is evaluated."""
        return self

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.trainer.precision != "32-true":
            raise InputError(
                f'Agents learn in float32, not {self.trainer.precision}. Use precision="32-true".'
            )
        if self.trainer.world_size > 1:
            raise InputError("An agent learns on one device. Use devices=1 and num_nodes=1.")

    def on_fit_start(self) -> None:
        # Before the first checkpoint, so that a start that fails leaves nothing behind.
        if collector := getattr(self.trainer.datamodule, "collector", None):  # type: ignore[attr-defined]
            collector.prepare_for(self.playing_agent())

    def train_dataloader(self) -> Any:
        raise InputError(_NEEDS_DATA.format("fit"))

    def val_dataloader(self) -> Any:
        if self.trainer.state.fn == "fit":
            return []
        raise InputError(_NEEDS_DATA.format("validate"))

    def test_dataloader(self) -> Any:
        raise InputError(_NEEDS_DATA.format("test"))

    def validation_step(self, batch: EvaluationBatch, batch_idx: int) -> None:
        trainer, collector = self.trainer, batch.collector
        if trainer.state.fn != "fit":
            self._log_results(batch, self._play(batch, "eval", 0))
            return
        # Training's unfinished episode would have to be played again, so the last value stands.
        is_costly = collector.holds_player and "greedy_return" in trainer.callback_metrics
        if not (trainer.sanity_checking or is_costly):
            metrics.log_rows(trainer, [metrics.axes(collector) | self._play(batch, "eval", 0)])

    def test_step(self, batch: EvaluationBatch, batch_idx: int) -> None:
        self._log_results(batch, self._play(batch, "test", FIRST_HELD_OUT_EPISODE))

    def configure_optimizers(self) -> Any:
        return step_clock()

    def advance_global_step(self) -> None:
        """Step the first optimiser, which has no gradients. `ModelCheckpoint` waits for this."""
        optimizers: Any = self.optimizers()
        (optimizers[0] if isinstance(optimizers, list) else optimizers).step()

    def _play(self, batch: EvaluationBatch, group: str, first_episode: int) -> metrics.Row:
        collector = batch.collector
        collector.give_up_place()
        evaluator = Evaluator(self.playing_agent(), collector.player, collector.seed)
        if self.trainer.state.fn != "fit":
            evaluator.copies = collector.lend_copies()
        returns = evaluator.play(batch.episodes, batch.steps, first_episode)
        return {f"{group}/greedy_return": returns.mean, f"{group}/cut_off": returns.cut_off}

    def _log_results(self, batch: EvaluationBatch, row: metrics.Row) -> None:
        """Through `self.log`, whose values `validate` and `test` return. `step` is their axis."""
        row = metrics.with_short_names(row) | {"step": batch.collector.progress.steps}
        self.log_dict({name: float(x) for name, x in row.items()}, batch_size=1)


class AgentModule(PlayingModule):
    """Lightning's hooks, for a subclass that follows the `Agent` protocol."""

    def __init__(self) -> None:
        super().__init__()
        self._epoch_returns: list[float] = []

    def play(self, collector: Collector) -> dict[str, float]:
        raise NotImplementedError

    def training_step(self, batch: Collector | Refit, batch_idx: int) -> None:
        if isinstance(batch, Refit):
            batch.skip()
            if self._epoch_returns:
                row = {"return": float(np.mean(self._epoch_returns))}
                metrics.log_rows(self.trainer, [metrics.axes(batch.collector) | row])
            self._epoch_returns = []
            return
        batch.prepare_for(self)
        first = batch.progress.rollout_first_episode
        loss = self.play(batch).get("loss")
        self._epoch_returns += [episode.total_reward for episode in batch.episodes[first:]]
        averages = metrics.moving_averages(batch.episodes, _WINDOW, first).tolist()
        closing = {} if loss is None else {"train/loss": loss}
        metrics.log_rows(self.trainer, metrics.rollout_rows(batch, first, averages, closing))
        self.advance_global_step()
