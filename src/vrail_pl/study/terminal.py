"""A study's tables in the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from vrail_pl._utils.text import printable

if TYPE_CHECKING:
    from vrail_pl.study.tables import Table

_PIPED_WIDTH = 200


def print_tables(tables: Iterable["Table"], heading: str | None = None) -> None:
    """Print each table with its title and note, under `heading` if there is one."""
    console = Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    if heading:
        console.print(Text(heading, "bold underline"), end="\n\n")
    for table in tables:
        columns = [Column(Text(printable(name)), overflow="fold") for name in table.header]
        shown = RichTable(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in table.rows:
            shown.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(table.title), "bold"), Text(table.note, "dim"), sep="\n")
        console.print(shown)
