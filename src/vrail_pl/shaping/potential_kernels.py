"""The compiled half of evaluating a potential. It touches only the non-zero columns of x."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel, pointer, subroutine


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


class Tables(NamedTuple):
    positions: np.ndarray  # int64 [axes]: where each axis's feature sits in the values given
    starts: np.ndarray  # int64 [axes + 1]: its first knot. A category has none.
    knots: np.ndarray
    terms: np.ndarray  # int64 [terms, 4]: an axis, another or -1, the first weight, a row's length
    weights: np.ndarray
    constant: float
    lows: np.ndarray  # scratch, int64 [axes]: the knot below the state
    shares: np.ndarray  # scratch, float64 [axes]: how far the state is towards the next


@subroutine
def _between(knots: np.ndarray, first: int, last: int, value: float) -> tuple[int, float]:
    """The knot below `value`, counted from `first`, and the share of the way to the next."""
    low = first
    for knot in range(first + 1, last):  # Counting has no branch to mispredict.
        low += knots[knot] <= value
    share = (value - knots[low]) / (knots[low + 1] - knots[low])
    return low - first, min(max(share, 0.0), 1.0)


@kernel
def interpolation(values: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two knots around each of `values`, and their shares. Each is [n, 2]."""
    indices, shares = np.zeros((len(values), 2), np.int64), np.zeros((len(values), 2))
    for row in range(len(values)):
        if len(knots) > 1:
            low, share = _between(pointer(knots), 0, len(knots) - 1, values[row])
            indices[row, 0], indices[row, 1], shares[row, 1] = low, low + 1, share
        shares[row, 0] = 1 - shares[row, 1]
    return indices, shares


@kernel
def tables_at(tables: Tables, values: np.ndarray) -> float:
    positions, starts = pointer(tables.positions), pointer(tables.starts)
    knots, terms, weights = pointer(tables.knots), pointer(tables.terms), pointer(tables.weights)
    lows, shares = pointer(tables.lows), pointer(tables.shares)
    for axis in range(len(tables.positions)):
        value, first, last = values[positions[axis]], starts[axis], starts[axis + 1] - 1
        if last < first:
            lows[axis], shares[axis] = int(value), 0.0
            continue
        lows[axis], shares[axis] = _between(knots, first, last, value)
    total = tables.constant
    for term in range(0, tables.terms.size, 4):
        axis, other, cell, row = terms[term], terms[term + 1], terms[term + 2], terms[term + 3]
        if other < 0:
            cell += lows[axis]
            below, above = weights[cell], weights[cell + 1]
        else:
            cell += lows[axis] * row + lows[other]
            below, above = weights[cell], weights[cell + row]
            below += shares[other] * (weights[cell + 1] - below)
            above += shares[other] * (weights[cell + row + 1] - above)
        total += below + shares[axis] * (above - below)
    return total


@kernel
def fill_table_values(tables: Tables, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        out[row] = tables_at(tables, values[row])


@kernel
def all_fit(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether every column with a count holds only the numbers of labels."""
    limits, misfits = counts.astype(values.dtype), 0
    for row in range(len(values)):
        state = values[row]
        for column in range(len(limits)):  # Without a branch, so that it is vectorised.
            value, limit = state[column], limits[column]
            is_label = (value >= 0) & (value < limit) & (value == np.floor(value))
            misfits |= (limit > 0) & ~is_label
    return not misfits


@kernel
def first_misfit(values: np.ndarray, positions: np.ndarray, counts: np.ndarray) -> int:
    """The first of `positions` whose column holds anything but the number of a label, or -1."""
    for row in range(len(values)):
        for index in range(len(positions)):
            value = values[row, positions[index]]
            if not (0 <= value < counts[index] and value == np.floor(value)):
                return positions[index]
    return -1
