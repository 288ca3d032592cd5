"""What a study runs: its configs, multiplied out by a grid, and its seeds."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from numbers import Integral
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from vrail_pl._utils.credentials import hidden
from vrail_pl._utils.errors import InputError
from vrail_pl.config.loading import (
    SHIPPED,
    ConfigSource,
    flattened,
    for_workers,
    layers_of,
    resolve_config,
)
from vrail_pl.config.references import UNNAMED
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import without_folders
from vrail_pl.config.yaml_text import parse_yaml

MAX_RUNS = 100_000
SEED_FIELD = "{seed}"
_MAX_NAME = 120
# A run's pictures can cost more than its training, and the study draws its own.
_STUDY_DEFAULTS = {"plots": 0}

Configs = Sequence[str | PathLike[str]] | Mapping[str, ConfigSource]


class Job(NamedTuple):
    """One run to train, and its folder."""

    config: Config
    folder: Path


class Plan(NamedTuple):
    """One config of a study, and where its settings came from."""

    config: Config
    label: str  # Its folder's name, without any local path.
    given: tuple[str, ...] = ()  # The keys that the user set, in their own files or directly.
    shipped: tuple[str, ...] = ()  # The shipped configs that it builds on.
    kept: Mapping[str, Any] = MappingProxyType({})  # Stored settings that overrule today's.

    @classmethod
    def of(cls, label: str, *sources: ConfigSource) -> Self:
        """Each source laid over the ones before it."""
        config = resolve_config(_STUDY_DEFAULTS, *sources)
        if config.env.id is None:
            raise InputError(f"{label} has no environment to train on. Give --env.")
        given: dict[str, Any] = {}
        shipped = []
        for file, tree in (layer for source in sources for layer in layers_of(source)):
            if file and file.is_relative_to(SHIPPED.resolve()):
                shipped.append(file.relative_to(SHIPPED.resolve()).with_suffix("").as_posix())
            else:
                given |= dict(flattened(tree))
        return cls(_by_name(config), label, tuple(given), tuple(shipped))


def parse_seeds(text: str) -> list[int]:
    """`0-9`, `1,5,7` or a mix. Ranges include both ends."""
    seeds: list[int] = []
    for part in text.split(","):
        if not (match := re.fullmatch(r"\s*([0-9]{1,10})(?:-([0-9]{1,10}))?\s*", part)):
            raise InputError(f"--seeds is {text!r}, but should look like 0-29 or 1,5,7.")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise InputError(f"--seeds has the range {part}, which runs backwards.")
        _check_size(len(seeds) + last - first + 1)
        seeds += range(first, last + 1)
    return seeds


def checked_seeds(seeds: Iterable[int] | str) -> list[int]:
    """The seeds as a list, or an `InputError` if any is invalid or repeated."""
    seeds = parse_seeds(seeds) if isinstance(seeds, str) else list(seeds)
    if not seeds:
        raise InputError("A study needs at least one seed.")
    if not all(isinstance(seed, Integral) for seed in seeds):
        raise InputError("Seeds must be whole numbers.")
    if repeated := _repeated(seeds):
        raise InputError(f"Seed {repeated[0]} is listed twice.")
    for seed in min(seeds), max(seeds):
        Config.checked({"seed": int(seed)})
    return [int(seed) for seed in seeds]


def parse_grid(axes: Iterable[str]) -> dict[str, list[Any]]:
    """Each axis is `key=v1,v2`. Values are YAML, so `agent.hidden=[32],[64,64]` has two."""
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        key, _, values = axis.partition("=")
        if not key or not values.strip():
            raise InputError(f"--grid is {axis!r}, but should look like agent.n_step=1,3.")
        if key in grid:
            raise InputError(f"--grid has {key} twice.")
        parsed = parse_yaml(f"[{values}]", f"--grid {key}")
        grid[key] = [None if value == "None" else value for value in parsed]
    return grid


def plan_configs(
    configs: Configs,
    settings: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
    n_seeds: int = 1,
) -> dict[str, Plan]:
    """Each config at each point of the grid, under the name of its folder."""
    if isinstance(configs, str | PathLike):
        configs = [configs]
    named = configs.items() if isinstance(configs, Mapping) else [(_stem(x), x) for x in configs]
    if "seed" in settings or "seed" in grid:
        raise InputError("A study takes its seeds from --seeds.")
    _check_size(len(named) * n_seeds * prod(map(len, grid.values())))
    for key, axis in grid.items():
        if any(hidden(x, tuple(key.split("."))) != x for x in axis):
            raise InputError(
                f"A grid's values name its folders, so {key} cannot have credentials there. "
                "Give '${NAME}' to read each from an environment variable."
            )
    planned = []
    for (stem, source), values in product(named, product(*grid.values())):
        point = dict(zip(grid, values, strict=True))
        if both := point.keys() & settings.keys():
            raise InputError(f"{min(both)} is both in the grid and set for every run.")
        plan = Plan.of(_point_name(stem, without_folders(point)), source, {**settings, **point})
        planned.append((_folder_name(_point_name(stem, point)), plan))
    if not planned:
        raise InputError("A study needs at least one config, and a value for each key of its grid.")
    # Some file systems do not tell upper from lower case.
    if repeated := _repeated([name.casefold() for name, _ in planned]):
        raise InputError(f"Two configs would share the folder {repeated[0]}. Rename or drop one.")
    return dict(planned)


def plan_job(study: Path, name: str, plan: Plan, seed: int) -> Job:
    """The run of one seed of the config called `name`, with its W&B labels."""
    config, wandb = plan.config, plan.config.wandb
    labels = {
        "group": wandb.group or study.resolve().name,
        "job_type": wandb.job_type or plan.label,
        "name": f"{wandb.name or plan.label}/seed_{seed}",
    }
    own = {
        "wandb": wandb.model_copy(update=labels),
        "trainer": config.trainer.model_copy(update={"enable_progress_bar": False}),
    }
    return Job(seeded(config, seed).model_copy(update=own), run_folder(study, name, seed))


def seeded(config: Config, seed: int) -> Config:
    """`config` for one seed, with that seed's frozen potential."""
    potential = config.potential.model_copy(update={"file": potential_file(config, seed)})
    return config.model_copy(update={"seed": seed, "potential": potential})


