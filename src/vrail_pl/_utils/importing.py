"""Importing torch and Lightning without the garbage collector walking through them."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """What is made inside is never collected, which only a process that we own can allow."""
    if "pytorch_lightning" in sys.modules:
        yield
        return
    # Our classes also descend from `lightning`'s where it imports, which a command has no use for.
    is_hidden = sys.modules.setdefault("lightning", None) is None  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if is_hidden:
            del sys.modules["lightning"]
