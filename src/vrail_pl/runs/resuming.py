"""Which settings may change when a run is resumed."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from vrail_pl._utils.credentials import HIDDEN
from vrail_pl._utils.errors import InputError
from vrail_pl._utils.text import command_line
from vrail_pl.config.loading import as_plain, flattened
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import from_stored, same_setting
from vrail_pl.config.trust import require_trust
from vrail_pl.shaping.potential import Potential

_FREE = ("cycles", "steps", "threads", "checkpoint_seconds", "plots", "wandb.", "trainer.")


def how_to_resume(config: Config, folder: Path) -> str:
    """A sentence that tells the user how to continue the run in `folder`."""
    command, stored = command_line("vrail-pl", "fit", "--resume", "--out", folder), as_plain(config)
    if HIDDEN in json.dumps(stored):
        return f"To continue, give the same settings and credentials again, with: {command}"
    for trust_code in False, True:
        with suppress(InputError):
            require_trust(stored, {}, trust_code)
            return f"To continue: {command}{' --trust-code' * trust_code}"
    return f"To continue, call fit again with out={str(folder)!r} and resume=True."


def check_resumable(config: Config, checkpoint: dict[str, Any], path: Path) -> None:
    """Refuse settings under which the checkpoint at `path` would become another run."""
    header = checkpoint["vrail"]
    stored_config = Config.checked(from_stored(json.loads(header["config"]), path))
    stored = dict(flattened(as_plain(stored_config)))
    changes = [
        f"{key} ({stored[key]} to {value})"
        for key, value in flattened(as_plain(config))
        if not key.startswith(_FREE) and not _same(key, stored[key], value, header)
    ]
    if changes:
        raise InputError(
            f"Cannot resume with other settings: {', '.join(changes)}. Start a new run for those."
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


def _same(key: str, stored: Any, value: Any, header: dict[str, Any]) -> bool:
    if key == "potential.file" and stored and value:
        # The checkpoint holds the potential, so the old file may be gone. A new one must match.
        return stored == value or Potential.load(value).to_json() == header["frozen_potential"]
    return same_setting(key, stored, value)
