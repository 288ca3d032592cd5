"""An explanation's main findings, for the terminal."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from vrail_pl._utils.text import printable
from vrail_pl.explain.explanation import Explanation
from vrail_pl.report import findings
from vrail_pl.report.tables import effect_rows

_MAIN_EFFECTS, _PAIRS, _SUBGOALS = 6, 3, 3


def print_explanation(explanation: Explanation, console: Console) -> None:
    def text(words: str, style: str = "") -> Text:
        """Never read as markup, and never more than this terminal can encode."""
        encoded = printable(words).encode(console.encoding, "backslashreplace")
        return Text(encoded.decode(console.encoding), style)

    for doubt in explanation.doubts:
        console.print(text(doubt, "bold yellow"))
    numbers = (Column(name, justify="right") for name in ("Reward units", "95% interval"))
    table = Table("", Column(overflow="fold"), *numbers, title=text(explanation.title))
    effects = explanation.effects
    for heading, among, most in [
        ("Main effect", ~effects.is_pair, _MAIN_EFFECTS),
        ("Interaction", effects.is_pair, _PAIRS),
    ]:
        for place, row in enumerate(effect_rows(effects, effects.ranked(among)[:most])):
            name = row.effect + row.caution
            interval = "" if row.low is None else f"{row.low:+.3g} to {row.high:+.3g}"
            table.add_row(heading * (not place), text(name), f"{row.value:+.3g}", interval)
        table.add_section()
    for place, subgoal in enumerate(explanation.subgoals[:_SUBGOALS]):
        table.add_row("Subgoal" * (not place), text(subgoal.name), f"{subgoal.gain:+.3g}")
    console.print(table)

    lines = findings.findings(explanation)
    lines += [
        f"R² against {x}: {r2}" for x, r2 in findings.quality_rows(explanation.quality).items()
    ]
    for line in lines:
        console.print(text(line))
    console.print(text(" ".join([findings.CAVEAT, *explanation.notes]), "dim"))
