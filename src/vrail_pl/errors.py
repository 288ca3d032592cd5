"""The errors that reach users as a few lines rather than a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting, file or environment that cannot be used. The command exits with 2."""


class TrainingError(RuntimeError):
    """A run that cannot go on. The command exits with 1."""


class Interrupted(KeyboardInterrupt):
    """A run stopped by a signal after saving its checkpoint."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    matches = get_close_matches(typed, list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
