"""Importing torch and Lightning quickly, in a process that we own."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class _DeferredSignalModule(ModuleType):
    """Stands for `scipy.signal`, and imports it if anything in it is used.

    Lightning imports torchmetrics, which spends 0.4 s on it only to ask if it has `hamming`.
    """

    hamming = __file__ = None

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


@contextmanager
def quick_imports() -> Iterator[None]:
    """What is made inside is never collected, so the garbage collector does not walk through it."""
    if "pytorch_lightning" in sys.modules:
        yield
        return
    # Our classes also descend from `lightning`'s where it imports, which a command has no use for.
    stand_ins: dict[str, Any] = {
        "lightning": None,
        "scipy.signal": _DeferredSignalModule("scipy.signal"),
    }
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name, ...) is stand_in:
                del sys.modules[name]
