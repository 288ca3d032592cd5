"""Users' code, named as `module:name` or `file.py:name`."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from vrail_pl.errors import InputError, did_you_mean

# Stands for an object that was passed from Python and has no importable name.
UNNAMED = "<python>"


def is_file_reference(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def anchored(reference: str, folder: Path) -> str:
    """The same reference, valid from any working directory."""
    if not is_file_reference(reference):
        return reference
    file, _, name = reference.rpartition(":")
    return f"{(folder / Path(file).expanduser()).resolve()}:{name}"


def reference_to(target: Any) -> str:
    """A name that finds `target` again, or an `UNNAMED` one for lambdas, closures and instances."""
    name = getattr(target, "__qualname__", type(target).__qualname__)
    module = inspect.getmodule(target)
    # Importing the main script again would start its training again.
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not target:
        return f"{UNNAMED}:{name}"
    if module.__package__ or not module.__file__:
        return f"{module.__name__}:{name}"
    return f"{Path(module.__file__).resolve()}:{name}"


def import_module(name: str) -> ModuleType:
    """Import a dotted module or a `.py` file."""
    try:
        return _import_file(Path(name)) if name.endswith(".py") else importlib.import_module(name)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot import {name}: {type(error).__name__}: {error}") from error


def resolve(reference: Any) -> Any:
    """The object that a reference names. Anything but a string is taken to be that object."""
    if not isinstance(reference, str):
        return reference
    source, _, name = reference.rpartition(":")
    if source == UNNAMED:
        raise InputError(f"{name} was passed from Python and cannot be imported. Pass it again.")
    if not source:
        raise InputError(f"Cannot find {reference!r}. Name code as module:name or file.py:name.")
    module = import_module(source)
    if not hasattr(module, name):
        raise InputError(f"{source} has no {name!r}.{did_you_mean(name, dir(module))}")
    return getattr(module, name)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    # Named after the whole path, since two folders may each hold an env.py.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # The file may import its neighbours.
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
