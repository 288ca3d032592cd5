"""An explanation's main findings, for the terminal."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from vrail_pl._utils.text import printable
from vrail_pl.explain.findings import Findings
from vrail_pl.report import verdicts
from vrail_pl.report.style import number

_ROWS = 8
_STYLES = {"good": "green", "bad": "yellow", "": ""}


def print_explanation(found: Findings, console: Console) -> None:
    def text(words: str, style: str = "") -> Text:
        """Never read as markup, and never more than this terminal can encode."""
        encoded = printable(words).replace("−", "-").encode(console.encoding, "backslashreplace")
        return Text(encoded.decode(console.encoding), style)

    console.print(text(found.title, "bold"))
    for question, answer, tone in verdicts.verdicts(found):
        console.print(text(question, "bold"), text(answer, _STYLES[tone]))
    remarks = []
    if not found.has_failed:
        table = Table(Column("Feature", overflow="fold"), Column("Importance", justify="right"), "")
        for effect in sorted((*found.curves, *found.pairs), key=lambda x: -x.importance)[:_ROWS]:
            how = verdicts.shape(found, effect) if len(effect.term.features) == 1 else ""
            table.add_row(*map(text, (effect.name, number(effect.importance), how)))
        console.print(table)
        remarks = verdicts.remarks(found)
    for line in (*remarks, *found.notes):
        console.print(text(line))
    console.print(text(verdicts.CAVEAT, "dim"))
