"""Users' code, named as `module:name`, `file.py:name` or `folder/module:name`."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from vrail_pl._utils.errors import InputError, did_you_mean, is_users_file, located
from vrail_pl._utils.trust import IMPORTS_REFUSED

# Stands for an object that was passed from Python and has no importable name.
UNNAMED = "<python>"

_searched: set[str] = set()  # The folders that this module has put on `sys.path`.


def is_file_reference(reference: str) -> bool:
    """Whether it names a path, not just a module."""
    source = reference.rpartition(":")[0]
    return source.endswith(".py") or Path(source).name != source


def anchored(reference: str, folder: Path) -> str:
    """The same reference, valid from any working directory.

    A module that lies in `folder` or the working directory becomes a path. These folders are
    not simply put on `sys.path`, where any library's optional import would find their files.
    """
    source, _, name = reference.rpartition(":")
    if is_file_reference(reference):
        return f"{(folder / Path(source).expanduser()).resolve()}:{name}"
    for root in folder.resolve(), Path.cwd():
        if _lies_in(root, source):
            is_single_file = "." not in source and (root / f"{source}.py").is_file()
            return f"{root / source}{'.py' * is_single_file}:{name}"
    return reference


def _lies_in(root: Path, module: str) -> bool:
    steps = module.split(".")
    if not all(step.isidentifier() for step in steps) or not is_users_file(str(root / steps[0])):
        return False
    path = root.joinpath(*steps)
    if not (path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()):
        return False
    return (origin := _origin(steps[0])) is None or origin.is_relative_to(root)


def _origin(module: str) -> Path | None:
    """The file that `import module` would run, found without running it."""
    try:
        spec = importlib.util.find_spec(module)
    except ValueError:  # It was made at run time.
        return Path()
    return Path(spec.origin).resolve() if spec and spec.origin else None


def reference_to(target: Any) -> str:
    """A name that finds `target` again, or an `UNNAMED` one for lambdas, closures and instances."""
    name = getattr(target, "__qualname__", type(target).__qualname__)
    module = inspect.getmodule(target)
    # Importing the main script again would start its training again.
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not target:
        return f"{UNNAMED}:{name}"
    file = getattr(module, "__file__", None)
    if not file or not is_users_file(file):
        return f"{module.__name__}:{name}"
    if not module.__package__:
        return f"{Path(file).resolve()}:{name}"
    return anchored(
        f"{module.__name__}:{name}", Path(file).parents[module.__package__.count(".") + 1]
    )


def import_module(name: str) -> ModuleType:
    """Import `file.py`, a dotted module, or `folder/dotted.module`."""
    if IMPORTS_REFUSED.get():
        raise InputError(
            f"The checkpoint names code to import: {name}. Pass the object itself to "
            "load_from_checkpoint."
        )
    path = Path(name)
    try:
        if name.endswith(".py"):
            return _import_file(path.resolve())
        if path.name != name:
            _search_in(folder := path.parent.resolve())
            top = path.name.partition(".")[0]
            found = _origin(top)
            if found and not found.is_relative_to(folder) and (folder / top).is_dir():
                raise InputError(
                    f"Python imports {top} from {found.parent}, not from {folder}. Install the "
                    "one that you mean, or take the other off PYTHONPATH."
                )
        return importlib.import_module(path.name)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot import {name}: {located(error)}") from error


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


def _search_in(folder: Path) -> None:
    """Let imports find the modules in `folder`, and not their namesakes in a copy of it."""
    entry = str(folder)
    others = [x for x in _searched if x != entry and x in sys.path]
    for other in others:
        _forget_namesakes(Path(other), folder)
    if entry not in sys.path:
        _searched.add(entry)
    if entry in _searched:
        # After the installed packages, but before the folders that earlier configs named.
        sys.path[:] = [x for x in sys.path if x != entry]
        sys.path.insert(min(map(sys.path.index, others), default=len(sys.path)), entry)


def _forget_namesakes(other: Path, folder: Path) -> None:
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        if isinstance(file, str) and file.startswith(str(other / top)):
            own = Path(file).relative_to(other)
            if (folder / own).is_file():
                del sys.modules[name]


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    _search_in(path.parent)  # The file may import its neighbours.
    if path.stem.isidentifier() and _origin(path.stem) == path:
        # Under its own name it runs only once, even if an entry point imports it too.
        return importlib.import_module(path.stem)
    # Two folders may each hold an env.py.
    name = f"file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
