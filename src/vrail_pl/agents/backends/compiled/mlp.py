"""The forward and backward passes through an MLP's hidden layers."""

import numpy as np

from vrail_pl._utils.jit import pointer, subroutine
from vrail_pl.agents.backends.compiled.layout import GRADIENT, Mlp
from vrail_pl.agents.backends.compiled.matrices import GATE, PLAIN, RELU, clear, multiply, transpose
from vrail_pl.agents.backends.compiled.normalisation import normalise, normalise_backward
from vrail_pl.agents.backends.compiled.simd import LANES, load, store


@subroutine
def forward(mlp: Mlp, copy: int, values: np.ndarray, slots: np.ndarray) -> None:
    """Run the states `values[slots]` through one copy of the parameters."""
    memory, layers, base, count = pointer(mlp.memory), mlp.layers, copy * mlp.size, len(slots)
    continuous, center, scale = pointer(mlp.continuous), pointer(mlp.center), pointer(mlp.scale)
    categorical, first_rows = pointer(mlp.categorical), pointer(mlp.first_rows)
    active_rows, n_categorical = pointer(mlp.active_rows), len(mlp.categorical)
    states, n_features = pointer(values), values.shape[1]
    first = layers[0]
    inputs, step, source, source_step = first.inputs, first.step, first.source, first.source_step
    weights, bias, sums = base + first.weights, base + first.bias, first.sums
    for row in range(count):
        state = slots[row] * n_features
        for feature in range(inputs):
            position = continuous[feature]
            value = (states[state + position] - center[position]) / scale[position]
            memory[source + row * source_step + feature] = value
        for feature in range(n_categorical):
            weight_row = first_rows[feature] + int(states[state + categorical[feature]])
            active_rows[row * n_categorical + feature] = weight_row * step
    if n_categorical:
        for row in range(count):
            for column in range(0, step, LANES):
                total = load(memory, bias + column)
                for feature in range(row * n_categorical, (row + 1) * n_categorical):
                    total = total + load(memory, weights + active_rows[feature] + column)
                store(memory, sums + row * step + column, total)

    for number in range(len(layers) - 1):
        layer = layers[number]
        out, finish = (layer.sums, layer.step), PLAIN if mlp.normalised else RELU
        start = out if number == 0 and n_categorical else (base + layer.bias, 0)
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

    first, active_rows, n_categorical = layers[0], pointer(mlp.active_rows), len(mlp.categorical)
    weights, step, deltas = gradient + first.weights, first.step, first.deltas
    clear(memory, weights + first.inputs * step, gradient + first.bias)
    for row in range(count):
        for feature in range(row * n_categorical, (row + 1) * n_categorical):
            selected = weights + active_rows[feature]
            for column in range(0, step, LANES):
                total = load(memory, selected + column) + load(memory, deltas + row * step + column)
                store(memory, selected + column, total)
