"""Reading configs: shipped ones by name, users' by path, and overrides on top."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

from vrail_pl._utils.errors import InputError, did_you_mean, listing
from vrail_pl._utils.files import read_text
from vrail_pl.config import arguments, paths, references
from vrail_pl.config.paths import CODE_KEYS as CODE_KEYS
from vrail_pl.config.potential import EstimatorSettings
from vrail_pl.config.schema import Schema
from vrail_pl.config.settings import Config
from vrail_pl.config.yaml_text import MAX_DEPTH, format_yaml, parse_yaml

Tree = dict[str, Any]
ConfigSource = str | PathLike[str] | Mapping[str, Any] | Config | None

MAX_BYTES = 1 << 20
_CHOICE_OF_FIT = {"form", "solver"}
_SELDOM_TYPED = {"checkpoint_seconds", "agent.class_path", "trainer.profiler", "wandb.job_type"}
_SHORTHANDS = {"env": "id", "potential": "file"}
# LightningCLI's names for these.
_ALIASES = {"trainer.max_epochs": "cycles", "seed_everything": "seed"}
_GROUPS = {name for name, field in Config.model_fields.items() if field.default_factory}

_PACKAGE = Path(__file__).parents[1]
# A wheel carries a copy of the checkout's configs folder.
SHIPPED = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
)


def shipped_names() -> list[str]:
    """The names that `--config` takes besides files."""
    return sorted(
        x.relative_to(SHIPPED).with_suffix("").as_posix() for x in SHIPPED.rglob("*.yaml")
    )


def find_config(name: str | PathLike[str], beside: Path = Path()) -> Path:
    """The file `name`, relative to the folder `beside`, or else the shipped config."""
    for candidate in beside / name, SHIPPED / f"{name}.yaml":
        if candidate.is_file():
            return candidate
    known = shipped_names()
    hint = did_you_mean(Path(name).stem, known) or f" Shipped configs: {listing(known)}."
    raise InputError(f"There is no config file {name}.{hint}")


def dump_yaml(config: Config) -> str:
    """Every setting, as the text of a config file."""
    return format_yaml(as_plain(config))


def as_plain(config: Config) -> Tree:
    """The config with each Python object replaced by its name, and with no credentials."""
    return _as_tree(config, references.reference_to, arguments.to_plain)


def for_workers(config: Config) -> Tree:
    """`as_plain` with the credentials, to send to another process and never to store."""
    return _as_tree(config, references.reference_to, arguments.with_types_marked)


def _as_tree(value: Any, code: Callable[[Any], Any], given: Callable[[Any], Any]) -> Any:
    """`code` converts a class or function, and `given` the arguments that are meant for it."""
    if isinstance(value, Schema):
        return {
            name: given(x) if name in ("kwargs", "init_args") else _as_tree(x, code, given)
            for name, x in value
        }
    if isinstance(value, tuple):
        return [_as_tree(entry, code, given) for entry in value]
    return value if isinstance(value, str | int | float | dict | None) else code(value)


def read_tree(source: ConfigSource) -> Tree:
    """Only the settings that `source` gives, with its paths made absolute."""
    return reduce(_laid_over, (tree for _, tree in layers_of(source)), {})


def layers_of(
    source: ConfigSource, _including: tuple[Path, ...] = ()
) -> list[tuple[Path | None, Tree]]:
    """What `source` extends and then its own settings, each with the file that gives them."""
    if isinstance(source, Config):
        return [(None, _as_tree(source, lambda code: code, dict))]
    if source is None or isinstance(source, Mapping):
        path, folder, content = None, Path(), dict(source or {})
    else:
        path = find_config(source).resolve()
        if path in _including or len(_including) > MAX_DEPTH:
            raise InputError(f"{path} extends itself, or is over {MAX_DEPTH} files deep.")
        folder, _including = path.parent, (*_including, path)
        content = parse_yaml(read_text(path, MAX_BYTES), str(source))
        if not isinstance(content, dict):
            raise InputError(f"{source} holds no settings. It should have lines such as 'seed: 0'.")
    base, saved_in = content.pop("extends", None), content.pop(paths.SAVED_IN, None)
    inherited = layers_of(find_config(str(base), folder), _including) if base else []
    own = _normalised(content, folder)
    if path and _is_version_1(own):
        own = Config.migrated(own)
    if saved_in:
        own = paths.moved_with(own, Path(str(saved_in)), folder.resolve())
    return [*inherited, (path, own)]


def _is_version_1(tree: Tree) -> bool:
    """Whether 0.1.0 wrote every setting here, as in a run's config.yaml, which repeats the run."""
    keys = dict(flattened(tree)).keys()
    return keys >= _SELDOM_TYPED and "features.history" not in keys


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Tree:
    """`over` laid over `base`, key by key at every depth."""
    result = dict(base)
    for key, value in over.items():
        both_groups = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_groups else value
    return result


def _laid_over(base: Tree, over: Tree) -> Tree:
    """Another form or solver sets aside the settings of `base` that it has no use for."""
    old, new = base.get("potential"), over.get("potential")
    if isinstance(old, dict) and isinstance(new, dict) and new.keys() & _CHOICE_OF_FIT:
        chosen = {key: x for key, x in (old | new).items() if key in _CHOICE_OF_FIT}
        unused = EstimatorSettings.model_construct(**chosen).unused_settings
        base = {**base, "potential": {key: x for key, x in old.items() if key not in unused}}
    return merged(base, over)


def read_layers(*sources: ConfigSource) -> Tree:
    """Each source laid over the ones before it."""
    return reduce(_laid_over, map(read_tree, sources), {})


def resolve_config(*sources: ConfigSource) -> Config:
    """The checked config of `sources`, each laid over the ones before it."""
    return Config.checked(read_layers(*sources))


def flattened(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted name."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{name}", setting) for name, setting in value.items())
        else:
            yield key, value


def nested(settings: Mapping[str, Any]) -> Tree:
    """The inverse of `flattened`."""
    tree: Tree = {}
    for key, value in settings.items():
        group, _, name = key.rpartition(".")
        (tree.setdefault(group, {}) if group else tree)[name] = value
    return tree


def _normalised(content: Mapping[str, Any], folder: Path) -> Tree:
    """Expand dotted keys and shorthands. Relative paths start from `folder`."""
    tree: Tree = {}
    for key, value in content.items():
        first, *rest = str(key).split(".")
        for step in reversed(rest):
            value = {step: value}
        if first in _GROUPS and value is None:  # Its keys may all have been commented out.
            continue
        if first in _SHORTHANDS and not isinstance(value, Mapping | Schema):
            value = {_SHORTHANDS[first]: value}
        _add(tree, first, dict(value) if isinstance(value, Mapping | Schema) else value, first)
    for key, value in list(flattened(tree)):
        group, _, name = key.partition(".")
        if key in CODE_KEYS:
            tree[group][name] = paths.with_code(value, lambda x: references.anchored(x, folder))
        elif key == "potential.file" and isinstance(value, str | PathLike):
            tree[group][name] = str((folder / Path(value).expanduser()).resolve())
        elif key in _ALIASES:
            del (tree[group] if name else tree)[name or group]
            _add(tree, _ALIASES[key], value, _ALIASES[key])
    return tree


def _add(tree: Tree, key: str, value: Any, name: str) -> None:
    if type(value) is dict and isinstance(tree.setdefault(key, {}), dict):
        for inner, setting in value.items():
            _add(tree[key], inner, setting, f"{name}.{inner}")
    elif key in tree:
        raise InputError(f"{name} is set twice.")
    else:
        tree[key] = value
