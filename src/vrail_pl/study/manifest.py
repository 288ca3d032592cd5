"""`study.json`: the settings that a study folder was made with."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from vrail_pl._utils.errors import InputError, listing
from vrail_pl._utils.files import read_text, write_atomically
from vrail_pl._utils.text import command_line
from vrail_pl.config import paths
from vrail_pl.config.loading import MAX_BYTES, as_plain, flattened, for_workers, nested
from vrail_pl.config.schema import Schema
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import from_stored, same_setting
from vrail_pl.config.yaml_text import parse_yaml
from vrail_pl.runs import folder as names
from vrail_pl.study.planning import SEED_FIELD, Plan, potential_file

MANIFEST = "study.json"
RESULTS = "results.csv"
REPORT = "report.html"
ERROR = "error.txt"

Settings = dict[str, Any]  # by dotted key

_MAX_BYTES = 256 << 20
# These do not change what a run learns. A frozen potential is compared by its content.
_FREE = ("seed", "plots", "checkpoint_seconds", "wandb.", "trainer.enable_progress_bar")
_OWN_TO_A_RUN = re.compile(r"^(seed|saved_in):.*\n|^wandb:\n( .*\n)*", re.MULTILINE)
_FROZEN_FILE = re.compile(r"^  file: (?!null$).+", re.MULTILINE)


def learning_settings(config: Config) -> Settings:
    """The settings that decide what a run learns, as they are stored."""
    return {key: x for key, x in flattened(as_plain(config)) if not key.startswith(_FREE)}


def differing(settings: Settings, other: Settings) -> Settings:
    """Those of `settings` that are not as in `other`."""
    return {key: x for key, x in settings.items() if not same_setting(key, other[key], x)}


class Entry(Schema):
    """What the runs of one config were made with."""

    settings: Settings
    potentials: dict[int, str] = Field(default_factory=dict)  # where each seed has its own
    # As in a `Plan`. Format 1 did not record them.
    given: tuple[str, ...] = ()
    shipped: tuple[str, ...] | None = None

    @classmethod
    def of(cls, plan: Plan, seeds: Sequence[int]) -> Self:
        config, settings, potentials = plan.config, learning_settings(plan.config), {}
        if config.potential.file and SEED_FIELD in config.potential.file:
            settings["potential.file"] = "one for each seed"
            potentials = {seed: _digest(config, seed) for seed in seeds}
        elif config.potential.file:
            settings["potential.file"] = _digest(config, 0)
        return cls(settings=settings, potentials=potentials, given=plan.given, shipped=plan.shipped)

    def changes_in(self, run: Path) -> Settings:
        """The settings that a run was given outside the study, as by `fit --resume --steps`."""
        if not (file := run / names.CONFIG).exists():
            return {}
        try:
            text = _OWN_TO_A_RUN.sub("", read_text(file, MAX_BYTES))
            own = _run_settings(_FROZEN_FILE.sub("  file: frozen", text))
        except (InputError, AttributeError) as error:
            raise InputError(f"{file} is damaged. Delete {run} to train it again.") from error
        return differing({k: x for k, x in own.items() if k != "potential.file"}, self.settings)


class Manifest(Schema):
    """The content of `study.json`."""

    format_version: Literal[1, 2] = 2
    saved_in: str | None = None
    configs: dict[str, Entry] = Field(default_factory=dict)

    @classmethod
    def read(cls, study: Path) -> Self:
        """With today's settings that behave as the stored ones did, wherever the folder is now."""
        path = study / MANIFEST
        try:
            stored = cls.checked(json.loads(read_text(path, _MAX_BYTES)), str(path))
        except json.JSONDecodeError as error:
            raise InputError(f"{path} is damaged: {error}.") from error
        if any(Path(name).name != name or name == ".." for name in stored.configs):
            raise InputError(f"{path} names a folder outside the study.")
        origin = {paths.SAVED_IN: stored.saved_in} if stored.saved_in else {}
        configs = {}
        for name, entry in stored.configs.items():
            config = Config.checked(from_stored(nested(entry.settings) | origin, path), str(path))
            configs[name] = entry.model_copy(update={"settings": learning_settings(config)})
        return cls(configs=configs)


