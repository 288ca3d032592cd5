"""The progress display: a bar in a terminal, and a plain line now and then elsewhere."""

import threading
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from vrail_pl._utils.text import printable

SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.2
# Work speeds up or slows down as an agent learns, so only the latest pace predicts the rest.
_ADVANCES_IN_PACE = 100


class ProgressBar:
    """Shows progress on standard error from a thread, so slow work never leaves it silent.

    Args:
        status: Gives the text to show and the share of the work that is done, from 0 to 1.
        shown: False shows nothing.
    """

    def __init__(self, status: Callable[[], tuple[str, float]], *, shown: bool = True) -> None:
        self._status, self._shown = status, shown
        self._console = Console(stderr=True, quiet=not shown)
        # In a notebook a bar would need ipywidgets.
        self._has_bar = shown and self._console.is_interactive and not self._console.is_jupyter
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[left]}"),
            console=self._console,
            auto_refresh=False,
            transient=True,
        )
        self._task = self._bar.add_task("", total=1, left="")
        self._pace: deque[tuple[float, float]] = deque(maxlen=_ADVANCES_IN_PACE)
        self._line = ""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        if self._has_bar:
            self._bar.start()
        if self._shown:
            self.refresh()
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._closing.set()
            self._thread.join()
            self.refresh(repeat=False)
        if self._has_bar:
            self._bar.stop()

    def print(self, line: str) -> None:
        """Write a line that stays, above the bar."""
        self._console.out(printable(line), highlight=False)

    def forget_pace(self) -> None:
        """After a delay that will not come again."""
        self._pace = deque(maxlen=_ADVANCES_IN_PACE)

    def refresh(self, *, repeat: bool = True) -> None:
        """Show the status now. Without `repeat`, a plain line is left out if it is the last one."""
        text, share = self._status()
        left = self._time_left(share)
        if self._has_bar:
            self._bar.update(
                self._task, description=printable(text), completed=share, left=left, refresh=True
            )
        elif (line := f"{text} | {left}" if left else text) != self._line or repeat:
            self._line = line
            self.print(line)

    def _follow(self) -> None:
        seconds = _SECONDS_BETWEEN_FRAMES if self._has_bar else SECONDS_BETWEEN_LINES
        while not self._closing.wait(seconds):
            self.refresh()

    def _time_left(self, share: float) -> str:
        """From the work done while it was shown, so a resumed run's head start is not speed."""
        pace = self._pace
        if not pace or share > pace[-1][1]:
            pace.append((monotonic(), share))
        (start, share_then), (now, share) = pace[0], pace[-1]
        if not share_then < share < 1:
            return ""
        minutes, seconds = divmod(round((1 - share) * (now - start) / (share - share_then)), 60)
        hours, minutes = divmod(minutes, 60)
        return (
            f"{hours}:{minutes:02}:{seconds:02} left" if hours else f"{minutes}:{seconds:02} left"
        )
