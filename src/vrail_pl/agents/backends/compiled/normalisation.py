"""Layer normalisation (Ba, Kiros and Hinton, 2016) with no weights of its own, then ReLU."""

from typing import Any

import numpy as np

from vrail_pl._utils.jit import pointer, subroutine
from vrail_pl.agents.backends.compiled.layout import Mlp
from vrail_pl.agents.backends.compiled.simd import (
    LANES,
    gate,
    lane_sum,
    load,
    multiply_add,
    splat,
    store,
)

EPS = 1e-5


@subroutine
def normalise(mlp: Mlp, layer: Any, count: int) -> None:
    """Normalise each of `count` rows of the layer's sums in place, and fill its activations."""
    memory, width, step = pointer(mlp.memory), layer.outputs, layer.step
    sums, activations, used, gains = layer.sums, layer.activations, layer.used, layer.gains
    share = np.float32(1 / width)
    # Two passes, so that no row waits for the square root of the one before.
    for row in range(count):
        total, squares = splat(0), splat(0)
        for offset in range(sums + row * step, sums + row * step + width, LANES):
            x = load(memory, offset)
            total, squares = total + x, multiply_add(x, x, squares)
        mean = lane_sum(total) * share
        variance = max(lane_sum(squares) * share - mean * mean, np.float32(0))
        memory[gains + 2 * row] = np.float32(1) / np.sqrt(variance + np.float32(EPS))
        memory[gains + 2 * row + 1] = mean
    for row in range(count):
        gain, center = splat(memory[gains + 2 * row]), splat(memory[gains + 2 * row + 1])
        for column in range(0, width, LANES):
            x = (load(memory, sums + row * step + column) - center) * gain
            x = x * load(memory, used + column)
            store(memory, sums + row * step + column, x)
            store(memory, activations + row * step + column, gate(x, x))


@subroutine
def normalise_backward(mlp: Mlp, layer: Any, count: int) -> None:
    """Turn the layer's deltas, of the normalised sums, into those of the raw ones."""
    memory, width, step = pointer(mlp.memory), layer.outputs, layer.step
    sums, deltas, used, gains = layer.sums, layer.deltas, layer.used, layer.gains
    share = np.float32(1 / width)
    for row in range(count):
        total, products = splat(0), splat(0)
        for offset in range(row * step, row * step + width, LANES):
            delta = load(memory, deltas + offset)
            total = total + delta
            products = multiply_add(delta, load(memory, sums + offset), products)
        mean, slope = splat(lane_sum(total) * share), splat(lane_sum(products) * share)
        gain = splat(memory[gains + 2 * row])
        for column in range(0, width, LANES):
            offset = row * step + column
            along = multiply_add(slope, load(memory, sums + offset), mean)
            delta = (load(memory, deltas + offset) - along) * gain
            store(memory, deltas + offset, delta * load(memory, used + column))
