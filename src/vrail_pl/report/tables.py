"""Effects as rows, for the CSV file and W&B."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vrail_pl.explain.findings import Effect, Findings


class EffectRow(NamedTuple):
    effect: str
    kind: str  # importance, main or interaction
    value: float
    low: float | None = None
    high: float | None = None
    states: int | None = None
    x: float | None = None  # where the first feature is a number
    y: float | None = None  # where the second is


def effect_rows(found: Findings) -> Iterator[EffectRow]:
    """The importances, each visited entry of each curve and pair, and last the idle features."""
    sizes = [EffectRow(name, "importance", size) for name, size in found.importances().items()]
    yield from (row for row in sizes if row.value)
    for effect in (*found.curves, *found.pairs) if sizes else ():
        yield from _entries(found, effect)
    yield from (row for row in sizes if not row.value)


def _entries(found: Findings, effect: Effect) -> Iterator[EffectRow]:
    features = [found.features[position] for position in effect.term.features]
    for cell in map(tuple, np.argwhere(effect.visits > 0)):
        names, places = [], list[float | None]()
        for feature, knots, index in zip(features, effect.term.knots, cell, strict=True):
            place = float(knots[index] + feature.origin)
            digits = 15 if feature.origin else 6
            label = feature.labels[index] if feature.labels else f"{place:.{digits}g}"
            names.append(f"{feature.name}={label}")
            places.append(None if feature.labels else place)
        value, low, high = float(effect.term.table[cell]), None, None
        if effect.margins is not None:
            low, high = value - float(effect.margins[cell]), value + float(effect.margins[cell])
        kind = "main" if len(cell) == 1 else "interaction"
        states = round(effect.visits[cell])
        yield EffectRow(" & ".join(names), kind, value, low, high, states, *places)
