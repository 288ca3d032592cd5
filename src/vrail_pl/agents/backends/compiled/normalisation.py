"""Layer normalisation (Ba, Kiros and Hinton, 2016) with no weights of its own, then ReLU."""

from typing import Any

from vrail_pl._utils.jit import pointer, subroutine
from vrail_pl.agents.backends.compiled.layout import Mlp
from vrail_pl.agents.backends.compiled.matrices import row_dots
from vrail_pl.agents.backends.compiled.simd import (
    LANES,
    gate,
    load,
    multiply_add,
    splat,
    sqrt,
    store,
)

EPS = 1e-5


@subroutine
def normalise(mlp: Mlp, layer: Any, count: int) -> None:
    """Normalise each of `count` rows of the layer's sums in place, and fill its activations."""
    memory, width, step, means = pointer(mlp.memory), layer.outputs, layer.step, mlp.per_row[0]
    sums, activations, used, gains = layer.sums, layer.activations, layer.used, layer.gains
    share = splat(1 / width)
    for top in range(0, count, LANES):
        rows = sums + top * step, step
        mean = row_dots(memory, rows, (used, 0), width) * share
        variance = row_dots(memory, rows, rows, width) * share - mean * mean
        store(memory, means + top, mean)
        store(memory, gains + top, splat(1) / sqrt(gate(variance, variance) + splat(EPS)))
    for column in range(0, width, LANES):
        is_used = load(memory, used + column)
        for row in range(count):
            offset = row * step + column
            x = load(memory, sums + offset) - splat(memory[means + row])
            x = x * (splat(memory[gains + row]) * is_used)
            store(memory, sums + offset, x)
            store(memory, activations + offset, gate(x, x))


@subroutine
def normalise_backward(mlp: Mlp, layer: Any, count: int) -> None:
    """Turn the layer's deltas, of the normalised sums, into those of the raw ones."""
    memory, width, step = pointer(mlp.memory), layer.outputs, layer.step
    sums, deltas, used, gains = layer.sums, layer.deltas, layer.used, layer.gains
    share, (means, slopes) = splat(1 / width), mlp.per_row
    for top in range(0, count, LANES):
        rows = deltas + top * step, step
        store(memory, means + top, row_dots(memory, rows, (used, 0), width) * share)
        store(
            memory, slopes + top, row_dots(memory, rows, (sums + top * step, step), width) * share
        )
    for column in range(0, width, LANES):
        is_used = load(memory, used + column)
        for row in range(count):
            offset, mean = row * step + column, splat(memory[means + row])
            along = multiply_add(splat(memory[slopes + row]), load(memory, sums + offset), mean)
            gain = splat(memory[gains + row]) * is_used
            store(memory, deltas + offset, (load(memory, deltas + offset) - along) * gain)
