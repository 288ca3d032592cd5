"""How a command that did not finish says so."""

import sys
import traceback

from vrail_pl._utils.credentials import redacted
from vrail_pl._utils.errors import InputError, Interrupted, TrainingError, users_frames
from vrail_pl._utils.text import printable


def report(error: BaseException) -> int:
    """Print the cause, and return the exit status."""
    notes = getattr(error, "__notes__", [])
    if isinstance(error, KeyboardInterrupt):
        _print("Interrupted.", *notes)
        return error.exit_status if isinstance(error, Interrupted) else 130
    if isinstance(error, InputError | TrainingError | ChildProcessError):
        _print(f"error: {error}", *notes)
    elif frames := users_frames(error):
        # The dozens of frames between the command and the user's code would only hide the fault.
        lines = *traceback.format_list(frames), *traceback.format_exception_only(error)
        _print("error: Your code raised an exception.", *lines)
    elif isinstance(error, OSError) and error.strerror:
        _print(f"error: {f'{error.filename}: ' * bool(error.filename)}{error.strerror}.", *notes)
    else:
        _print("".join(traceback.format_exception(error)))
    return 2 if isinstance(error, InputError) else 1


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """In place of `warnings.showwarning`, whose file and line mean nothing to a command's user."""
    from rich.text import Text

    # Gymnasium colours its warnings, and labels them itself.
    _print(f"warning: {Text.from_ansi(str(message)).plain.removeprefix('WARN: ')}")


def _print(*texts: str) -> None:
    for text in texts:
        print(*map(printable, redacted(text).splitlines()), sep="\n", file=sys.stderr)
