"""An MLP's inputs. Numbers are scaled and multiplied, and a category is a row of weights to add.

Most cells of a grid hold their first label. So where there are many categories, the rows of all
first labels are summed once as a background, and each state replaces only those that differ.
"""

from typing import Any

import numpy as np

from vrail_pl._utils.jit import pointer, subroutine
from vrail_pl.agents.backends.compiled.layout import GRADIENT, Mlp
from vrail_pl.agents.backends.compiled.matrices import clear
from vrail_pl.agents.backends.compiled.simd import LANES, append_above, load, store


@subroutine
def scale_numbers(mlp: Mlp, values: np.ndarray, slots: np.ndarray) -> None:
    memory, first, states = pointer(mlp.memory), mlp.layers[0], pointer(values)
    source, step, n_features, rows = (
        first.source,
        first.source_step,
        values.shape[1],
        pointer(slots),
    )
    for column in range(first.inputs):
        position = mlp.continuous[column]
        center, scale = mlp.center[position], mlp.scale[position]
        for row in range(len(slots)):
            value = states[rows[row] * n_features + position]
            memory[source + row * step + column] = (value - center) / scale


@subroutine
def select_rows(mlp: Mlp, values: np.ndarray, slots: np.ndarray) -> None:
    """List the rows of weights that each state's categories select, apart from the background."""
    states, n_features = pointer(values), values.shape[1]
    selected, ends = pointer(mlp.selected), pointer(mlp.selected_ends)
    first_rows, skipped = pointer(mlp.first_rows), pointer(mlp.skipped_labels)
    end = 0
    for row in range(len(slots)):
        state = slots[row] * n_features
        for feature in range(0, n_features, LANES):
            bounds, offsets = load(skipped, feature), load(first_rows, feature)
            end = append_above(selected, end, states, state + feature, bounds, offsets)
        ends[row + 1] = end


@subroutine
def add_rows(mlp: Mlp, copy: int, count: int) -> None:
    """After `select_rows`: start the first layer's sums at its bias plus those rows."""
    memory, first, replaced = pointer(mlp.memory), mlp.layers[0], pointer(mlp.replaced_rows)
    selected, ends = pointer(mlp.selected), pointer(mlp.selected_ends)
    step, sums, base = first.step, first.sums, copy * mlp.size
    weights, bias = base + first.weights, base + first.bias
    # Four vectors at a time, which stay in registers. At the end of a row some are the same one.
    last = step - LANES
    for a in range(0, step, 4 * LANES):
        b, c, d = min(a + LANES, last), min(a + 2 * LANES, last), min(a + 3 * LANES, last)
        background = _load(memory, bias, a, b, c, d)
        for feature in range(len(mlp.background_rows) - 1):
            added = weights + mlp.background_rows[feature] * step
            background = _add(background, _load(memory, added, a, b, c, d))
        for row in range(count):
            total = background
            for entry in range(ends[row], ends[row + 1]):
                added = int(selected[entry])
                new = _load(memory, weights + added * step, a, b, c, d)
                old = _load(memory, weights + replaced[added] * step, a, b, c, d)
                total = _add(total, _subtract(new, old))
            out = sums + row * step
            store(memory, out + a, total[0])
            store(memory, out + b, total[1])
            store(memory, out + c, total[2])
            store(memory, out + d, total[3])


@subroutine
def rows_backward(mlp: Mlp, count: int) -> None:
    """The gradient of the categories' rows, from the first layer's deltas and bias gradient."""
    memory, first, backgrounds = pointer(mlp.memory), mlp.layers[0], pointer(mlp.background_rows)
    selected, ends = pointer(mlp.selected), pointer(mlp.selected_ends)
    step, base = first.step, GRADIENT * mlp.size
    weights, bias = base + first.weights, base + first.bias
    clear(memory, weights + first.inputs * step, bias)
    for row in range(count):
        deltas = first.deltas + row * step
        for entry in range(ends[row], ends[row + 1]):
            added = weights + int(selected[entry]) * step
            for column in range(0, step, LANES):
                total = load(memory, added + column) + load(memory, deltas + column)
                store(memory, added + column, total)
    # A first label has the states that the other labels of its feature do not.
    for feature in range(len(mlp.background_rows) - 1):
        for column in range(0, step, LANES):
            rest = load(memory, bias + column)
            for other in range(backgrounds[feature] + 1, backgrounds[feature + 1]):
                rest = rest - load(memory, weights + other * step + column)
            store(memory, weights + backgrounds[feature] * step + column, rest)


@subroutine
def _load(memory: Any, row: int, a: int, b: int, c: int, d: int) -> Any:
    return (
        load(memory, row + a),
        load(memory, row + b),
        load(memory, row + c),
        load(memory, row + d),
    )


@subroutine
def _add(x: Any, y: Any) -> Any:
    return x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3]


@subroutine
def _subtract(x: Any, y: Any) -> Any:
    return x[0] - y[0], x[1] - y[1], x[2] - y[2], x[3] - y[3]
