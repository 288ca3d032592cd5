"""A frozen potential Φ(x) = constant + linearᵀx + xᵀ quadratic x."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
from vrail_pl.shaping.potential_kernels import Polynomial, fill_values, value_at


class PotentialFunction(Protocol):
    """Φ over the values of a task's features, in reward units. This is what an agent is handed."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Φ [n] of values [n, features]."""

    def at(self, values: np.ndarray, /) -> float:
        """Φ of one state's values [features], contiguous float32 as a `Reader` gives them."""


@dataclass(frozen=True, eq=False)
class Potential:
    features: Features
    constant: float
    linear: np.ndarray  # [columns]
    quadratic: np.ndarray | None = None  # [columns, columns]
    gamma: float = 0.99
    # The environment, cycle, steps and greedy return of the run that it came from.
    source: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The kernels do not check their indices.
        columns = sum(feature.width for feature in self.features)
        for weights, shape in (self.linear, (columns,)), (self.quadratic, (columns, columns)):
            if weights is not None and np.shape(weights) != shape:
                raise InputError(f"Expected weights of shape {shape}, not {np.shape(weights)}.")

    @classmethod
    def flat(cls, value: float, gamma: float) -> Self:
        """The same value everywhere: the control that separates optimism from knowledge."""
        return cls((), value, np.zeros(0), gamma=gamma)

    @property
    def form(self) -> str:
        if self.quadratic is not None:
            return "quadratic"
        return "linear" if self.features else "constant"

    def over(self, features: Sequence[Feature]) -> "BoundPotential":
        """Φ as a function of the values of `features`, which are matched to ours by name."""
        return BoundPotential(self, tuple(features))

    def to_json(self) -> str:
        weights = {
            "constant": self.constant,
            "linear": self.linear.tolist(),
            "quadratic": None if self.quadratic is None else self.quadratic.tolist(),
        }
        return potential_file.dumps(self.form, self.gamma, self.features, weights, self.source)

    @classmethod
    def from_json(cls, text: str, name: str = "The potential") -> Self:
        content = potential_file.loads(text, name)
        weights = content.weights
        return cls(
            content.features,
            weights.constant,
            np.array(weights.linear, float),
            None if weights.quadratic is None else np.array(weights.quadratic, float),
            content.gamma,
            content.source,
        )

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
        self._counts = named.category_counts(own)
        quadratic = np.zeros((0, 0)) if potential.quadratic is None else potential.quadratic
        self._polynomial = handle(
            Polynomial(
                self.positions,
                named.column_offsets(own)[:-1],
                self._counts,
                *named.scaling_of(own),
                float(potential.constant),
                np.array(potential.linear, float),
                np.array(quadratic, float, order="C"),
                np.zeros(len(own), np.int64),
                np.zeros(len(own)),
            )
        )
        # Called on every step, so it goes straight to the kernel and trusts the `Reader`.
        self.at = bind(value_at, (self._polynomial,), np.zeros(1, np.float32))

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundPotential, (self.potential, self.features)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(values, np.float32)
        check_values(values, len(self.features), self.positions, self._counts)
        out = np.empty(len(values))
        fill_values(self._polynomial, values, out)
        return out


def check_values(
    values: np.ndarray, n_features: int, positions: np.ndarray, counts: np.ndarray
) -> None:
    """Refuse a table of the wrong shape, or a category that has no column in x."""
    if values.ndim != 2 or values.shape[1] != n_features:
        raise InputError(f"Expected values of shape [n, {n_features}], not {list(values.shape)}.")
    for position, count in zip(positions[counts > 0], counts[counts > 0], strict=True):
        column = values[:, position]
        if not ((column >= 0) & (column < count) & (column == np.floor(column))).all():
            raise InputError(f"Column {position} must hold whole numbers from 0 to {count - 1}.")
