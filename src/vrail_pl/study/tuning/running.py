"""`tune`: what the command does."""

import json
import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any

from vrail_pl._utils.credentials import redacted_errors
from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.progress import ProgressBar
from vrail_pl._utils.text import printable
from vrail_pl.config.loading import (
    ConfigSource,
    flattened,
    nested,
    read_layers,
    read_tree,
    resolve_config,
)
from vrail_pl.config.paths import SAVED_IN
from vrail_pl.config.storing import to_stored
from vrail_pl.config.yaml_text import format_yaml
from vrail_pl.runs import folder as names
from vrail_pl.study.manifest import Settings
from vrail_pl.study.planning import Plan
from vrail_pl.study.running import check_runnable, stopping_at_once
from vrail_pl.study.tuning.confirmation import Confirmation
from vrail_pl.study.tuning.journal import open_journal
from vrail_pl.study.tuning.page import tuning_page
from vrail_pl.study.tuning.space import Space, SpaceSource
from vrail_pl.study.tuning.stages import Limits, Tuner
from vrail_pl.study.workers import open_workers

BEST, PAGE = "best.yaml", "tuning.html"
DEFAULT_MINUTES = 5.0

# Hundreds of brief runs would only clutter a W&B project.
_TUNING_DEFAULTS = {"wandb.mode": "disabled"}
_OF_EVERY_RUN = {"plots": 0, "evaluation.stop_when_solved": False}
_MOST_SEEDS = 1000


@dataclass(frozen=True)
class Tuning:
    """What a search came to.

    Attributes:
        best: The path of `best.yaml`, a config for `fit`.
        changes: The recommended settings by dotted key. Empty if the starting ones are kept.
        conclusion: The finding, in a sentence or two.
        steps: The length of the runs that were compared.
        confirmation: The runs on fresh seeds. None if no trial ran to the end.
    """

    best: Path
    changes: Settings
    conclusion: str
    steps: int
    confirmation: Confirmation | None


@redacted_errors()
def tune(
    config: ConfigSource = None,
    *,
    out: str | PathLike[str],
    minutes: float | None = None,
    trials: int | None = None,
    space: SpaceSource = None,
    confirm_seeds: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> Tuning:
    """Search for better settings, confirm them, and write `best.yaml` and `tuning.html`.

    Args:
        config: The starting settings: a shipped config's name, a file or a mapping.
        out: The folder. A search that it holds is continued.
        minutes: The time for everything. The default is 5, unless `trials` is given.
        trials: The most trials.
        space: A YAML file or a mapping, in place of the built-in space.
        confirm_seeds: How many fresh seeds decide. By default, as many as there is time for.
        jobs: The number of worker processes. The default is one for each core.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        settings: Laid over `config`, and never changed by the search.
    """
    started, folder = monotonic(), Path(out)
    given, fixed = read_layers(config, settings), dict(flattened(read_tree(settings)))
    limits = _limits(minutes, trials, confirm_seeds, fixed.get("steps") is not None)
    start = Plan.of("The search", _TUNING_DEFAULTS, given, _OF_EVERY_RUN).config
    if start.evaluation.final_episodes == 0:
        raise InputError("Trials are scored by evaluation, so final_episodes cannot be 0.")
    check_runnable(start, [0])
    searched = Space.built_in(start, fixed) if space is None else Space.given(space, start, fixed)
    with (
        open_workers(jobs, scheduler) as workers,
        names.claimed(folder),
        open_journal(folder, start, searched) as study,
    ):
        tuner = Tuner(start, searched, limits, folder, study, workers, started)
        with stopping_at_once(), ProgressBar(tuner.status, shown=start.trainer.enable_progress_bar):
            tuner.measure()
            tuner.search()
            winner = tuner.choose()
            confirmation = tuner.confirm(winner) if winner else None
        proposed = tuner.changes(winner) if winner else {}
        changes = proposed if confirmation and confirmation.is_better else {}
        conclusion = _conclusion(changes, confirmation)
        tuning = Tuning(folder / BEST, changes, conclusion, tuner.steps, confirmation)
        write_atomically(tuning.best, _best_yaml(given, tuning))
        write_atomically(folder / PAGE, tuning_page(tuner, confirmation, proposed, conclusion))
    return tuning


def _limits(
    minutes: float | None, trials: int | None, seeds: int | None, has_steps: bool
) -> Limits:
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError("--minutes must be above 0.")
    if trials is not None and trials < 1:
        raise InputError("--trials must be at least 1.")
    if seeds is not None and not 4 <= seeds <= _MOST_SEEDS:
        raise InputError(
            f"--confirm-seeds must be from 4, the fewest that can tell, to {_MOST_SEEDS}."
        )
    return Limits(
        60 * (minutes or (math.inf if trials else DEFAULT_MINUTES)), trials, seeds, has_steps
    )


def _conclusion(changes: Settings, confirmation: Confirmation | None) -> str:
    if confirmation is None:
        return "Keep the starting settings. No trial with other settings ran to the end."
    if not changes:
        return f"Keep the starting settings. {confirmation.sentence()}"
    listed = ", ".join(f"{key} {json.dumps(value)}" for key, value in changes.items())
    return f"Better settings: {listed}. {confirmation.sentence()}"


def _best_yaml(given: Mapping[str, Any], tuning: Tuning) -> str:
    """Only what the user or the search set, so that it reads like a config written by hand."""
    chosen = read_layers(given, tuning.changes)
    kept = {SAVED_IN, *dict(flattened(chosen))}
    stored = to_stored(resolve_config(chosen), tuning.best.parent)
    text = format_yaml(nested({key: value for key, value in flattened(stored) if key in kept}))
    comment = f"{tuning.conclusion} The runs had {tuning.steps:,} steps."
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable(comment), 98)) + text
