"""The settings that a search may change, and their values."""

import json
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import model_validator

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import read_text
from vrail_pl.config.arguments import to_plain, with_types_marked
from vrail_pl.config.loading import MAX_BYTES, as_plain, flattened, resolve_config
from vrail_pl.config.schema import Schema
from vrail_pl.config.settings import Config
from vrail_pl.config.yaml_text import parse_yaml
from vrail_pl.study.manifest import Settings
from vrail_pl.study.running import check_runnable

SpaceSource = str | PathLike[str] | Mapping[str, Any] | None

# What no default can know about a task, with the settings that change most coming first.
BUILT_IN: dict[str, list[Any]] = {
    "features.history": [1, 2, 4],
    "agent.gamma": [0.9, 0.97, 0.99, 0.997],
    "agent.curiosity": [0.0, 0.5],
    "agent.epsilon_half_life_steps": [500, 4000],
    "agent.learning_rate": [2e-4, 7e-4, 2e-3],
    "agent.updates_per_step": [1.0, 8.0],
    "agent.hidden": [[32, 32], [64, 64], [128, 128]],
}
# A trial's budget and seed are the search's own, and the rest would change what a score means.
_NOT_TUNABLE = ("seed", "steps", "cycles", "evaluation", "wandb", "plots")


class _Range(Schema):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale.")
        return self


class Space(NamedTuple):
    """Optuna's distributions by dotted key. A choice is held as JSON, since it may be a list."""

    distributions: dict[str, BaseDistribution]
    first_trials: list[dict[str, Any]]
    left_out: dict[str, str]  # Built-in settings that do not apply, and why.

    @classmethod
    def built_in(cls, config: Config, fixed: Collection[str]) -> Self:
        """Around `config`. Defaults are a good guess, so each change is first tried alone."""
        own, left_out, choices = dict(flattened(as_plain(config))), {}, {}
        for key, values in BUILT_IN.items():
            if reason := "You set it." if key in fixed else _obstacle(config, key, values):
                left_out[key] = reason
            else:
                choices[key] = list(dict.fromkeys(map(json.dumps, [own[key], *values])))
        if not choices:
            raise InputError("None of the built-in space's settings is free. Give --space.")
        start = {key: values[0] for key, values in choices.items()}
        first = [start | {key: x} for key, values in choices.items() for x in values[1:]]
        return cls({key: CategoricalDistribution(x) for key, x in choices.items()}, first, left_out)

    @classmethod
    def given(cls, source: SpaceSource, config: Config, fixed: Collection[str]) -> Self:
        """A user's: for each dotted key a list of values, or `low`, `high` and maybe `log`."""
        content: Any = source
        if isinstance(source, str | PathLike):
            content = parse_yaml(read_text(Path(source), MAX_BYTES), str(source))
        if not (isinstance(content, Mapping) and content):
            raise InputError("The space should have lines such as 'agent.gamma: [0.9, 0.99]'.")
        distributions = {}
        for key, values in _dotted(content):
            if key in fixed:
                raise InputError(f"{key} is both in the space and set for every run.")
            if key.partition(".")[0] in _NOT_TUNABLE:
                raise InputError(f"{key} cannot be tuned. Give it one value, as --{key}.")
            distributions[key] = _distribution(key, values, config)
        return cls(distributions, [], {})

    def settings(self, parameters: Mapping[str, Any]) -> Settings:
        """The settings that a trial's parameters stand for."""
        return {key: json.loads(x) if isinstance(x, str) else x for key, x in parameters.items()}


def _obstacle(config: Config, key: str, values: list[Any]) -> str | None:
    if key.startswith("agent.") and config.agent.class_path:
        return "The agent is your own."
    try:
        varied = [resolve_config(config, {key: value}) for value in values]
        if key.startswith("features."):
            check_runnable(varied[-1], [0])
    except InputError as error:
        return str(error)
    return None


def _dotted(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, Mapping) and not value.keys() & {"low", "high"}:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _distribution(key: str, values: Any, config: Config) -> BaseDistribution:
    """Each choice and each end of a range is checked now, not when a trial meets it."""
    if isinstance(values, Mapping):
        span = _Range.checked(values, key)
        for end in span.low, span.high:
            resolve_config(config, {key: end})
        try:
            resolve_config(config, {key: span.low + (span.high - span.low) / 3.14})
        except InputError:  # It takes whole numbers.
            return IntDistribution(int(span.low), int(span.high), log=span.log)
        is_argument = {"kwargs", "init_args"} & set(key.split("."))
        if is_argument and isinstance(span.low, int) and isinstance(span.high, int):
            return IntDistribution(span.low, span.high, log=span.log)
        return FloatDistribution(span.low, span.high, log=span.log)
    if not isinstance(values, list | tuple | range) or len(values) < 2:
        raise InputError(f"{key} needs a list of two or more values, or a low and a high.")
    for value in values:
        resolve_config(config, {key: value})
        if to_plain({key: value}) != with_types_marked({key: value}):
            raise InputError(f"A space is stored, so {key} cannot have credentials there.")
    try:
        return CategoricalDistribution(list(dict.fromkeys(map(json.dumps, values))))
    except TypeError:
        raise InputError(f"Give the values of {key} as plain data, and code by name.") from None
