"""A study in the terminal: one progress display, and the tables at the end."""

from collections.abc import Iterable
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from rich import box, progress
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from vrail_pl._utils.text import printable

if TYPE_CHECKING:
    from vrail_pl.study.comparison import Table

_SECONDS_BETWEEN_LINES = 10.0
_PIPED_WIDTH = 200


class StudyProgress:
    """A bar in a terminal, and a plain line now and then elsewhere."""

    def __init__(self, name: str, total: int, done: int, *, shown: bool = True) -> None:
        self.console = Console(stderr=True, quiet=not shown)
        # In a notebook a bar would need ipywidgets.
        self._has_bar = shown and self.console.is_interactive and not self.console.is_jupyter
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(compact=True),
            console=self.console,
            refresh_per_second=2,
            speed_estimate_period=3600,
            transient=True,
        )
        self._task = self._bar.add_task(printable(name), total=total, completed=done)
        self._failed, self._printed_at = 0, 0.0

    def __enter__(self) -> Self:
        if self._has_bar:
            self._bar.start()
        self._print_line()
        return self

    def __exit__(self, *_: Any) -> None:
        if self._has_bar:
            self._bar.stop()

    def advance(self, run: str, failure: str | None) -> None:
        self._bar.advance(self._task)
        if failure:
            self._failed += 1
            cause, _, _ = failure.partition("\n")
            self.print(f"{run} failed: {cause}")
        if self._bar.finished or monotonic() > self._printed_at + _SECONDS_BETWEEN_LINES:
            self._print_line()

    def _print_line(self) -> None:
        self._printed_at, task = monotonic(), self._bar.tasks[0]
        if not self._has_bar:
            failed = f" | {self._failed} failed" * bool(self._failed)
            left = f" | {task.time_remaining:.0f} s left" if task.time_remaining else ""
            self.print(f"{task.description}: {task.completed:.0f}/{task.total} runs{failed}{left}")

    def print(self, line: str) -> None:
        self.console.out(printable(line), highlight=False)


def print_tables(tables: Iterable["Table"], heading: str | None = None) -> None:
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
