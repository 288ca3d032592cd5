"""The settings of the whole process that a run changes."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from vrail_pl._utils.generators import borrowed_global_generators
from vrail_pl.config.settings import Config


@contextmanager
def borrowed_process_state(config: Config) -> Iterator[None]:
    """Seed, set threads and quieten Lightning for the run, then give the caller theirs back."""
    threads, deterministic = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    levels = {
        x: x.level for x in map(logging.getLogger, ["pytorch_lightning", "lightning.pytorch"])
    }
    rank_zero_only: Any = pl.utilities.rank_zero_only
    rank = rank_zero_only.rank
    with (
        borrowed_global_generators(config.seed),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*LeafSpec.*")
        for logger in levels:
            logger.setLevel(logging.WARNING)
        rank_zero_only.rank = 0  # Under Slurm each task is a run of its own, whose loggers write.
        torch.cuda.manual_seed_all(config.seed)
        torch.set_num_threads(config.threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            for logger, level in levels.items():
                logger.setLevel(level)
            rank_zero_only.rank = rank
            if config.trainer.deterministic is not None:
                torch.use_deterministic_algorithms(deterministic)
