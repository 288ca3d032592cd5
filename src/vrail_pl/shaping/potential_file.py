"""The potential.json format. It is data only: nothing in it is ever imported or run."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import check_format_version, read_text
from vrail_pl.config.schema import Schema
from vrail_pl.features.feature import Features, check_unique, no_such_feature
from vrail_pl.shaping.terms import Term

FORMAT = "vrail-pl potential"
# Version 2 added the additive form. The other forms are written as version 1, as they were.
FORMAT_VERSION = 2
MAX_BYTES = 128 << 20


# Replay holds potentials as float32.
Weight = Annotated[float, Field(strict=True, gt=-1e30, lt=1e30)]
Row = Annotated[list[Weight], Field(fail_fast=True)]


class StoredTerm(Schema):
    features: list[str]
    knots: list[Row | None]  # for each feature; null for a category
    table: Row  # flattened, with the last feature changing fastest


class Weights(Schema):
    constant: Weight
    linear: Row = Field(default_factory=list)
    quadratic: Annotated[list[Row], Field(fail_fast=True)] | None = None
    terms: Annotated[list[StoredTerm], Field(fail_fast=True)] | None = None


class PotentialFile(Schema):
    format: str
    format_version: int
    form: Literal["constant", "linear", "quadratic", "additive"]
    gamma: float = Field(ge=0, le=1)
    source: dict[str, str | bool | int | float | None] = Field(default_factory=dict)
    features: Annotated[Features, Field(fail_fast=True)]
    weights: Weights

    @model_validator(mode="after")
    def _weights_fit_features(self) -> Self:
        check_unique(self.features)
        columns, quadratic = sum(f.width for f in self.features), self.weights.quadratic
        if (self.form == "constant") != (columns == 0):
            raise ValueError("A potential has no features if, and only if, its form is constant.")
        if (self.form == "additive") != (self.weights.terms is not None):
            raise ValueError("weights.terms is needed if, and only if, the form is additive.")
        if self.form == "additive" and self.weights.linear:
            raise ValueError("An additive potential has no weights.linear.")
        if self.form != "additive" and len(self.weights.linear) != columns:
            raise ValueError(f"weights.linear must have {columns} entries, one for each column.")
        if (self.form == "quadratic") != (quadratic is not None):
            raise ValueError("weights.quadratic is needed if, and only if, the form is quadratic.")
        if quadratic is not None and {len(quadratic), *map(len, quadratic)} != {columns}:
            raise ValueError(f"weights.quadratic must be {columns} by {columns}.")
        return self

    def terms(self) -> tuple[Term, ...] | None:
        if self.weights.terms is None:
            return None
        positions = {feature.name: position for position, feature in enumerate(self.features)}
        terms = []
        for stored in self.weights.terms:
            if not set(stored.features) <= set(positions):
                raise no_such_feature(stored.features, self.features)
            own = tuple(positions[name] for name in stored.features)
            if [x is None for x in stored.knots] != [bool(self.features[f].labels) for f in own]:
                raise InputError("A term needs knots for each number, and null for each category.")
            knots = tuple(
                np.arange(float(self.features[f].width)) if x is None else np.array(x, float)
                for f, x in zip(own, stored.knots, strict=True)
            )
            table, shape = np.array(stored.table, float), tuple(map(len, knots))
            fits = table.size == math.prod(shape) and len(shape) <= 2
            terms.append(Term(own, knots, table.reshape(shape) if fits else table))
        return tuple(terms)


def stored_term(term: Term, features: Features) -> dict[str, Any]:
    return {
        "features": [features[position].name for position in term.features],
        "knots": [None if features[f].labels else knots.tolist() for f, knots in term.axes],
        "table": term.table.ravel().tolist(),
    }


def dumps(
    form: str, gamma: float, features: Features, weights: dict[str, Any], source: dict[str, Any]
) -> str:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION if form == "additive" else 1,
        "form": form,
        "gamma": gamma,
        "source": source,
        "features": [feature.model_dump(mode="json", exclude_none=True) for feature in features],
        "weights": weights,
    }
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def read(path: Path) -> str:
    return read_text(path, MAX_BYTES)


def loads(text: str, name: str) -> PotentialFile:
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be a potential.") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{name} is not a vrail-pl potential.")
    if content.get("format_version") != 1:
        check_format_version(name, content.get("format_version"), FORMAT_VERSION)
    return PotentialFile.checked(content, name)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is repeated")
    return dict(pairs)
