"""Work that a run can do without."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from vrail_pl._utils.text import one_line, printable

Result = TypeVar("Result")


class OptionalJob:
    """After a fault in a method marked `warns_on_failure`, it warns and does nothing more."""

    job = "Reporting"
    has_failed = False


def warns_on_failure(method: Callable[..., Result]) -> Callable[..., Result | None]:
    @wraps(method)
    def guarded(self: OptionalJob, *args: Any, **kwargs: Any) -> Result | None:
        try:
            return None if self.has_failed else method(self, *args, **kwargs)
        except Exception as error:  # Whatever it is, it must not cost the run.
            self.has_failed = True
            say(f"warning: {self.job} stopped, and training goes on: {one_line(error)}")
            return None

    return guarded


def say(line: str) -> None:
    print(printable(line), file=sys.stderr)
