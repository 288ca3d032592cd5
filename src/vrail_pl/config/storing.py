"""A config as a run or a study keeps it: with no credentials, and with paths that can move."""

import json
import re
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from vrail_pl._utils.credentials import HIDDEN, VARIABLE, hidden
from vrail_pl._utils.files import read_text
from vrail_pl.config import paths
from vrail_pl.config.loading import MAX_BYTES, Tree, as_plain, read_tree
from vrail_pl.config.paths import CODE_KEYS, SAVED_IN
from vrail_pl.config.references import UNNAMED
from vrail_pl.config.settings import Config
from vrail_pl.config.yaml_text import format_yaml

_LOCAL_PATH = re.compile(r"(?<![^\s=,;'\"])(?:(?:file|sqlite):/*)?(?:~?/|[A-Za-z]:[\\/]|\\\\)")


def to_stored(config: Config, folder: Path) -> Tree:
    """Every setting as plain data, for a file in `folder`."""
    plain = as_plain(config)
    return {**plain, SAVED_IN: str(folder.resolve())} if paths.paths_in(plain) else plain


def stored_yaml(config: Config, folder: Path) -> str:
    """The text of a config file in `folder`."""
    return format_yaml(to_stored(config, folder))


def from_stored(stored: Tree, file: Path) -> Tree:
    """Today's settings for what any release stored, with paths that follow a moved project.

    Args:
        stored: What `to_stored` gave.
        file: Where it was read from.
    """
    file = file.parent.resolve() / file.name
    settings = Config.migrated({key: x for key, x in stored.items() if key != SAVED_IN})
    if SAVED_IN in stored:
        return paths.moved_with(settings, Path(str(stored[SAVED_IN])), file.parent)
    return paths.found_near(settings, file)


def read_stored(file: Path) -> Tree:
    """`from_stored` for a run's config.yaml."""
    if re.search(f"^{SAVED_IN}:", read_text(file, MAX_BYTES), re.MULTILINE):
        return Config.migrated(read_tree(file))  # Any config file that has the key follows it.
    return from_stored(read_tree(file), file)


def to_shared(config: Config) -> Tree:
    """Every setting as it may leave this machine: of a local path, only the last part."""
    return without_folders(as_plain(config))


def without_folders(value: Any) -> Any:
    """Plain data in which each absolute path is cut to its last part."""
    if isinstance(value, dict):
        return {without_folders(key): without_folders(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [without_folders(entry) for entry in value]
    if isinstance(value, str) and (found := _LOCAL_PATH.search(value)):
        # A Windows path is split at either kind of slash.
        return value[: found.start()] + PureWindowsPath(value[found.start() :]).name
    return value


def same_setting(key: str, stored: Any, value: Any) -> bool:
    """Whether two plain values of the dotted `key` would train the same run.

    Files may have moved, credentials may have been renewed or put into variables, and Python
    objects have no name to compare.
    """
    if key in CODE_KEYS:
        return _same_code(stored, value)
    return _same_data(stored, value)


def _same_code(stored: Any, value: Any) -> bool:
    match stored, value:
        case str(), str() if ":" in stored + value:
            return UNNAMED in stored + value or PurePath(stored).name == PurePath(value).name
        case list(), list():
            return len(stored) == len(value) and all(map(_same_code, stored, value))
        case dict(), dict():
            same_class = _same_code(stored["class_path"], value["class_path"])
            return same_class and _same_data(stored["init_args"], value["init_args"])
    return stored == value


def _same_data(stored: Any, value: Any) -> bool:
    texts = [json.dumps(stored), json.dumps(value)]
    if any(HIDDEN in text for text in texts):
        texts = [VARIABLE.sub(HIDDEN, text) for text in texts]
    # As text, NaN is equal to itself.
    first, second = (hidden(json.loads(text, parse_constant=str)) for text in texts)
    return first == second
