"""The arguments of users' code as plain data, so that a stored config gives them back unchanged.

Credentials are the exception: they are left out, and may come from environment variables.
"""

import os
import re
from typing import Any

import numpy as np

from vrail_pl._utils.credentials import HIDDEN, VARIABLE, hidden
from vrail_pl._utils.errors import InputError
from vrail_pl.config.references import UNNAMED


def to_plain(value: Any) -> Any:
    """Arguments as they may be stored or logged: data that JSON can hold, with no credentials."""
    return hidden(with_types_marked(value))


def with_types_marked(value: Any) -> Any:
    """What JSON would alter is marked with its type, and what it cannot hold is only named."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [with_types_marked(entry) for entry in value]
    if kind is tuple:
        return {"<tuple>": with_types_marked(list(value))}
    if kind is dict and all(type(key) is str for key in value):
        return {key: with_types_marked(entry) for key, entry in value.items()}
    if kind is dict:
        return {"<dict>": with_types_marked([list(pair) for pair in value.items()])}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        if isinstance(value, np.generic):
            return value.item()
        return {"<array>": [value.tolist(), str(value.dtype)]}
    return f"{UNNAMED}:{kind.__name__}"


def from_plain(value: Any, key: str) -> Any:
    """The arguments to call users' code with: `to_plain` undone, and each `${NAME}` looked up.

    Args:
        value: Stored arguments, or ones straight from Python, which come back as they are.
        key: The setting that holds them, for messages.
    """
    restored = _restored(value, key)
    to_plain(restored)  # Notes the credentials, so that errors from the call do not show them.
    return restored


def _restored(value: Any, key: str) -> Any:
    if isinstance(value, str):
        return _restored_text(value, key)
    if type(value) in (list, tuple):
        return type(value)(_restored(entry, key) for entry in value)
    if type(value) is not dict:
        return value
    match value:
        case {"<tuple>": list(entries)}:
            return tuple(_restored(entries, key))
        case {"<dict>": list(pairs)}:
            return dict(_restored(pairs, key))
        case {"<array>": [entries, dtype]}:
            return np.array(entries, dtype)
    return {name: _restored(entry, f"{key}.{name}") for name, entry in value.items()}


def _restored_text(text: str, key: str) -> str:
    if text.startswith(f"{UNNAMED}:"):
        raise InputError(f"The run's {key} was passed from Python. Pass it again.")
    if HIDDEN in text:
        raise InputError(
            f"The run's {key} is a credential, so it was not stored. Give it again, or give "
            "'${NAME}' to read it from the environment variable NAME."
        )

    def look_up(reference: re.Match[str]) -> str:
        if (name := reference[1]) not in os.environ:
            raise InputError(f"{key} needs the environment variable {name}, which is not set.")
        return os.environ[name]

    if not VARIABLE.search(text):
        return text
    hidden({name: os.environ.get(name) for name in VARIABLE.findall(text)})
    return VARIABLE.sub(look_up, text)
