"""Dotted settings on the command line: `--agent.n_step 3` or `--agent.n_step=3`."""

from collections.abc import Sequence
from typing import Any

from vrail_pl.errors import InputError
from vrail_pl.runs.config import parse_yaml

# Taken as typed, even where YAML would see a number or a mapping.
_TEXT = ("env.id", "potential.file", "wandb.project", "wandb.entity", "wandb.group", "wandb.name")


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    overrides = {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            raise InputError(f"Unexpected argument {word!r}. Settings look like --agent.n_step 3.")
        key, equals, text = word.removeprefix("--").partition("=")
        if not equals and (text := next(remaining, "--")).startswith("--"):
            raise InputError(f"--{key} is not a flag, and has no value.")
        overrides[key] = text if key in _TEXT and text != "null" else parse_yaml(text, f"--{key}")
    return overrides
