"""The callbacks that show a run to its user."""

from pathlib import Path

import pytorch_lightning as pl

from vrail_pl.callbacks.budget import Budget
from vrail_pl.callbacks.effects import EffectHistory
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.plots import Plots
from vrail_pl.callbacks.progress import ProgressDisplay
from vrail_pl.callbacks.wandb import WandbLogging
from vrail_pl.config.loading import as_plain
from vrail_pl.config.settings import Config
from vrail_pl.runs.folder import PLOTS


def reporting_callbacks(
    config: Config, folder: Path, budget: Budget, evaluation: GreedyEvaluation
) -> list[pl.Callback]:
    """In the order they must act: W&B closes its run after the last plots are drawn."""
    shows_progress = config.trainer.enable_progress_bar
    history = EffectHistory()
    wandb = WandbLogging(
        folder,
        config=as_plain(config),
        evaluation=evaluation,
        history=history,
        # A group of unwatched runs is a study, which says where its logs are once for all.
        quiet=config.wandb.group is not None and not shows_progress,
        **dict(config.wandb),
    )
    plots = Plots(
        folder / PLOTS, budget, config.plots, evaluation=evaluation, history=history, audience=wandb
    )
    return [
        history,
        *([plots] if config.plots else []),
        wandb,
        *([ProgressDisplay(budget)] if shows_progress else []),
    ]
