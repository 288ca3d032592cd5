"""Putting off Ctrl-C and SIGTERM until the run can be saved."""

import signal
import threading
from collections.abc import Callable
from typing import Any, Self

from vrail_pl.errors import Interrupted


class StopRequested(Exception):
    """Leaves `Trainer.fit`, which would turn a KeyboardInterrupt into exit status 1."""


class DeferredSignals:
    """The first signal is only noted; a second one stops at once. Either ends in `Interrupted`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.on_signal: Callable[[], None] = lambda: None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self.received and (error is None or isinstance(error, StopRequested | SystemExit)):
            raise Interrupted(self.received) from None

    def _note(self, number: int, frame: Any) -> None:
        if self.received:
            raise Interrupted(number)
        self.received = number
        self.on_signal()
