"""`study.json`: the settings that a study folder was made with."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from vrail_pl._utils.errors import InputError, listing
from vrail_pl._utils.files import read_text, write_atomically
from vrail_pl.config.loading import as_plain, flattened
from vrail_pl.config.schema import Schema
from vrail_pl.config.settings import Config
from vrail_pl.runs import folder as names
from vrail_pl.study.planning import SEED_FIELD, potential_file

MANIFEST = "study.json"
RESULTS = "results.csv"
REPORT = "report.html"
ERROR = "error.txt"

_MAX_BYTES = 256 << 20
# These do not change what a run learns. A frozen potential is compared by its content.
_FREE = ("seed", "plots", "checkpoint_seconds", "wandb.", "trainer.enable_progress_bar")


class Entry(Schema):
    settings: dict[str, Any]  # by dotted key
    potentials: dict[int, str] = Field(default_factory=dict)  # where each seed has its own

    @classmethod
    def of(cls, config: Config, seeds: Sequence[int]) -> Self:
        settings = {k: v for k, v in flattened(as_plain(config)) if not k.startswith(_FREE)}
        if not config.potential.file:
            return cls(settings=settings)
        if SEED_FIELD not in config.potential.file:
            return cls(settings={**settings, "potential.file": _digest(config, 0)})
        return cls(
            settings={**settings, "potential.file": "one for each seed"},
            potentials={seed: _digest(config, seed) for seed in seeds},
        )

    def changes_from(self, stored: "Entry") -> list[str]:
        # A setting that is newer than the study had its default there.
        before = self.of(Config(), ()).settings | stored.settings
        changes = [
            f"{key} ({before[key]} to {value})"
            for key, value in self.settings.items()
            if before[key] != value
        ]
        if any(stored.potentials.get(seed, x) != x for seed, x in self.potentials.items()):
            changes.append("the content of the frozen potential")
        return changes


class Manifest(Schema):
    format_version: Literal[1] = 1
    configs: dict[str, Entry] = Field(default_factory=dict)

    @classmethod
    def read(cls, study: Path) -> Self:
        path = study / MANIFEST
        try:
            manifest = cls.checked(json.loads(read_text(path, _MAX_BYTES)), str(path))
        except json.JSONDecodeError as error:
            raise InputError(f"{path} is damaged: {error}.") from error
        if any(Path(name).name != name or name == ".." for name in manifest.configs):
            raise InputError(f"{path} names a folder outside the study.")
        return manifest


def record(study: Path, configs: Mapping[str, Config], seeds: Sequence[int]) -> None:
    """Add `configs` to the folder's manifest. Refuse them if it has runs under other settings."""
    stored = Manifest.read(study).configs if (study / MANIFEST).exists() else {}
    own = [names.CONFIG, RESULTS, REPORT] * (not stored) + [x for x in configs if x not in stored]
    if taken := [name for name in own if (study / name).exists()]:
        raise InputError(
            f"{study} already holds {taken[0]}, which no study made. Choose another --out."
        )
    entries = {}
    for name, config in configs.items():
        entry = Entry.of(config, seeds)
        # A config that never trained may be corrected.
        if name in stored and _has_trained(study / name):
            if changes := entry.changes_from(stored[name]):
                raise InputError(
                    f"{study / name} was made with other settings: {listing(changes)}. "
                    "Choose another --out."
                )
            potentials = {**stored[name].potentials, **entry.potentials}
            entry = Entry(settings=entry.settings, potentials=potentials)
        entries[name] = entry
    earlier = {name: entry for name, entry in stored.items() if name not in entries}
    manifest = Manifest(configs={**entries, **earlier})
    write_atomically(study / MANIFEST, manifest.model_dump_json(indent=1) + "\n")


def _digest(config: Config, seed: int) -> str:
    content = Path(potential_file(config, seed) or "").read_bytes()
    return f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"


def _has_trained(folder: Path) -> bool:
    return any(any(folder.glob(f"seed_*/{name}")) for name in (names.SUMMARY, names.LAST))
