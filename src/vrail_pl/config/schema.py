"""The base of every settings group and file format: frozen, strict about keys, brief in errors."""

from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from vrail_pl._utils.credentials import hidden
from vrail_pl._utils.errors import InputError, did_you_mean

_MOST_PROBLEMS = 5


class Schema(BaseModel):
    """A group of settings, or the content of a file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, content: Any, source: str = "") -> Self:
        """Validate `content`, or raise an `InputError` with one line for each wrong key."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            # A union reports once for each member; the first report says enough.
            problems = dict(map(cls._explain, reversed(error.errors())))
            lines = list(reversed(problems.values()))[:_MOST_PROBLEMS]
            raise InputError("\n".join(f"{source}: " * bool(source) + x for x in lines)) from None

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Settings that any release stored in full, as today's settings that behave the same.

        A group overrides this when it retires a key, or gains one whose default changes behaviour.
        """
        current = dict(stored)
        for name, field in cls.model_fields.items():
            group = field.annotation
            is_group = isinstance(group, type) and issubclass(group, Schema)
            if group and is_group and isinstance(stored.get(name), dict):
                current[name] = group.migrated(stored[name])
        return current

    def changed(self) -> set[str]:
        """The names of the fields that are not at their defaults."""
        fields = type(self).model_fields.items()
        return {
            k for k, f in fields if getattr(self, k) != f.get_default(call_default_factory=True)
        }

    @classmethod
    def dotted_keys(cls) -> list[str]:
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(name)
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, Schema):
                    keys += [f"{name}.{key}" for key in kind.dotted_keys()]
        return keys

    @classmethod
    def _explain(cls, problem: Any) -> tuple[str, str]:
        known = cls.dotted_keys()
        if problem["type"] == "extra_forbidden":
            key = ".".join(map(str, problem["loc"]))
            elsewhere = [name for name in known if name.endswith(f".{problem['loc'][-1]}")]
            hint = did_you_mean(key, elsewhere) or did_you_mean(key, known)
            return key, f"Unknown key {key}.{hint}"
        words = {word for name in known for word in name.split(".")}
        key = ".".join(str(p) for p in problem["loc"] if p in words or isinstance(p, int))
        if problem["type"] == "value_error":
            return key, f"{key}: " * bool(key) + str(problem["ctx"]["error"])
        if problem["type"] == "missing":
            return key, f"{key} is missing."
        wanted = problem["msg"].removeprefix("Input ")
        if problem["type"] == "model_type":
            wanted = "should be a group of keys"
        given = str(hidden(problem["input"], problem["loc"]))[:40]
        return key, f"{key or 'The content'} is {given!r}, but {wanted}."
