"""Which settings may change when a run is resumed."""

import json
import shlex
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from vrail_pl._utils.errors import InputError
from vrail_pl.config.loading import CODE_KEYS, as_plain, flattened
from vrail_pl.config.references import UNNAMED
from vrail_pl.config.settings import Config
from vrail_pl.config.trust import require_trust
from vrail_pl.features.task import Task
from vrail_pl.shaping.potential import Potential

_FREE = ("cycles", "steps", "threads", "checkpoint_seconds", "plots", "wandb.", "trainer.")


def how_to_resume(config: Config, folder: Path) -> str:
    command = f"vrail-pl fit --resume --out {shlex.quote(str(folder))}"
    stored = as_plain(config)
    for trust_code in False, True:
        with suppress(InputError):
            require_trust(stored, {}, trust_code)
            return f"To continue: {command}{' --trust-code' * trust_code}"
    return f"To continue, call fit again with out={str(folder)!r} and resume=True."


def check_resumable(config: Config, task: Task, checkpoint: dict[str, Any]) -> None:
    header = checkpoint["vrail"]
    stored = dict(flattened(as_plain(_stored_config(checkpoint))))
    changes = [
        f"{key} ({stored[key]} to {value})"
        for key, value in flattened(as_plain(config))
        if not key.startswith(_FREE) and not _same(key, stored[key], value, header)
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


def starts_over(config: Config, checkpoint: dict[str, Any]) -> bool:
    """Whether a step cap that is now lifted made the first cycle fit its potential early.

    An uninterrupted run would not have, so those steps are taken again.
    """
    cap = _stored_config(checkpoint).step_cap
    progress = checkpoint["ReplayDataModule"]["progress"]
    at_first_fit = (progress["cycles"], progress["rollouts_in_cycle"]) == (1, 0)
    return at_first_fit and progress["steps"] == cap != config.step_cap


def _stored_config(checkpoint: dict[str, Any]) -> Config:
    return Config.checked(Config.migrated(json.loads(checkpoint["vrail"]["config"])))


def _same(key: str, stored: Any, value: Any, header: dict[str, Any]) -> bool:
    if key == "potential.file" and stored and value:
        # The checkpoint holds the potential, so the old file may be gone. A new one must match.
        return stored == value or Potential.load(value).to_json() == header["frozen_potential"]
    return _same_code(stored, value) if key in CODE_KEYS else _same_data(stored, value)


def _same_code(stored: Any, value: Any) -> bool:
    """Files may have moved, and Python objects have no name to compare."""
    match stored, value:
        case str(), str() if ":" in stored + value:
            return UNNAMED in stored + value or PurePath(stored).name == PurePath(value).name
        case list(), list():
            return len(stored) == len(value) and all(map(_same_code, stored, value))
        case dict(), dict():
            return _same_code(stored["class_path"], value["class_path"]) and _same_data(
                stored["init_args"], value["init_args"]
            )
    return stored == value


def _same_data(stored: Any, value: Any) -> bool:
    return stored == value or json.dumps(stored) == json.dumps(value)  # NaN is not equal to itself.
