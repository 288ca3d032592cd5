"""An MLP's forward and backward passes and its Adam step.

All of it lives in one block of memory. A layer's weights are stored as [inputs, outputs] with the
bias as a last row, so a one-hot input is a row to add and needs no multiplying.
"""

from typing import NamedTuple

import numpy as np

from vrail_pl.agents.compiled.matrices import GATE, PLAIN, RELU, multiply, transpose
from vrail_pl.agents.compiled.simd import (
    LANES,
    load,
    multiply_add,
    pointer,
    splat,
    sqrt,
    store,
    zero_below,
)
from vrail_pl.jit import kernel, subroutine

LAYER = np.dtype(
    [
        ("inputs", np.int64),  # that are multiplied: in the first layer, the continuous ones
        ("outputs", np.int64),
        ("step", np.int64),  # between rows of the weights, the activations and their gradients
        ("weights", np.int64),  # from the start of a copy of the parameters
        ("bias", np.int64),
        ("source", np.int64),  # the activations that come in
        ("source_step", np.int64),
        ("activations", np.int64),
        ("deltas", np.int64),  # the gradients of the activations
    ]
)
# The copies of the parameters, in order, at the start of the memory.
ONLINE, TARGET, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = range(5)
# Moments below this become zero, because denormal numbers are slow on many processors.
_SMALLEST_MOMENT = 1e-30


class Mlp(NamedTuple):
    memory: np.ndarray  # float32
    layers: np.ndarray  # LAYER
    size: int  # of one copy of the parameters
    zeros: int  # where a row of zeros is
    one: int  # where a one is
    transposed: int  # where there is room for a layer's transposed weights
    dueling: bool  # the last output is the state's value
    continuous: np.ndarray  # int64: the positions of the continuous features
    center: np.ndarray  # float32, for each of them
    scale: np.ndarray
    categorical: np.ndarray  # int64: the positions of the others
    first_rows: np.ndarray  # int64, for each of them: its first row of weights
    active_rows: np.ndarray  # int64 [batch, categorical]: the rows that the last inputs selected


class Adam(NamedTuple):
    learning_rate: float
    beta1: float
    beta2: float
    eps: float
    max_grad_norm: float  # zero for no clipping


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
    weights, bias, activations = base + first.weights, base + first.bias, first.activations
    for row in range(count):
        state = slots[row] * n_features
        for feature in range(inputs):
            value = states[state + continuous[feature]]
            memory[source + row * source_step + feature] = (value - center[feature]) / scale[
                feature
            ]
        for feature in range(n_categorical):
            weight_row = first_rows[feature] + int(states[state + categorical[feature]])
            active_rows[row * n_categorical + feature] = weight_row * step
    if n_categorical:
        for row in range(count):
            for column in range(0, step, LANES):
                total = load(memory, bias + column)
                for feature in range(row * n_categorical, (row + 1) * n_categorical):
                    total = total + load(memory, weights + active_rows[feature] + column)
                store(memory, activations + row * step + column, total)

    for number in range(len(layers)):
        layer = layers[number]
        out = layer.activations, layer.step
        start = out if number == 0 and n_categorical else (base + layer.bias, 0)
        left = layer.source, layer.source_step, 1
        finish = RELU if number + 1 < len(layers) else PLAIN
        shape = count, layer.inputs, layer.outputs
        multiply(memory, out, left, (base + layer.weights, layer.step), start, shape, finish, out)

    if mlp.dueling:
        head = layers[len(layers) - 1]
        n_actions = head.outputs - 1
        for q in range(head.activations, head.activations + count * head.step, head.step):
            total_advantage = np.float32(0)
            for action in range(n_actions):
                total_advantage += memory[q + action]
            shift = memory[q + n_actions] - total_advantage / np.float32(n_actions)
            for action in range(n_actions):
                memory[q + action] += shift


