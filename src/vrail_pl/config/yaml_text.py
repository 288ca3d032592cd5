"""YAML 1.2, in which 1e-3 is a number and a repeated key is an error, within limits."""

import io
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from vrail_pl._utils.errors import InputError

MAX_DEPTH = 32
MAX_ALIASES = 16


class _Resolver(VersionedResolver):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        # As in LightningCLI. As text, `is_slippery: no` would count as true.
        if kind is ScalarNode and implicit[0] and value.lower() in ("yes", "no", "on", "off"):
            return Tag(suffix="tag:yaml.org,2002:bool")
        tag = super().resolve(kind, value, implicit)
        return self.DEFAULT_SCALAR_TAG if tag == "tag:yaml.org,2002:timestamp" else tag


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    return yaml


def parse_yaml(text: str, name: str) -> Any:
    """Plain data, or an `InputError` that calls the text `name`."""
    try:
        _check_bounded(text, name)
        return _yaml().load(text)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark and "\n" in text else ""
        # The values, and the lines that the cause quotes, may hold credentials.
        problem = str(getattr(error, "problem", error)).partition(" with value ")[0]
        raise InputError(f"{name}{where}: {problem}") from None


def format_yaml(content: Any) -> str:
    """Text that `parse_yaml` reads back as `content`."""
    _yaml().dump(content, text := io.StringIO())
    return text.getvalue()


def _check_bounded(text: str, name: str) -> None:
    open_anchors, aliases = [], 0
    for event in _yaml().parse(text):
        if isinstance(event, CollectionStartEvent):
            open_anchors.append(event.anchor)
        elif isinstance(event, CollectionEndEvent):
            open_anchors.pop()
        elif isinstance(event, AliasEvent):
            aliases += 1
            if event.anchor in open_anchors:
                raise InputError(f"{name}: the alias *{event.anchor} contains itself.")
        if len(open_anchors) > MAX_DEPTH or aliases > MAX_ALIASES:
            raise InputError(
                f"{name} is over the limit of {MAX_DEPTH} levels or {MAX_ALIASES} aliases."
            )
