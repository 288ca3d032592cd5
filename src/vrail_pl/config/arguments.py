"""The arguments of users' code as plain data, so that a stored config gives them back unchanged."""

from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.config.references import UNNAMED


def to_plain(value: Any) -> Any:
    """What JSON would alter is marked with its type, and what it cannot hold is only named."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [to_plain(entry) for entry in value]
    if kind is tuple:
        return {"<tuple>": to_plain(list(value))}
    if kind is dict and all(type(key) is str for key in value):
        return {key: to_plain(entry) for key, entry in value.items()}
    if kind is dict:
        return {"<dict>": to_plain([list(pair) for pair in value.items()])}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        if isinstance(value, np.generic):
            return value.item()
        return {"<array>": [value.tolist(), str(value.dtype)]}
    return f"{UNNAMED}:{kind.__name__}"


def from_plain(value: Any, key: str) -> Any:
    """The inverse of `to_plain`, for the setting `key`. Anything else comes back as it is."""
    if isinstance(value, str) and value.startswith(f"{UNNAMED}:"):
        raise InputError(f"The run's {key} was passed from Python. Pass it again.")
    if type(value) is list:
        return [from_plain(entry, key) for entry in value]
    if type(value) is not dict:
        return value
    match value:
        case {"<tuple>": list(entries)}:
            return tuple(from_plain(entries, key))
        case {"<dict>": list(pairs)}:
            return dict(from_plain(pairs, key))
        case {"<array>": [entries, dtype]}:
            return np.array(entries, dtype)
    return {name: from_plain(entry, f"{key}.{name}") for name, entry in value.items()}
