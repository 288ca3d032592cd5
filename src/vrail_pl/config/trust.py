"""A run folder may come from a stranger, so the code that it names is imported only on request."""

import re
from collections.abc import Collection
from typing import Any

from gymnasium import wrappers

from vrail_pl._utils.errors import InputError, listing
from vrail_pl.config.loading import CODE_KEYS, Tree, as_plain, flattened, merged
from vrail_pl.config.references import UNNAMED
from vrail_pl.config.settings import Config

ENV_KEYS = ("env.id", "env.wrappers")
# An agent's arguments count, since any DQN agent imports the `network` that it is handed.
MODEL_KEYS = (
    "features.function",
    "agent.class_path",
    "agent.init_args",
    "agent.network",
    "potential.form",
)

# Listed one by one: other names in this package could be made to import their arguments.
_OURS = (
    "vrail_pl:TabularAgent",
    "vrail_pl.agents.tabular:TabularAgent",
    "vrail_pl.study.paper.attention:SelfAttention",
    "vrail_pl.study.paper.bonuses:TanhBonusAgent",
)
_GYMNASIUM_WRAPPER = re.compile(r"gymnasium\.wrappers(?:\.[a-z_]+)?:([A-Z]\w+)")


def require_trust(
    stored: Tree, named: Tree, trust_code: bool, keys: Collection[str] = (*CODE_KEYS, *MODEL_KEYS)
) -> None:
    """Refuse the code under `keys` of a `stored` config, unless it is trusted or `named` again."""
    # Judged after validation, which turns every spelling that works into the same one.
    settings = dict(flattened(as_plain(Config.checked(merged(stored, named)))))
    named_again = dict(flattened(named))
    for key in keys:
        value = settings[key]
        if key == "agent.init_args":
            value = [x for name, x in value.items() if name not in named_again.get(key, ())]
        elif key in named_again:
            continue
        code = _code_in(value)
        if any(name.startswith(UNNAMED) for name in code):
            raise InputError(f"The run's {key} was passed from Python. Pass it again.")
        if code and not trust_code:
            raise InputError(
                f"The run's {key} names code to import: {listing(code)}. If you trust it, add "
                "--trust-code (trust_code=True in Python), or name it again."
            )


def _code_in(value: Any) -> list[str]:
    if isinstance(value, list):
        return [name for entry in value for name in _code_in(entry)]
    if isinstance(value, dict):
        return _code_in(value.get("class_path"))
    return [value] if isinstance(value, str) and ":" in value and not _is_built_in(value) else []


def _is_built_in(reference: str) -> bool:
    if match := _GYMNASIUM_WRAPPER.fullmatch(reference):
        return match[1] in wrappers.__all__ and match[1] != "RecordVideo"  # It writes files.
    return reference in _OURS
