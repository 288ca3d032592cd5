"""Checkpoints on disk: atomic, versioned, and never able to run code."""

import copy
from collections import Counter
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import check_format_version, replacing
from vrail_pl.runs.migrations import migrate
from vrail_pl.training.loop import FORMAT_VERSION

Checkpoint = dict[str, Any]


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:
            # torch reports a full disk as a fault of its own.
            raise error.__context__ or error from None


def read_checkpoint(path: Path, *, replay: bool = True) -> Checkpoint:
    """A run's checkpoint of any format version, checked and migrated.

    Args:
        path: The file.
        replay: False leaves the replay out, and takes no time or memory for it.
    """
    if not path.is_file():
        raise InputError(f"There is no checkpoint {path}.")
    try:
        checkpoint = _load_whole(path) if replay else _load_without_replay(path)
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # What torch raises depends on where the damage is.
        raise InputError(f"{path} is damaged, or is not a vrail-pl checkpoint.") from error
    header = checkpoint.get("vrail") if isinstance(checkpoint, dict) else None
    if not isinstance(header, dict):
        raise InputError(f"{path} is not a vrail-pl checkpoint.")
    if header.get("format_version") not in range(1, FORMAT_VERSION):
        check_format_version(path, header.get("format_version"), FORMAT_VERSION)
    if "config" not in header:
        raise InputError(f"{path} comes from a Trainer of your own. Resume it with ckpt_path.")
    migrate(checkpoint)
    return checkpoint


def _load_whole(path: Path) -> Any:
    with path.open("rb") as file:
        _check_sums(ZipFile(file))
        file.seek(0)
        return torch.load(file, map_location="cpu", weights_only=True)


def _load_without_replay(path: Path) -> Any:
    with ZipFile(path) as archive:
        mapped = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        replay = mapped.get("ReplayDataModule", {}).pop("buffer", {})
        # The archive numbers its tensors, so the replay's are known only by their sizes.
        _check_sums(archive, skipped_sizes=Counter(x.nbytes for x in replay.values()))
    return copy.deepcopy(mapped)  # A file that stays mapped cannot be replaced on Windows.


def _check_sums(archive: ZipFile, skipped_sizes: Counter[int] | None = None) -> None:
    """torch writes checksums, but never reads them. `ZipFile` does, at the end of each member."""
    others = Counter(member.file_size for member in archive.infolist())
    others.subtract(skipped_sizes or {})
    for member in archive.infolist():
        if others[member.file_size]:
            with archive.open(member) as content:
                while content.read(1 << 20):
                    pass


class RunCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temporary folder, which may be on another disk."""

    def __init__(self, resumed: Checkpoint | None) -> None:
        super().__init__()
        self._resumed = resumed

    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> Checkpoint:
        # Already read and checked once. It may be large, so it is neither read again nor kept.
        resumed, self._resumed = self._resumed, None
        return resumed or read_checkpoint(Path(path))
