"""Moving a command's plots and W&B logging to a second core."""

import gc
import os
import sys
from contextlib import suppress

from vrail_pl._utils.worker import ProcessWorker, Worker
from vrail_pl.callbacks import wandb_session
from vrail_pl.config.settings import Config


def reporting_worker(config: Config) -> Worker:
    """A second process where one pays. It gets ready while this one imports torch."""
    logs = not wandb_session.is_disabled(config.wandb)
    # The user's own code may open a W&B run, which only this process could log to.
    is_shared = config.trainer.logger or config.trainer.callbacks or "wandb" in sys.modules
    is_early = "pytorch_lightning" not in sys.modules
    if not ((logs or config.plots) and is_early and _cores() > 1) or is_shared:
        return Worker()
    worker = ProcessWorker()
    worker.send(_warm_up, logs, config.plots > 0)
    return worker


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _warm_up(logs: bool, plots: bool) -> None:
    """A fault here comes again at the first use, and is reported then."""
    gc.disable()
    with suppress(Exception):
        if logs:
            wandb_session.prepare()
        if plots:
            from vrail_pl.report.figures import new_axes, png

            png(new_axes(1, 1, "Fonts")[0])
    gc.freeze()
    gc.enable()