@subroutine
def copy_outputs(mlp: Mlp, out: np.ndarray) -> None:
    """The Q′ [n, actions] of the last forward pass."""
    memory, head = pointer(mlp.memory), mlp.layers[len(mlp.layers) - 1]
    q, activations, step, n_actions = pointer(out), head.activations, head.step, out.shape[1]
    for row in range(len(out)):
        for action in range(n_actions):
            q[row * n_actions + action] = memory[activations + row * step + action]


@subroutine
def backward(mlp: Mlp, actions: np.ndarray, q_gradient: np.ndarray) -> None:
    """The parameters' gradient, from that of the taken actions' values in the last online pass."""
    memory, layers, count = pointer(mlp.memory), mlp.layers, len(actions)
    gradient, zeros = GRADIENT * mlp.size, (mlp.zeros, 0)
    head = layers[len(layers) - 1]
    for offset in range(head.deltas, head.deltas + count * head.step, LANES):
        store(memory, offset, splat(0))
    for row in range(count):
        deltas = head.deltas + row * head.step
        if mlp.dueling:
            n_actions = head.outputs - 1
            for action in range(n_actions):
                memory[deltas + action] = -q_gradient[row] / np.float32(n_actions)
            memory[deltas + n_actions] = q_gradient[row]
        memory[deltas + actions[row]] += q_gradient[row]

    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        delta = layer.deltas, layer.step
        out = gradient + layer.weights, layer.step
        source = layer.source, 1, layer.source_step
        multiply(
            memory, out, source, delta, zeros, (layer.inputs, count, layer.outputs), PLAIN, out
        )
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
    for offset in range(weights + first.inputs * step, gradient + first.bias, LANES):
        store(memory, offset, splat(0))
    for row in range(count):
        for feature in range(row * n_categorical, (row + 1) * n_categorical):
            selected = weights + active_rows[feature]
            for column in range(0, step, LANES):
                total = load(memory, selected + column) + load(memory, deltas + row * step + column)
                store(memory, selected + column, total)


@subroutine
def adam_step(mlp: Mlp, adam: Adam, step: int) -> None:
    """Step number `step` of torch.optim.Adam, after torch.nn.utils.clip_grad_norm_."""
    memory, size = pointer(mlp.memory), mlp.size
    clip = 1.0
    if adam.max_grad_norm:
        squares = splat(0)
        for offset in range(GRADIENT * size, (GRADIENT + 1) * size, LANES):
            squares = multiply_add(load(memory, offset), load(memory, offset), squares)
        store(memory, mlp.transposed, squares)
        total = 0.0
        for lane in range(LANES):
            total += memory[mlp.transposed + lane]
        clip = min(1.0, adam.max_grad_norm / (np.sqrt(total) + 1e-6))

    # Both bias corrections are folded into the step size and eps.
    correction = np.sqrt(1 - adam.beta2 ** float(step))
    step_size = splat(adam.learning_rate * correction / (1 - adam.beta1 ** float(step)))
    eps, smallest = splat(adam.eps * correction), splat(_SMALLEST_MOMENT)
    beta1, weight1 = splat(adam.beta1), splat((1 - adam.beta1) * clip)
    beta2, weight2 = splat(adam.beta2), splat((1 - adam.beta2) * clip * clip)
    for offset in range(0, size, LANES):
        gradient = load(memory, GRADIENT * size + offset)
        first = beta1 * load(memory, FIRST_MOMENT * size + offset)
        first = zero_below(multiply_add(weight1, gradient, first), smallest)
        second = beta2 * load(memory, SECOND_MOMENT * size + offset)
        second = zero_below(multiply_add(weight2 * gradient, gradient, second), smallest)
        store(memory, FIRST_MOMENT * size + offset, first)
        store(memory, SECOND_MOMENT * size + offset, second)
        store(memory, offset, load(memory, offset) - step_size * first / (sqrt(second) + eps))


@kernel
def move_target(mlp: Mlp, tau: float) -> None:
    memory, size, moved, kept = pointer(mlp.memory), mlp.size, splat(tau), splat(1 - tau)
    for offset in range(0, size, LANES):
        target = kept * load(memory, TARGET * size + offset)
        store(memory, TARGET * size + offset, multiply_add(moved, load(memory, offset), target))
