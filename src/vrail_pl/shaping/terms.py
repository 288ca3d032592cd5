"""The terms of an additive potential: a table over one feature or two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.features.feature import Feature
from vrail_pl.shaping.potential_kernels import Tables, interpolation


class Term(NamedTuple):
    """A curve or table over one feature, or a surface over two.

    A number is interpolated linearly between its knots, and is flat beyond them. A category's
    knots are the positions of its labels.
    """

    features: tuple[int, ...]  # positions among the potential's features
    knots: tuple[np.ndarray, ...]  # ascending, for each of them
    table: np.ndarray  # an axis for each of them, and an entry for each knot

    def name(self, features: Sequence[Feature]) -> str:
        return " & ".join(features[position].name for position in self.features)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The term [n] at `values` [n, the potential's features]."""
        cells, shares = corners([Place.of(values[:, f], k) for f, k in self.axes])
        return (self.table.ravel()[cells] * shares).sum(axis=1)

    @property
    def axes(self) -> list[tuple[int, np.ndarray]]:
        return list(zip(self.features, self.knots, strict=True))


class Place(NamedTuple):
    """Where states lie along one axis: the knots around each, and each knot's share."""

    knots: np.ndarray
    indices: np.ndarray  # [n, 2], or [n, 1] for a category
    shares: np.ndarray  # of the same shape

    @classmethod
    def of(cls, values: np.ndarray, knots: np.ndarray) -> "Place":
        return cls(knots, *interpolation(np.ascontiguousarray(values, float), knots))


def corners(places: Sequence[Place]) -> tuple[np.ndarray, np.ndarray]:
    """The cells of a flattened table that each state reads, and their shares. Each is [n, k]."""
    if len(places) == 1:
        return places[0].indices, places[0].shares
    first, second = places
    i, j = np.indices((first.indices.shape[1], second.indices.shape[1])).reshape(2, -1)
    cells = first.indices[:, i] * len(second.knots) + second.indices[:, j]
    return cells, first.shares[:, i] * second.shares[:, j]


def check_term(term: Term, features: Sequence[Feature]) -> None:
    """Refuse a term that would make the kernel read outside its table."""
    known = range(len(features))
    if len(term.features) not in (1, 2) or not all(f in known for f in term.features):
        raise InputError("A term must be over one or two of the potential's features.")
    name = term.name(features)
    if len(set(term.features)) != len(term.knots):
        raise InputError(f"The term {name} needs different features, and knots for each.")
    for position, knots in term.axes:
        if labels := features[position].labels:
            if len(knots) != len(labels):
                raise InputError(f"The term {name} needs an entry for each label.")
        elif len(knots) < 2 or not (knots[1:] > knots[:-1]).all():
            raise InputError(f"The term {name} needs two or more knots, in ascending order.")
    if term.table.shape != (shape := tuple(map(len, term.knots))):
        raise InputError(f"The term {name} needs a table of shape {list(shape)}.")


def packed(
    terms: Sequence[Term], features: Sequence[Feature], positions: np.ndarray, constant: float
) -> Tables:
    """For the kernel, which finds a place on an axis once for all the terms that share it."""
    numbered: dict[tuple[int, bytes], int] = {}
    sources: list[int] = []
    knots, rows, offset = [np.zeros(0)], [], 0
    for term in terms:
        axes = [-1, -1]
        for side, (feature, own) in enumerate(term.axes):
            axes[side] = numbered.setdefault((feature, own.tobytes()), len(numbered))
            if axes[side] == len(sources):
                sources.append(positions[feature])
                knots.append(own[:0] if features[feature].labels else own)
        rows.append([*axes, offset, term.table.shape[-1]])
        offset += term.table.size
    # A last label reads past its table, with a share of zero.
    padding = np.zeros(max((row[3] for row in rows), default=0) + 1)
    return Tables(
        np.array(sources, np.int64),
        np.cumsum([len(own) for own in knots]),
        np.concatenate(knots),
        np.array(rows, np.int64).reshape(-1, 4),
        np.concatenate([*(term.table.ravel() for term in terms), padding]),
        float(constant),
        np.zeros(len(sources), np.int64),
        np.zeros(len(sources)),
    )
