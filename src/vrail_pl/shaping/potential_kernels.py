"""The compiled half of evaluating a potential. It touches only the non-zero columns of x."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel


class Polynomial(NamedTuple):
    positions: np.ndarray  # int64 [features]: where each feature sits in the values given
    offsets: np.ndarray  # int64 [features]: its first column in x
    counts: np.ndarray  # int64 [features]: its number of labels
    center: np.ndarray
    scale: np.ndarray
    constant: float
    linear: np.ndarray  # [columns]
    quadratic: np.ndarray  # [columns, columns], or empty
    columns: np.ndarray  # scratch, int64 [features]
    x: np.ndarray  # scratch, float64 [features]


@kernel
def value_at(polynomial: Polynomial, values: np.ndarray) -> float:
    columns, x, quadratic = polynomial.columns, polynomial.x, polynomial.quadratic
    positions, offsets, counts = polynomial.positions, polynomial.offsets, polynomial.counts
    center, scale, linear = polynomial.center, polynomial.scale, polynomial.linear
    for feature in range(len(x)):
        value = values[positions[feature]]
        if counts[feature]:
            columns[feature], x[feature] = offsets[feature] + int(value), 1.0
        else:
            columns[feature], x[feature] = (
                offsets[feature],
                (value - center[feature]) / scale[feature],
            )
    total = polynomial.constant
    for feature in range(len(x)):
        slope = linear[columns[feature]]
        if len(quadratic):
            for other in range(len(x)):
                slope += quadratic[columns[feature], columns[other]] * x[other]
        total += slope * x[feature]
    return total


@kernel
def fill_values(polynomial: Polynomial, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        out[row] = value_at(polynomial, values[row])
