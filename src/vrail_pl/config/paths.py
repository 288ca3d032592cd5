"""The local paths in a config, and finding them again after their project has moved."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from vrail_pl.config.references import is_file_reference

Tree = dict[str, Any]

# In a stored config that has paths: the folder that it was written to.
SAVED_IN = "saved_in"
# The keys whose values may name code, or a list of components that do.
CODE_KEYS = (
    "env.id",
    "env.wrappers",
    "features.function",
    "agent.class_path",
    "agent.network",
    "potential.form",
    "trainer.callbacks",
    "trainer.logger",
)


def with_code(code: Any, change: Callable[[str], str]) -> Any:
    """The value of one of `CODE_KEYS`, with `change` applied to each name in it."""
    if isinstance(code, list | tuple):
        return [with_code(entry, change) for entry in code]
    if isinstance(code, dict) and "class_path" in code:
        return {**code, "class_path": with_code(code["class_path"], change)}
    return change(code) if isinstance(code, str) else code


def with_paths(settings: Tree, change: Callable[[str], str]) -> Tree:
    """`settings` with `change` applied to the path of each file of code, and of the potential."""

    def change_source(reference: str) -> str:
        source, _, name = reference.rpartition(":")
        return f"{change(source)}:{name}" if is_file_reference(reference) else reference

    changed = {key: dict(x) if isinstance(x, dict) else x for key, x in settings.items()}
    for key in *CODE_KEYS, "potential.file":
        group, _, name = key.partition(".")
        if isinstance(changed.get(group), dict) and (value := changed[group].get(name)):
            changed[group][name] = with_code(value, change_source if key in CODE_KEYS else change)
    return changed


def paths_in(settings: Tree) -> list[str]:
    """The path of each file of code, and of the potential."""
    found: list[str] = []

    def note(path: str) -> str:
        found.append(path)
        return path

    with_paths(settings, note)
    return found


def moved_with(settings: Tree, old: Path, new: Path) -> Tree:
    """Paths as they lie from the folder `new`, given how they lay from `old`.

    One that is not there stays as it is, since the folder may have moved without its project.
    """

    def follow(path: str) -> str:
        with suppress(ValueError):  # On Windows it may be on another drive.
            candidate = os.path.normpath(new / os.path.relpath(path, old))
            if os.path.isabs(path) and exists(candidate):
                return candidate
        return path

    return with_paths(settings, follow)


def found_near(settings: Tree, file: Path) -> Tree:
    """`moved_with` for a stored `file` that does not say where it was written.

    Its project has moved if a path is gone and lies in a folder above `file` instead. It was
    copied if the path is still there, with a file like this one at the same place beside it.
    """

    def follow(path: str) -> str:
        for old, new in _possible_projects(Path(path), file):
            candidate, original = new / Path(path).relative_to(old), old / file.relative_to(new)
            if exists(str(candidate)) and (not exists(path) or original.exists()):
                return str(candidate)
        return path

    return with_paths(settings, follow)


def exists(path: str) -> bool:
    """Whether there is such a file, or such a `folder/dotted.module`."""
    folder, name = os.path.split(path)
    module = os.path.join(folder, *name.split("."))
    return any(map(os.path.exists, (path, f"{module}.py", os.path.join(module, "__init__.py"))))


def _possible_projects(path: Path, file: Path) -> Iterator[tuple[Path, Path]]:
    if path.is_absolute():
        yield from ((old, new) for new in file.parents for old in reversed(path.parents))
