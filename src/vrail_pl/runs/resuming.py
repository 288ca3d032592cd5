"""Which settings may change when a run is resumed."""

import json
from pathlib import PurePath
from typing import Any

from vrail_pl.envs.task import Task
from vrail_pl.errors import InputError
from vrail_pl.references import UNNAMED
from vrail_pl.runs.config import CODE_KEYS, as_plain, flattened
from vrail_pl.settings import Config

_FREE = ("cycles", "steps", "threads", "checkpoint_seconds", "plots", "wandb.", "trainer.")


def check_resumable(config: Config, task: Task, checkpoint: dict[str, Any]) -> None:
    header = checkpoint["vrail"]
    stored = dict(flattened(json.loads(header["config"])))
    changes = [
        f"{key} ({stored[key]} to {value})"
        for key, value in flattened(as_plain(config))
        if key in stored and not key.startswith(_FREE) and not _same(key, stored[key], value)
    ]
    if changes:
        raise InputError(
            f"Cannot resume with other settings: {', '.join(changes)}. Start a new run for those."
        )
    if task != Task.model_validate_json(header["task"]):
        raise InputError(
            "Cannot resume: the environment's features, actions or masks have changed."
        )

    progress = checkpoint["ReplayDataModule"]["progress"]
    caps = {"cycles": config.cycles, "steps": config.step_cap}
    changed = [name for name in caps if getattr(config, name) != stored[name]]
    for name, cap in caps.items():
        if cap is None:
            continue
        if name in changed and cap < progress[name]:
            raise InputError(f"{name} is {cap}, but the run has already done {progress[name]}.")
        if name not in changed and cap <= progress[name] and changed:
            raise InputError(
                f"The run has used its {cap} {name}, so {changed[0]} alone cannot extend it. "
                f"Raise --{name} too, or add --{name} null."
            )


def _same(key: str, stored: Any, value: Any) -> bool:
    """Code and potentials may have moved, and Python objects have no name to compare."""
    if (
        (key in CODE_KEYS or key == "potential.file")
        and isinstance(stored, str)
        and isinstance(value, str)
    ):
        return UNNAMED in stored + value or PurePath(stored).name == PurePath(value).name
    return stored == value
