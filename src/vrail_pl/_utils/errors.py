"""The errors that reach users as a few lines rather than a traceback."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from traceback import FrameSummary, extract_tb

from vrail_pl._utils.credentials import redacted


class InputError(ValueError):
    """A setting, file or environment that cannot be used. The command exits with 2."""


class TrainingError(RuntimeError):
    """A run that cannot go on. The command exits with 1."""


class Interrupted(KeyboardInterrupt):
    """A run stopped by a signal after saving its checkpoint."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


def is_users_file(file: str) -> bool:
    """False for this package, the standard library and installed packages."""
    path = Path(file)
    return not (
        file.startswith("<")
        or {"site-packages", "dist-packages"} & set(path.parts)
        or any(
            path.is_relative_to(known)
            for known in (Path(__file__).parents[1], Path(os.__file__).parent)
        )
    )


def users_frames(error: BaseException) -> list[FrameSummary]:
    """The traceback from where it first enters the user's own code, which may be nowhere."""
    frames = extract_tb(error.__traceback__)
    entries = (n for n, frame in enumerate(frames) if is_users_file(frame.filename))
    return frames[next(entries, len(frames)) :]


def located(error: BaseException) -> str:
    """The error in one line, with the last place in the user's own code that it came through."""
    own = [frame for frame in users_frames(error) if is_users_file(frame.filename)]
    where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return redacted(f"{type(error).__name__}: {error}{where}")


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence to append that names the closest match, or nothing."""
    matches = get_close_matches(typed, list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def listing(names: Iterable[str], most: int = 12) -> str:
    """The first `most` names, and how many more there are."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
