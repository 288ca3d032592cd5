"""The callbacks that show a run to its user."""

from pathlib import Path

import pytorch_lightning as pl

from vrail_pl.callbacks.budget import Budget
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.progress import ProgressDisplay
from vrail_pl.settings import Config


def reporting_callbacks(
    config: Config, folder: Path, budget: Budget, evaluation: GreedyEvaluation
) -> list[pl.Callback]:
    return [ProgressDisplay(budget)] if config.trainer.enable_progress_bar else []
