"""Signal handlers that defer Ctrl-C and SIGTERM until the run can be saved."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from vrail_pl._utils.errors import Interrupted


class StopRequested(Exception):
    """Leaves `Trainer.fit`, which would turn a KeyboardInterrupt into exit status 1.

    Its message, if it has one, is passed on to the user.
    """


class DeferredSignals:
    """The first signal is only noted, and a further Ctrl-C stops at once. Raises `Interrupted`."""

    def __init__(self, *, announce: bool = False) -> None:
        self.announce = announce
        self.received: int | None = None
        self.on_signal: Callable[[], None] = lambda: None
        self._stops_at_once = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        stopped = error is None or isinstance(error, StopRequested | SystemExit)
        # The second signal may land in an import or the compiler, which report it as their own.
        if self.received and (stopped or self._stops_at_once):
            interrupted = Interrupted(self.received)
            if isinstance(error, StopRequested) and error.args:
                interrupted.add_note(str(error))
            raise interrupted from None

    def _handle(self, number: int, frame: Any) -> None:
        if self.received:
            # A scheduler signals the whole job, and a study then tells its workers again.
            if number == signal.SIGTERM:
                return
            self._stops_at_once = True
            raise Interrupted(number)
        self.received = number
        if self.announce and number == signal.SIGINT:
            with suppress(OSError):  # Not print, whose lock the interrupted code may hold.
                os.write(2, b"\nStopping at the next safe point. Ctrl-C again stops at once.\n")
        self.on_signal()
