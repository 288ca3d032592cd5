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
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
