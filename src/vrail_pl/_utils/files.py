"""Reading users' files, and writing ours so that a crash never leaves half of one."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vrail_pl._utils.errors import InputError

PARTIAL_SUFFIX = ".partial"
# Windows refuses to replace a file that another program has open, with one of these codes.
_IN_USE = (5, 32)
_SECONDS_BETWEEN_ATTEMPTS = (0.01, 0.05, 0.2, 0.5, 1.0)


def read_text(path: Path, max_bytes: int) -> str:
    """A user's UTF-8 file, or an `InputError` that says why it cannot be used."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            # A pipe or device has no size to ask for.
            if path.stat().st_size > max_bytes or len(text := file.read(max_bytes + 1)) > max_bytes:
                raise InputError(f"{path} is larger than the limit of {max_bytes >> 20} MiB.")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if not text.strip():
        raise InputError(f"{path} is empty.")
    return text


def check_format_version(name: object, found: object, known: int) -> None:
    """Refuse the file `name` unless its version is the one that this release reads."""
    if found != known:
        advice = " Upgrade vrail-pl." * (isinstance(found, int) and found > known)
        raise InputError(
            f"{name} has format version {found!r:.20}, but this release reads {known}.{advice}"
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        _replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _replace(partial: Path, path: Path) -> None:
    """Virus scanners soon let go of a file. A spreadsheet does not, so a CSV is put beside it."""
    if path.suffix == ".csv":
        beside = path.with_suffix(".new.csv")
        if _try_to_replace(partial, path):
            with suppress(OSError):
                beside.unlink()
        else:
            _try_to_replace(partial, beside)
            warnings.warn(f"{path} is open elsewhere, so its rows go to {beside}.", stacklevel=1)
        return
    for seconds in _SECONDS_BETWEEN_ATTEMPTS:
        if _try_to_replace(partial, path):
            return
        time.sleep(seconds)
    partial.replace(path)


def _try_to_replace(partial: Path, path: Path) -> bool:
    try:
        partial.replace(path)
    except PermissionError as error:
        if getattr(error, "winerror", None) in _IN_USE:
            return False
        raise
    return True


def write_atomically(path: Path, content: str | bytes | memoryview) -> None:
    """Readers see either the old content or all of the new."""
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