def potential_file(config: Config, seed: int) -> str | None:
    """The path of this seed's frozen potential, if there is one."""
    return config.potential.file and config.potential.file.replace(SEED_FIELD, str(seed))


def run_folder(study: Path, name: str, seed: int) -> Path:
    """Where one seed of the config called `name` is kept."""
    return study / name / f"seed_{seed}"


def _by_name(config: Config) -> Config:
    """Other processes find code by its name, which a lambda or a notebook's class lacks."""
    plain = for_workers(config)
    for key, value in flattened(plain):
        if UNNAMED in str(value):
            raise InputError(f"A study's workers cannot import {key}. Give it as file.py:name.")
    return Config.checked(plain)


def _stem(source: str | PathLike[str]) -> str:
    return re.sub(r"\.ya?ml$", "", Path(source).name)


def _point_name(stem: str, point: Mapping[str, Any]) -> str:
    return ",".join([stem, *(f"{key}={_label(value)}" for key, value in point.items())])


def _label(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    )


def _folder_name(text: str) -> str:
    name = re.sub(r"[^\w.,=+\[\] -]+", "_", text).strip(". ")
    if not 0 < len(name.encode()) <= _MAX_NAME:
        raise InputError(f"{text!r} cannot name a folder: it needs 1 to {_MAX_NAME} characters.")
    return name


def _repeated(values: Iterable[Any]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"The study has {runs:,} runs or more; the limit is {MAX_RUNS:,}.")
