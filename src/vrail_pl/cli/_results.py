"""The tables that commands end with."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from vrail_pl._utils.text import printable
from vrail_pl.runs.folder import SUMMARY
from vrail_pl.runs.summary import describe_returns


def print_table(title: str, rows: Mapping[str, object]) -> None:
    """Rows whose value is None are left out. Values stay text: Rich reads no markup in them."""
    table = Table(title=Text(printable(title)), show_header=False)
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, value in rows.items():
        if value is not None:
            shown = f"{value:.4g}" if isinstance(value, float) else str(value)
            table.add_row(Text(printable(name)), Text(printable(shown)))
    Console().print(table)


def print_results(folder: Path) -> None:
    summary: dict[str, Any] = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
    greedy, solved, crossings = summary["greedy_return"], summary["solved_at"], summary["crossings"]
    recent, verdict = summary["recent_return"], summary["verdict"]
    rows = {
        "Trained": f"{summary['cycles']} cycle{'s' * (summary['cycles'] != 1)}, "
        + "{episodes:,} episodes, {env_steps:,} steps, "
        "{updates:,} updates in {train_seconds:.1f} s".format(**summary),
        "Recent training return": None
        if recent is None
        else f"{recent:.4g} ({summary['recent_cut_off'] or 'none'} cut off)",
        "Converged": {True: "yes", False: "no", None: None}[summary["converged"]],
        "Crossed at episode": ", ".join(f"{x}: {at or 'never'}" for x, at in crossings.items())
        or None,
        "Solved": solved and "after {env_steps:,} steps (episode {episode:,})".format(**solved),
        "Policy": "that of step {env_steps:,}".format(**summary["policy"]),
        "Greedy return": greedy and describe_returns(**greedy),
        "Exact greedy return": summary["exact_return"],
        "Potential's R2 against V*": summary["potential_r2"],
        "Files": ", ".join(sorted(x.name for x in folder.iterdir() if not x.name.startswith("."))),
    }
    print_table(f"{summary['env']}, seed {summary['seed']}", rows)
    print(verdict["text"], *(f"- {line}" for line in verdict["advice"]), sep="\n")
    print(f"Results are in {folder}")
