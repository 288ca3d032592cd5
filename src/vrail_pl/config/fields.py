"""The kinds of value that settings have."""

from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from vrail_pl._utils.credentials import hidden
from vrail_pl.config.references import reference_to
from vrail_pl.config.schema import Schema


def _is_code(value: Any) -> Any:
    if value is None or isinstance(value, int | float | list | dict):
        raise ValueError(f"{hidden(value)!r} is not a name such as module:name.")
    return value


def _as_integer(value: Any) -> Any:
    """1e5 and NumPy's integers are whole numbers too."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return int(value) if is_number and abs(value) < 2**63 and value % 1 == 0 else value


# Users' code: `module:name`, `file.py:name` or, from Python, the object itself.
Code = Annotated[
    Any,
    AfterValidator(_is_code),
    PlainSerializer(lambda x: x if isinstance(x, str) else reference_to(x), when_used="json"),
]
# Strict, so that `true` is not taken for 1. Counts stay within what the kernels' integers hold.
Count = Annotated[int, Field(ge=1, lt=2**31, strict=True), BeforeValidator(_as_integer)]
Whole = Annotated[int, Field(ge=0, lt=2**63, strict=True), BeforeValidator(_as_integer)]
Number = Annotated[float, Field(strict=True)]
Positive = Annotated[Number, Field(gt=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Share = Annotated[Number, Field(gt=0, le=1)]


class Component(Schema):
    """A class or function, and the arguments to call it with."""

    class_path: Code
    init_args: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Component) else {"class_path": value}
