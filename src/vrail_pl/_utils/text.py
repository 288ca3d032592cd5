"""Names that users chose, made safe to show."""

import csv
import io
import re
import shlex
import sys
from collections.abc import Iterable, Sequence

from vrail_pl._utils.credentials import redacted
from vrail_pl._utils.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str, most: int = 36) -> str:
    """The middle goes, since names that share a path differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def command_line(*words: object) -> str:
    """A command for the user to paste, quoted for this system's shell."""
    if sys.platform != "win32":
        return shlex.join(map(str, words))
    # cmd and PowerShell have only double quotes in common.
    return " ".join(
        word if re.fullmatch(r"[\w+=:./\\-]+", word) else '"' + word.replace('"', '""') + '"'
        for word in map(str, words)
    )


def one_line(error: Exception) -> str:
    """The start of an error's message, without credentials."""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return kind + " ".join(redacted(str(error)).split())[:200]


def csv_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Pass numbers as numbers, or negative ones are taken for text. None is an empty cell."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(csv_cell, header))
    writer.writerows(map(csv_cell, row) for row in rows)
    return out.getvalue()
