"""Reading configs: shipped ones by name, users' by path, and overrides on top."""

import io
from collections.abc import Iterator, Mapping
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

import vrail_pl
from vrail_pl import references
from vrail_pl.errors import InputError, did_you_mean, listing
from vrail_pl.files import read_text
from vrail_pl.settings import Config

Tree = dict[str, Any]
ConfigSource = str | PathLike[str] | Mapping[str, Any] | Config | None

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_ALIASES = 16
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
_SHORTHANDS = {"env": "id", "potential": "file"}
_ALIASES = {"trainer.max_epochs": "cycles"}

_PACKAGE = Path(vrail_pl.__file__).parent
# A wheel carries a copy of the checkout's configs folder.
SHIPPED = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
)


def shipped_names() -> list[str]:
    return sorted(
        x.relative_to(SHIPPED).with_suffix("").as_posix() for x in SHIPPED.rglob("*.yaml")
    )


def find_config(name: str | PathLike[str], beside: Path = Path()) -> Path:
    for candidate in beside / name, SHIPPED / f"{name}.yaml":
        if candidate.is_file():
            return candidate
    known = shipped_names()
    hint = did_you_mean(Path(name).stem, known) or f" Shipped configs: {listing(known)}."
    raise InputError(f"There is no config file {name}.{hint}")


def parse_yaml(text: str, name: str) -> Any:
    """YAML 1.2, in which 1e-3 is a number and a repeated key is an error."""
    try:
        _check_bounded(text, name)
        return YAML(typ="safe", pure=True).load(text)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{name}{where}: {getattr(error, 'problem', error)}") from error


def _check_bounded(text: str, name: str) -> None:
    depth = aliases = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        aliases += isinstance(event, AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            raise InputError(
                f"{name} is over the limit of {MAX_DEPTH} levels or {MAX_ALIASES} aliases."
            )


def dump_yaml(config: Config) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(as_plain(config), text := io.StringIO())
    return text.getvalue()


def as_plain(config: Config) -> Tree:
    """The config with each Python object replaced by its name."""
    return config.model_dump(mode="json", fallback=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else references.reference_to(value)


def read_tree(source: ConfigSource, _including: tuple[Path, ...] = ()) -> Tree:
    """Only the settings that `source` gives, with its paths made absolute."""
    if isinstance(source, Config):
        return source.model_dump()
    if source is None or isinstance(source, Mapping):
        return _normalised(source or {}, Path())
    path = find_config(source).resolve()
    if path in _including:
        raise InputError(f"{path} extends itself.")
    content = parse_yaml(read_text(path, MAX_BYTES), str(source))
    if not isinstance(content, dict):
        raise InputError(f"{source} holds no settings. It should have lines such as 'seed: 0'.")
    base = content.pop("extends", None)
    inherited = read_tree(find_config(str(base), path.parent), (*_including, path)) if base else {}
    return merged(inherited, _normalised(content, path.parent))


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Tree:
    result = dict(base)
    for key, value in over.items():
        both_groups = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_groups else value
    return result


def read_layers(*sources: ConfigSource) -> Tree:
    """Each source laid over the ones before it."""
    return reduce(merged, map(read_tree, sources), {})


def resolve_config(*sources: ConfigSource) -> Config:
    return Config.checked(read_layers(*sources))


def flattened(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted name."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{name}", setting) for name, setting in value.items())
        else:
            yield key, value


def _normalised(content: Mapping[str, Any], folder: Path) -> Tree:
    """Expand dotted keys and shorthands. Relative paths start from `folder`."""
    tree: Tree = {}
    for key, value in content.items():
        first, *rest = str(key).split(".")
        for step in reversed(rest):
            value = {step: value}
        if first in _SHORTHANDS and not isinstance(value, Mapping):
            value = {_SHORTHANDS[first]: value}
        earlier = dict(flattened(tree))
        for name, _ in flattened({first: value}):
            if name in earlier and not isinstance(earlier[name], Mapping):
                raise InputError(f"{name} is set twice.")
        tree = merged(tree, {first: dict(value) if isinstance(value, Mapping) else value})
    for key, value in list(flattened(tree)):
        group, _, name = key.partition(".")
        if key in CODE_KEYS:
            tree[group][name] = _anchored(value, folder)
        elif key == "potential.file" and isinstance(value, str | PathLike):
            tree[group][name] = str((folder / Path(value).expanduser()).resolve())
        elif key in _ALIASES:
            tree[_ALIASES[key]] = tree[group].pop(name)
    return tree


def _anchored(code: Any, folder: Path) -> Any:
    if isinstance(code, list | tuple):
        return [_anchored(entry, folder) for entry in code]
    if isinstance(code, Mapping) and "class_path" in code:
        return {**code, "class_path": _anchored(code["class_path"], folder)}
    return references.anchored(code, folder) if isinstance(code, str) else code
