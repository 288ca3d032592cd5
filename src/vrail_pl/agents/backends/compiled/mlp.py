"""The forward and backward passes through an MLP's hidden layers."""

import numpy as np

from vrail_pl._utils.jit import pointer, subroutine
from vrail_pl.agents.backends.compiled import first_layer
from vrail_pl.agents.backends.compiled.layout import GRADIENT, Mlp
from vrail_pl.agents.backends.compiled.matrices import GATE, PLAIN, RELU, multiply, transpose
from vrail_pl.agents.backends.compiled.normalisation import normalise, normalise_backward


@subroutine
def forward(mlp: Mlp, copy: int, values: np.ndarray, slots: np.ndarray) -> None:
    """Run the states `values[slots]` through one copy of the parameters."""
    memory, layers, base, count = pointer(mlp.memory), mlp.layers, copy * mlp.size, len(slots)
    first_layer.scale_numbers(mlp, values, slots)
    if mlp.has_categories:
        first_layer.select_rows(mlp, values, slots)
        first_layer.add_rows(mlp, copy, count)
    for number in range(len(layers) - 1):
        layer = layers[number]
        out, finish = (layer.sums, layer.step), PLAIN if mlp.normalised else RELU
        start = out if number == 0 and mlp.has_categories else (base + layer.bias, 0)
        left, right = (layer.source, layer.source_step, 1), (base + layer.weights, layer.step)
        multiply(memory, out, left, right, start, (count, layer.inputs, layer.outputs), finish, out)
        if mlp.normalised:
            normalise(mlp, layer, count)


@subroutine
def backward(mlp: Mlp, count: int) -> None:
    """The gradient of the hidden layers' parameters, from the last one's deltas."""
    memory, layers = pointer(mlp.memory), mlp.layers
    gradient, zeros = GRADIENT * mlp.size, (mlp.zeros, 0)
    for number in range(len(layers) - 2, -1, -1):
        layer = layers[number]
        if mlp.normalised:
            normalise_backward(mlp, layer, count)
        delta = layer.deltas, layer.step
        out = gradient + layer.weights, layer.step
        source = layer.source, 1, layer.source_step
        shape = layer.inputs, count, layer.outputs
        multiply(memory, out, source, delta, zeros, shape, PLAIN, out)
        out = gradient + layer.bias, layer.step
        multiply(memory, out, (mlp.one, 0, 0), delta, zeros, (1, count, layer.outputs), PLAIN, out)
        if number:
            below = layers[number - 1]
            flipped = mlp.transposed, below.step
            transpose(memory, flipped, (layer.weights, layer.step), layer.inputs, layer.outputs)
            out, gate = (below.deltas, below.step), (below.activations, below.step)
            left, shape = (layer.deltas, layer.step, 1), (count, layer.outputs, layer.inputs)
            multiply(memory, out, left, flipped, zeros, shape, GATE, gate)
    if mlp.has_categories:
        first_layer.rows_backward(mlp, count)
