"""A run folder may come from a stranger, so the code that it names is imported only on request."""

import re
from collections.abc import Collection
from typing import Any

from vrail_pl.errors import InputError, listing
from vrail_pl.references import UNNAMED
from vrail_pl.runs.config import CODE_KEYS, Tree, flattened

ENV_KEYS = ("env.id", "env.wrappers")
MODEL_KEYS = ("features.function", "agent.class_path", "agent.network", "potential.form")

# Gymnasium's own wrappers, less those that write files, and our own second agent.
_BUILT_IN = re.compile(
    r"gymnasium\.wrappers:(?!RecordVideo)[A-Z]\w+|vrail_pl(\.agents\.tabular)?:TabularAgent"
)


def require_trust(
    stored: Tree, named: Tree, trust_code: bool, keys: Collection[str] = CODE_KEYS
) -> None:
    """Refuse the code under `keys` of a `stored` config, unless it is trusted or `named` again."""
    named_again = dict(flattened(named))
    for key, value in flattened(stored):
        code = _code_in(value) if key in keys and key not in named_again else []
        if any(name.startswith(UNNAMED) for name in code):
            raise InputError(f"The run's {key} was passed from Python. Pass it again.")
        if code and not trust_code:
            raise InputError(
                f"The run's {key} names code to import: {listing(code)}. If you trust it, add "
                "--trust-code (trust_code=True in Python), or name it again."
            )


def _code_in(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [name for entry in value for name in _code_in(entry)]
    if isinstance(value, dict):
        return _code_in(value.get("class_path"))
    return (
        [value]
        if isinstance(value, str) and ":" in value and not _BUILT_IN.fullmatch(value)
        else []
    )
