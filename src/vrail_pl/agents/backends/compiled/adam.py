"""Moving the online parameters, and the copies that follow them."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import pointer, subroutine
from vrail_pl.agents.backends.compiled.layout import (
    FIRST_MOMENT,
    GRADIENT,
    SECOND_MOMENT,
    Mlp,
)
from vrail_pl.agents.backends.compiled.simd import (
    LANES,
    lane_sum,
    load,
    multiply_add,
    splat,
    sqrt,
    store,
    zero_below,
)

# Moments below this become zero, because denormal numbers are slow on many processors.
_SMALLEST_MOMENT = 1e-30


class Adam(NamedTuple):
    learning_rate: float
    beta1: float
    beta2: float
    eps: float
    weight_decay: float  # decoupled
    max_grad_norm: float  # zero for no clipping


@subroutine
def adam_step(mlp: Mlp, adam: Adam, step: int) -> None:
    """Step number `step` of torch.optim.AdamW, after torch.nn.utils.clip_grad_norm_."""
    memory, size = pointer(mlp.memory), mlp.size
    clip = 1.0
    if adam.max_grad_norm:
        squares = splat(0)
        for offset in range(GRADIENT * size, (GRADIENT + 1) * size, LANES):
            squares = multiply_add(load(memory, offset), load(memory, offset), squares)
        clip = min(1.0, adam.max_grad_norm / (np.sqrt(lane_sum(squares)) + 1e-6))

    # Both bias corrections are folded into the step size and eps.
    correction = np.sqrt(1 - adam.beta2 ** float(step))
    step_size = splat(adam.learning_rate * correction / (1 - adam.beta1 ** float(step)))
    eps, smallest = splat(adam.eps * correction), splat(_SMALLEST_MOMENT)
    beta1, weight1 = splat(adam.beta1), splat((1 - adam.beta1) * clip)
    beta2, weight2 = splat(adam.beta2), splat((1 - adam.beta2) * clip * clip)
    kept = splat(1 - adam.learning_rate * adam.weight_decay)
    for offset in range(0, size, LANES):
        gradient = load(memory, GRADIENT * size + offset)
        first = beta1 * load(memory, FIRST_MOMENT * size + offset)
        first = zero_below(multiply_add(weight1, gradient, first), smallest)
        second = beta2 * load(memory, SECOND_MOMENT * size + offset)
        second = zero_below(multiply_add(weight2 * gradient, gradient, second), smallest)
        store(memory, FIRST_MOMENT * size + offset, first)
        store(memory, SECOND_MOMENT * size + offset, second)
        change = step_size * first / (sqrt(second) + eps)
        store(memory, offset, kept * load(memory, offset) - change)


@subroutine
def follow(mlp: Mlp, copy: int, rate: float) -> None:
    """Move a copy of the parameters `rate` of the way to the online ones."""
    memory, first, moved, kept = pointer(mlp.memory), copy * mlp.size, splat(rate), splat(1 - rate)
    for offset in range(0, mlp.size, LANES):
        old = kept * load(memory, first + offset)
        store(memory, first + offset, multiply_add(moved, load(memory, offset), old))
