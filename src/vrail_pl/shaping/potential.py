"""A frozen potential: a polynomial, or a sum of curves and surfaces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.jit import bind, handle
from vrail_pl.features import feature as named
from vrail_pl.features.feature import Feature, Features
from vrail_pl.shaping import potential_file
from vrail_pl.shaping import potential_kernels as kernels
from vrail_pl.shaping.terms import Term, check_term, packed


class PotentialFunction(Protocol):
    """Φ over the values of a task's features, in reward units. This is what an agent is handed."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Φ [n] of values [n, features]."""

    def at(self, values: np.ndarray, /) -> float:
        """Φ of one state's values [features], contiguous float32 as a `Reader` gives them."""


@dataclass(frozen=True, eq=False)
class Potential:
    """Φ = constant + linearᵀx + xᵀ quadratic x, or Φ = constant + Σ terms.

    Args:
        features: What Φ depends on. Their encoding, side by side, is x.
        constant: In reward units, like every weight.
        linear: A weight for each column of x. Empty for an additive potential.
        quadratic: A weight for each pair of columns, or None.
        gamma: The discount that the values were learned with.
        source: Where it came from, such as a run's environment, cycle, steps and greedy return.
        terms: The curves, tables and surfaces of an additive potential, or None.
    """

    features: Features
    constant: float
    linear: np.ndarray = field(default_factory=lambda: np.zeros(0))
    quadratic: np.ndarray | None = None
    gamma: float = 0.99
    source: dict[str, Any] = field(default_factory=dict)
    terms: tuple[Term, ...] | None = None

    def __post_init__(self) -> None:
        # The kernels do not check their indices.
        for term in self.terms or ():
            check_term(term, self.features)
        columns = sum(feature.width for feature in self.features) if self.terms is None else 0
        for weights, shape in (self.linear, (columns,)), (self.quadratic, (columns, columns)):
            if weights is not None and np.shape(weights) != shape:
                raise InputError(f"Expected weights of shape {shape}, not {np.shape(weights)}.")

    @classmethod
    def flat(cls, value: float, gamma: float) -> Self:
        """The same value everywhere: the control that separates optimism from knowledge."""
        return cls((), value, gamma=gamma)

    @property
    def form(self) -> str:
        if self.terms is not None:
            return "additive"
        if self.quadratic is not None:
            return "quadratic"
        return "linear" if self.features else "constant"

    def over(self, features: Sequence[Feature]) -> "BoundPotential":
        """Φ as a function of the values of `features`, which are matched to ours by name."""
        return BoundPotential(self, tuple(features))

    def to_json(self) -> str:
        weights: dict[str, Any] = {"constant": self.constant}
        if self.terms is None:
            weights["linear"] = self.linear.tolist()
            weights["quadratic"] = None if self.quadratic is None else self.quadratic.tolist()
        else:
            weights["terms"] = [potential_file.stored_term(x, self.features) for x in self.terms]
        return potential_file.dumps(self.form, self.gamma, self.features, weights, self.source)

    @classmethod
    def from_json(cls, text: str, name: str = "The potential") -> Self:
        content = potential_file.loads(text, name)
        weights = content.weights
        try:
            return cls(
                content.features,
                weights.constant,
                np.array(weights.linear, float),
                None if weights.quadratic is None else np.array(weights.quadratic, float),
                content.gamma,
                content.source,
                content.terms(),
            )
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def save(self, path: str | PathLike[str]) -> None:
        write_atomically(Path(path), self.to_json())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls.from_json(potential_file.read(Path(path)), str(path))


class BoundPotential:
    """The `PotentialFunction` of a `Potential`."""

    def __init__(self, potential: Potential, features: Features) -> None:
        self.potential, self.features = potential, features
        own = potential.features
        self.positions = named.locate(own, features)
        self.shifts = named.origin_shifts(own, features, self.positions)
        self._counts = named.category_counts(own)
        self._read = used_features(potential)
        self._at: Any
        self._fill: Any
        self._weights: Any
        if potential.terms is None:
            self._at, self._fill = kernels.value_at, kernels.fill_values
            self._weights = handle(self._polynomial())
        else:
            self._at, self._fill = kernels.tables_at, kernels.fill_table_values
            terms = [
                term._replace(knots=tuple(knots - self.shifts[f] for f, knots in term.axes))
                for term in potential.terms
            ]
            self._weights = handle(packed(terms, own, self.positions, potential.constant))

    @cached_property
    def at(self) -> Any:
        """Called on every step, so it goes straight to the kernel and trusts the `Reader`."""
        return bind(self._at, (self._weights,), np.zeros(1, np.float32))

    def _polynomial(self) -> kernels.Polynomial:
        potential, own = self.potential, self.potential.features
        quadratic = np.zeros((0, 0)) if potential.quadratic is None else potential.quadratic
        read = self._read
        center, scale = named.scaling_of([own[position] for position in read])
        return kernels.Polynomial(
            self.positions[read],
            named.column_offsets(own)[read],
            self._counts[read],
            (center - self.shifts[read]).astype(float),
            scale.astype(float),
            float(potential.constant),
            np.array(potential.linear, float),
            np.array(quadratic, float, order="C"),
            np.zeros(len(read), np.int64),
            np.zeros(len(read)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundPotential, (self.potential, self.features)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(values, np.float32)
        read = self._read
        check_values(values, len(self.features), self.positions[read], self._counts[read])
        out = np.empty(len(values))
        self._fill(self._weights, values, out)
        return out


def used_features(potential: Potential) -> np.ndarray:
    """The positions of those that have a weight. Of many features, most have none."""
    if potential.terms is not None:
        return np.unique(np.array([f for term in potential.terms for f in term.features], np.int64))
    if potential.quadratic is not None:
        return np.arange(len(potential.features))
    offsets = named.column_offsets(potential.features)
    return np.unique(offsets.searchsorted(np.flatnonzero(potential.linear), "right") - 1)


def check_values(
    values: np.ndarray, n_features: int, positions: np.ndarray, counts: np.ndarray
) -> None:
    """Refuse a table of the wrong shape, or a category that has no column in x."""
    if values.ndim != 2 or values.shape[1] != n_features:
        raise InputError(f"Expected values of shape [n, {n_features}], not {list(values.shape)}.")
    if not counts.any():
        return
    if len(positions) == n_features and kernels.all_fit(values, counts[np.argsort(positions)]):
        return
    position = kernels.first_misfit(values, positions[counts > 0], counts[counts > 0])
    if position >= 0:
        last = counts[positions == position][0] - 1
        raise InputError(f"Column {position} must hold whole numbers from 0 to {last}.")
