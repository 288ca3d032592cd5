"""Dotted settings on the command line: `--agent.n_step 3` or `--agent.n_step=3`."""

import re
from ast import literal_eval
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vrail_pl._utils.errors import InputError

# Taken as typed, even where YAML would see a number or a mapping.
_TEXT = ("env.id", "potential.file", "wandb.")
_NULL = ("null", "None")  # A W&B sweep writes values as Python does.


def split_dotted(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Dotted settings, and the rest. argparse would take their values for positional arguments."""
    dotted: list[str] = []
    others: list[str] = []
    is_value = False
    for word in words:
        is_key = bool(re.match(r"--\w+\.", word))
        (dotted if is_key or (is_value and not word.startswith("--")) else others).append(word)
        is_value = is_key and "=" not in word
    return dotted, others


def parse_value(text: str, flag: str) -> Any:
    """The value of `flag`, as YAML or as a Python literal."""
    from vrail_pl.config.yaml_text import parse_yaml

    if "None" in text:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return literal_eval(text)
    return parse_yaml(text, flag)


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    overrides = {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            raise InputError(f"Unexpected argument {word!r}. Settings look like --agent.n_step 3.")
        key, equals, text = word.removeprefix("--").partition("=")
        if not equals and (text := next(remaining, "--")).startswith("--"):
            raise InputError(f"--{key} is not a known flag, and as a setting it needs a value.")
        is_text = key.startswith(_TEXT) and text not in _NULL
        overrides[key] = text if is_text else parse_value(text, f"--{key}")
    return overrides
