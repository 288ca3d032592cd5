"""The compiled half of fitting terms: sums over states that touch a few columns each."""

import numpy as np

from vrail_pl._utils.jit import kernel, pointer


@kernel
def add_moments(
    columns: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    gram: np.ndarray,
    moment: np.ndarray,
) -> None:
    """Add XᵀWy to `moment`, and to `gram` a matrix that with its transpose sums to XᵀWX.

    Row i of X holds `shares[i]` at `columns[i]`.
    """
    width, size = columns.shape[1], len(gram)
    column, share, sums = pointer(columns), pointer(shares), pointer(gram)
    for row in range(len(columns)):
        if weights[row] == 0:
            continue
        end = (row + 1) * width
        for entry in range(row * width, end):
            weighted, start = weights[row] * share[entry], column[entry] * size
            sums[start + column[entry]] += weighted * share[entry] / 2
            for other in range(entry + 1, end):
                sums[start + column[other]] += weighted * share[other]
            for output in range(targets.shape[1]):
                moment[column[entry], output] += weighted * targets[row, output]


@kernel
def predicted(columns: np.ndarray, shares: np.ndarray, solution: np.ndarray) -> np.ndarray:
    """X times `solution` [columns, outputs]."""
    out = np.zeros((len(columns), solution.shape[1]))
    for row in range(len(columns)):
        for output in range(solution.shape[1]):
            total = 0.0
            for entry in range(columns.shape[1]):
                total += shares[row, entry] * solution[columns[row, entry], output]
            out[row, output] = total
    return out


@kernel
def cell_gains(
    bins: np.ndarray, sizes: np.ndarray, groups: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """The squared error that the means of a table's cells remove, less twice what chance would.

    `bins` is [features, n], `residuals` is [n, outputs] with mean zero, and each row of `groups`
    names two features. A feature named twice stands alone.
    """
    states, outputs = residuals.shape
    variance = 0.0
    for value in residuals.flat:
        variance += value * value / states
    gains = np.zeros(len(groups))
    for group in range(len(groups)):
        first, second = groups[group, 0], groups[group, 1]
        stride = 0 if first == second else sizes[second]
        sums = np.zeros((sizes[first] * max(stride, 1), outputs + 1))
        for row in range(states):
            cell = bins[first, row] * stride + bins[second, row]
            sums[cell, outputs] += 1
            for output in range(outputs):
                sums[cell, output] += residuals[row, output]
        gain = 2 * variance
        for cell in range(len(sums)):
            if sums[cell, outputs]:
                gain -= 2 * variance
                for output in range(outputs):
                    gain += sums[cell, output] * sums[cell, output] / sums[cell, outputs]
        gains[group] = gain
    return gains
