"""An MLP's last layer. Only the taken action's output has a gradient."""

from typing import Any

import numpy as np

from vrail_pl._utils.jit import pointer, subroutine
from vrail_pl.agents.backends.compiled.layout import GRADIENT, Mlp
from vrail_pl.agents.backends.compiled.matrices import clear, row_dots, transpose
from vrail_pl.agents.backends.compiled.simd import (
    LANES,
    gate,
    load,
    multiply_add,
    splat,
    store,
)


@subroutine
def all_values(mlp: Mlp, copy: int, out: np.ndarray) -> None:
    """Q′ [n, actions] of the last forward pass. Leaves each action's weights in a row."""
    memory, head, (count, n_actions) = (
        pointer(mlp.memory),
        mlp.layers[len(mlp.layers) - 1],
        out.shape,
    )
    rows, step, width = mlp.head, mlp.head_step, head.inputs
    weights = copy * mlp.size + head.weights, head.step
    transpose(memory, (rows, step), weights, width + 1, head.outputs)
    if mlp.dueling:
        # V + A − mean A is linear in the weights, so it can be applied to them.
        for column in range(rows, rows + step, LANES):
            total = _column_sum(memory, column, n_actions, step)
            shift = load(memory, column + n_actions * step) - total * splat(1 / n_actions)
            _shift_column(memory, column, n_actions, step, shift)
    source, source_step, values, q = head.source, head.source_step, mlp.per_row[0], pointer(out)
    for action in range(n_actions):
        own = rows + action * step
        for top in range(0, count, LANES):
            products = row_dots(memory, (source + top * source_step, source_step), (own, 0), width)
            store(memory, values + top, products + splat(memory[own + width]))
        for row in range(count):
            q[row * n_actions + action] = memory[values + row]


@subroutine
def backward(mlp: Mlp, actions: np.ndarray, q_gradient: np.ndarray) -> None:
    """After the online `all_values`: this layer's gradient, and the deltas of the one below."""
    memory, head = pointer(mlp.memory), mlp.layers[len(mlp.layers) - 1]
    rows, gradients, step, width = mlp.head, mlp.head_gradient, mlp.head_step, head.inputs
    source, source_step, deltas = (
        head.source,
        head.source_step,
        mlp.layers[len(mlp.layers) - 2].deltas,
    )
    taken, slopes = pointer(actions), pointer(q_gradient)
    clear(memory, gradients, gradients + head.outputs * step)
    for row in range(len(actions)):
        action, state, slope = taken[row] * step, row * source_step, splat(slopes[row])
        for column in range(0, width, LANES):
            hidden, gradient = load(memory, source + state + column), gradients + action + column
            store(memory, gradient, multiply_add(slope, hidden, load(memory, gradient)))
            delta = gate(slope * load(memory, rows + action + column), hidden)
            store(memory, deltas + state + column, delta)
    for row in range(len(actions)):
        memory[gradients + taken[row] * step + width] += slopes[row]
    if mlp.dueling:
        n_actions = head.outputs - 1
        for column in range(gradients, gradients + step, LANES):
            total = _column_sum(memory, column, n_actions, step)
            store(memory, column + n_actions * step, total)
            _shift_column(memory, column, n_actions, step, total * splat(-1 / n_actions))
    out = GRADIENT * mlp.size + head.weights, head.step
    transpose(memory, out, (gradients, step), head.outputs, width + 1)


@subroutine
def rescale(mlp: Mlp, copy: int, factor: float, shift: float) -> None:
    """Multiply every action's output by `factor`, and add `shift`."""
    memory, head, base = pointer(mlp.memory), mlp.layers[len(mlp.layers) - 1], copy * mlp.size
    for offset in range(base + head.weights, base + head.bias + head.step, LANES):
        store(memory, offset, load(memory, offset) * splat(factor))
    for output in range(head.outputs - 1 if mlp.dueling else 0, head.outputs):
        memory[base + head.bias + output] += shift


@subroutine
def _column_sum(memory: Any, first: int, rows: int, step: int) -> Any:
    total = splat(0)
    for row in range(rows):
        total = total + load(memory, first + row * step)
    return total


@subroutine
def _shift_column(memory: Any, first: int, rows: int, step: int, shift: Any) -> None:
    for row in range(rows):
        store(memory, first + row * step, load(memory, first + row * step) + shift)
