"""One run under Lightning's `Trainer`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.plugins.environments import LightningEnvironment

from vrail_pl._utils.errors import InputError, TrainingError, located
from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.worker import Worker
from vrail_pl.callbacks.budget import Budget
from vrail_pl.callbacks.effects import EffectHistory
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.callbacks.optional import say
from vrail_pl.callbacks.plots import Plots
from vrail_pl.callbacks.progress import ProgressDisplay
from vrail_pl.callbacks.wandb import WandbLogging
from vrail_pl.config import references
from vrail_pl.config.arguments import from_plain
from vrail_pl.config.fields import Component
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import stored_yaml, to_shared
from vrail_pl.envs.playing import Player
from vrail_pl.features.task import Task
from vrail_pl.runs import experience, warm_start
from vrail_pl.runs import folder as names
from vrail_pl.runs.autosave import Autosave
from vrail_pl.runs.checkpoints import RunCheckpointIO, read_checkpoint
from vrail_pl.runs.modules import build_data, build_loop
from vrail_pl.runs.potentials import frozen_potential
from vrail_pl.runs.preflight import open_player
from vrail_pl.runs.process_state import borrowed_process_state
from vrail_pl.runs.resuming import check_resumable, how_to_resume
from vrail_pl.runs.signals import DeferredSignals
from vrail_pl.runs.summary import write_summary
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.moments import Moment


def train(
    config: Config,
    folder: Path,
    player: Player | None,
    signals: DeferredSignals,
    callbacks: Sequence[Any],
    worker: Worker,
) -> None:
    """Train in `folder`, from its checkpoint if it has one.

    Args:
        config: The run's settings.
        folder: The run folder, locked.
        player: The environment, unless a resumed run is to open it.
        signals: Say when to save and stop.
        callbacks: The caller's own.
        worker: Draws the plots and writes to W&B.
    """
    last = folder / names.LAST
    checkpoint = read_checkpoint(last) if last.exists() else None
    header = checkpoint["vrail"] if checkpoint else {}
    if checkpoint:
        check_resumable(config, checkpoint, last)
    if player is None:
        player = open_player(config, Task.model_validate_json(header["task"]))
    source = warm_start.open_source(config) if config.init and not checkpoint else None
    if source:
        player = warm_start.reading_like(source, config, player)
    with player, borrowed_process_state(config):
        data, given = build_data(config, player), header.get("agent_settings")
        loop = build_loop(config, data.task, _frozen_potential(config, checkpoint), given)

        budget = Budget(config.cycles, config.step_cap)
        evaluation = GreedyEvaluation(**dict(config.evaluation))
        evaluation.should_stop = lambda: signals.received
        if source:
            warm_start.start_from(source, config, loop, player)
            experience.carry_over(source, config, loop.agent, data)
            evaluation.initial = Moment.now(loop, data)
            source = None  # It may hold a replay.
        autosave = Autosave(folder, config, evaluation, signals, {"agent_settings": given})
        early, late = _reporting_callbacks(config, folder, budget, evaluation, worker)
        in_order = [
            # The closing evaluation may be long, so nothing is left to lose during it.
            LambdaCallback(on_train_end=lambda *_: autosave.save()),
            *early,
            evaluation,
            LambdaCallback(on_train_end=lambda *_: autosave.hand_over()),
            budget,
            *(_instantiate(x, "Callback") for x in config.trainer.callbacks),
            *callbacks,
            *late,
            autosave,  # Last, to save the others' state after they have acted.
        ]
        trainer = _trainer(config, folder, in_order, RunCheckpointIO(checkpoint))
        write_atomically(folder / names.CONFIG, stored_yaml(config, folder))
        path, checkpoint = last if checkpoint else None, None
        try:
            trainer.fit(loop, datamodule=data, ckpt_path=path)
        except Exception as error:
            if last.exists():
                error.add_note(f"The checkpoint {last} is intact.")
                if not isinstance(error, TrainingError):  # It would only diverge again.
                    error.add_note(how_to_resume(config, folder))
            raise
        if not evaluation.results:  # Lightning skips a fit whose time is already up.
            raise InputError("The run has used its trainer.max_time. Raise that to go on.")
        if not worker.wait():
            say("warning: The process for plots and W&B died, so some of them are missing.")
        write_summary(folder, config, evaluation)


def _reporting_callbacks(
    config: Config, folder: Path, budget: Budget, evaluation: GreedyEvaluation, worker: Worker
) -> tuple[list[Any], list[Any]]:
    """Those that act before the closing evaluation, and those after it. W&B follows the plots."""
    shows_progress = config.trainer.enable_progress_bar
    history = EffectHistory()
    wandb = WandbLogging(
        folder,
        config=to_shared(config),
        evaluation=evaluation,
        history=history,
        video=config.plots > 0,
        # A group of unwatched runs is a study, which says where its logs are once for all.
        quiet=config.wandb.group is not None and not shows_progress,
        worker=worker,
        **dict(config.wandb),
    )
    plots = Plots(
        folder / names.PLOTS,
        budget,
        config.plots,
        evaluation=evaluation,
        history=history,
        logger=wandb,
        worker=worker,
    )
    progress = [ProgressDisplay(budget, evaluation)] * shows_progress
    if not config.plots:
        return [], [history, wandb, *progress]
    early = LambdaCallback(on_train_end=lambda *_: plots.draw_training())
    return [early], [history, plots, wandb, *progress]


def _frozen_potential(config: Config, checkpoint: dict[str, Any] | None) -> Potential | None:
    if checkpoint:
        stored = checkpoint["vrail"]["frozen_potential"]
        return Potential.from_json(stored) if stored else None
    return frozen_potential(config)


def _trainer(config: Config, folder: Path, callbacks: list[Any], io: RunCheckpointIO) -> pl.Trainer:
    settings = config.trainer
    has_cuda = settings.accelerator != "cpu" and torch.cuda.is_available()
    if settings.accelerator in ("cuda", "gpu") and not has_cuda:
        raise InputError(
            f"trainer.accelerator is {settings.accelerator}, but torch finds no CUDA GPU."
        )
    if settings.devices != 1 and not has_cuda:
        raise InputError("trainer.devices chooses a GPU, but the run is on the CPU.")
    return pl.Trainer(
        accelerator="cuda" if has_cuda else "cpu",
        devices=1 if settings.devices == 1 else list(settings.devices),
        deterministic=settings.deterministic,
        max_time=settings.max_time,
        profiler=settings.profiler,
        logger=[_instantiate(logger, "Logger") for logger in settings.logger] or False,
        callbacks=callbacks,
        # One process: under Slurm, Lightning would otherwise expect to be one rank of several.
        plugins=[io, LightningEnvironment()],
        default_root_dir=folder,
        max_epochs=-1,
        limit_val_batches=0,  # `GreedyEvaluation` plays instead, within the steps that it may take.
        enable_checkpointing=any(isinstance(x, pl.callbacks.Checkpoint) for x in callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _instantiate(component: Component, kind: str) -> Any:
    made = references.resolve(component.class_path)
    if not _is_a(made, kind):
        given = from_plain(component.init_args, "trainer")
        try:
            made = made(**given)
        except Exception as error:
            raise InputError(f"Cannot make {component.class_path}: {located(error)}") from error
    if not _is_a(made, kind):
        raise InputError(f"{component.class_path} is not a Lightning {kind}.")
    return made


def _is_a(instance: object, kind: str) -> bool:
    """`isinstance` for the class of this name in either Lightning package."""
    return any(x.__name__ == kind and "lightning" in x.__module__ for x in type(instance).__mro__)