def continued(study: Path, plans: Mapping[str, Plan], seeds: Sequence[int]) -> dict[str, Plan]:
    """`plans`, with the settings that their runs in `study` were made with.

    Only what the user gives is compared, so it does no harm that a default or a shipped config has
    changed since. A config that never trained may be corrected.
    """
    stored = _entries(study)
    own = [names.CONFIG, RESULTS, REPORT] * (not stored) + [x for x in plans if x not in stored]
    if taken := [name for name in own if (study / name).exists()]:
        raise InputError(
            f"{study} already holds {taken[0]}, which no study made. Choose another --out."
        )
    return {
        name: _as_made(study / name, plan, stored[name], seeds)
        if name in stored and _has_trained(study / name)
        else plan
        for name, plan in plans.items()
    }


def record(study: Path, plans: Mapping[str, Plan], seeds: Sequence[int]) -> dict[str, Entry]:
    """Add what `continued` gave to the folder's manifest, and return its entries."""
    stored = _entries(study)
    entries = {name: Entry.of(plan, seeds) for name, plan in plans.items()}
    for name in entries.keys() & stored.keys():
        potentials = stored[name].potentials | entries[name].potentials
        entries[name] = entries[name].model_copy(update={"potentials": potentials})
    entries |= {name: entry for name, entry in stored.items() if name not in entries}
    has_paths = any(paths.paths_in(nested(entry.settings)) for entry in entries.values())
    manifest = Manifest(saved_in=str(study.resolve()) if has_paths else None, configs=entries)
    write_atomically(study / MANIFEST, json.dumps(manifest.model_dump(), indent=1) + "\n")
    return entries


def _entries(study: Path) -> dict[str, Entry]:
    return Manifest.read(study).configs if (study / MANIFEST).exists() else {}


def _as_made(folder: Path, plan: Plan, stored: Entry, seeds: Sequence[int]) -> Plan:
    today = Entry.of(plan, seeds)
    changes = differing(today.settings, stored.settings) | _other_code(today, stored)
    chosen = {*plan.given, *stored.given, "potential.file"}
    if stored.shipped not in (None, plan.shipped):
        chosen |= changes.keys()
    if refused := [key for key in changes if key in chosen]:
        raise InputError(_refusal(folder, {key: changes[key] for key in refused}, stored))
    if any(stored.potentials.get(seed, x) != x for seed, x in today.potentials.items()):
        raise InputError(_refusal(folder, {"potential.file": "other content"}, stored))
    kept = {key: stored.settings[key] for key in changes}
    settings = dict(flattened(for_workers(plan.config))) | kept
    return plan._replace(config=Config.checked(nested(settings)), kept=kept)


def _other_code(today: Entry, stored: Entry) -> Settings:
    """Files of the same name are other code if both exist and differ."""
    found = {}
    for key in paths.CODE_KEYS:
        old, new = (paths.paths_in(nested({key: x.settings[key]})) for x in (stored, today))
        pairs = zip(map(Path, old), map(Path, new), strict=False)
        if any(a.is_file() and b.is_file() and a.read_bytes() != b.read_bytes() for a, b in pairs):
            found[key] = today.settings[key]
    return found


def _refusal(folder: Path, changes: Settings, stored: Entry) -> str:
    before = {key: stored.settings[key] for key in changes}
    described = [f"{key} ({before[key]} to {value})" for key, value in changes.items()]
    flags = [f"--{k}={x if isinstance(x, str) else json.dumps(x)}" for k, x in before.items()]
    way = "the same potential" if "potential.file" in changes else command_line(*flags)
    return (
        f"{folder} was made with other settings: {listing(described)}. To add to it, give {way}. "
        "For the new settings, choose another --out."
    )


@lru_cache(maxsize=256)
def _run_settings(text: str) -> Settings:
    """Cached, since YAML is slow to read and a config's runs share their text."""
    return learning_settings(Config.checked(Config.migrated(parse_yaml(text, names.CONFIG))))


def _digest(config: Config, seed: int) -> str:
    path = Path(potential_file(config, seed) or "")
    try:
        return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _has_trained(folder: Path) -> bool:
    return any(any(folder.glob(f"seed_*/{name}")) for name in (names.SUMMARY, names.LAST))
