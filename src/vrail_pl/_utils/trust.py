"""Whether code that a setting names may be imported now."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

IMPORTS_REFUSED: ContextVar[bool] = ContextVar("IMPORTS_REFUSED", default=False)


@contextmanager
def refusing_imports() -> Iterator[None]:
    """For settings from a checkpoint, which may be a stranger's."""
    token = IMPORTS_REFUSED.set(True)
    try:
        yield
    finally:
        IMPORTS_REFUSED.reset(token)
