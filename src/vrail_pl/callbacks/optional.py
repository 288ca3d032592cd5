"""Callbacks that a run can do without."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from vrail_pl._utils.text import one_line, printable
from vrail_pl.callbacks.base import LoopCallback


class OptionalCallback(LoopCallback):
    """After a fault in a method marked `warns_on_failure`, it warns and does nothing more."""

    job = "Reporting"
    has_failed = False


def warns_on_failure(method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def guarded(self: OptionalCallback, *args: Any, **kwargs: Any) -> None:
        if self.has_failed:
            return
        try:
            method(self, *args, **kwargs)
        except Exception as error:  # Whatever it is, it must not cost the run.
            self.has_failed = True
            say(f"warning: {self.job} stopped, and training goes on: {one_line(error)}")

    return guarded


def say(line: str) -> None:
    print(printable(line), file=sys.stderr)
