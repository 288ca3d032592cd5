"""Which configs each of the paper's experiments needs, and running them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from vrail_pl._utils.errors import InputError, listing
from vrail_pl.config.loading import SHIPPED, ConfigSource, resolve_config
from vrail_pl.runs import folder as names
from vrail_pl.study.manifest import differing, learning_settings
from vrail_pl.study.planning import SEED_FIELD
from vrail_pl.study.results import Study
from vrail_pl.study.running import run_study

DEFAULTS = ("default_dqn", "default_linear", "default_quad")
SCHEDULED = ("alpha_linear", "alpha_sigmoid", "alpha_exponential", "alpha_logarithmic")
EXPERIMENTS = {
    "table1": ("dqn", "linear", "quad"),
    "discount": ("dqn", "dqn_gamma98"),
    "defaults": ("dqn", *DEFAULTS),
    "figure1": ("dqn", "dqn_walls"),
    "figure4": ("dqn", "linear", "transfer"),
    "figure5": ("linear", "quad"),
    "sparse": ("sparse_dqn", "sparse_linear"),
    "bonuses": ("dqn", "tanh_global", "tanh_elementwise"),
    "schedules": ("dqn", "tanh_global", *SCHEDULED),
    "attention": ("dqn", "attention"),
}
LABELS = {
    "dqn": "DQN",
    "linear": "Linear VRAIL",
    "quad": "Quadratic VRAIL",
    "dqn_gamma98": "DQN, γ = 0.98",
    "default_dqn": "DQN, our defaults",
    "default_linear": "Linear, our defaults",
    "default_quad": "Quadratic, our defaults",
    "dqn_walls": "DQN with wall features",
    "transfer": "DQN, frozen linear potential",
    "sparse_dqn": "DQN, sparse",
    "sparse_linear": "Linear VRAIL, sparse",
    "tanh_global": "Global tanh, constant α",
    "tanh_elementwise": "Element-wise tanh, constant α",
    "alpha_linear": "Global tanh, linear α",
    "alpha_sigmoid": "Global tanh, sigmoid α",
    "alpha_exponential": "Global tanh, exponential α",
    "alpha_logarithmic": "Global tanh, logarithmic α",
    "attention": "Self-attention",
}


def train_experiments(
    out: str | PathLike[str],
    only: Iterable[str] = EXPERIMENTS,
    *,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Study:
    """One study, so that experiments share their runs. `options` are those of `run_study`."""
    only = list(only)
    if unknown := [name for name in only if name not in EXPERIMENTS]:
        raise InputError(
            f"There is no experiment {unknown[0]!r}. There are {listing(EXPERIMENTS)}."
        )
    wanted = [name for x, configs in EXPERIMENTS.items() if x in only for name in configs]
    configs = {name: _source(name, Path(out)) for name in wanted}
    independent = {name: source for name, source in configs.items() if name != "transfer"}
    study = run_study(independent, out=out, settings=settings, **options)
    linear = study.groups.get("linear")
    if "transfer" in configs and linear and not (linear.failed or linear.extended):
        study = run_study(configs, out=out, settings=settings, **options)
    return study


def departures(study: Study) -> dict[str, list[str]]:
    """Each setting in which runs differ from their experiment's config, with those runs' names."""
    found: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for configs in EXPERIMENTS.values() for name in configs):
        if group := study.groups.get(name):
            intended = learning_settings(resolve_config(_source(name, study.folder)))
            for key, value in differing(group.settings, intended).items():
                if key != "potential.file" or not (value and intended[key]):
                    found.setdefault(f"{key} {value}", []).append(name)
    return found


def _source(name: str, out: Path) -> ConfigSource:
    if name in DEFAULTS:
        return SHIPPED / f"{name.removeprefix('default_')}.yaml"
    if name == "transfer":
        pretrained = out / "linear" / f"seed_{SEED_FIELD}" / names.POTENTIAL
        return {"extends": SHIPPED / "paper/dqn.yaml", "potential": pretrained}
    return SHIPPED / f"paper/{name}.yaml"
