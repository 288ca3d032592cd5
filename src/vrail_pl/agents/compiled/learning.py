"""Whole steps of acting and learning, one call each."""

from typing import NamedTuple

import numpy as np

from vrail_pl.agents.compiled.mlp import (
    ONLINE,
    TARGET,
    Adam,
    Mlp,
    adam_step,
    backward,
    copy_outputs,
    forward,
)
from vrail_pl.agents.compiled.simd import pointer
from vrail_pl.agents.td_kernels import (
    Learning,
    backpropagate_loss,
    draw_batch,
    exploit,
    explore,
)
from vrail_pl.jit import kernel, subroutine
from vrail_pl.replay.buffer_kernels import NEWEST, Ring

ADAM_STEPS, TARGET_VERSION = range(2)


class Trainee(NamedTuple):
    ring: Ring
    learning: Learning
    mlp: Mlp
    adam: np.ndarray  # float64: the fields of `Adam`
    counters: np.ndarray  # int64: ADAM_STEPS, TARGET_VERSION
    # The target network's outputs, which hold until it moves. Rows are a power of two.
    cached_q: np.ndarray  # float32 [rows, actions]
    cached_tags: np.ndarray  # int64 [rows]: the version and the state that a row is for
    missed_slots: np.ndarray  # int64 [batch]
    missed_rows: np.ndarray  # int64 [batch]


class Policy(NamedTuple):
    mlp: Mlp
    values: np.ndarray  # float32 [1, features]
    mask: np.ndarray  # bool [actions]
    slots: np.ndarray  # int64: just zero


@subroutine
def _fill_next_q_target(trainee: Trainee) -> None:
    ring, learning, mlp = trainee.ring, trainee.learning, trainee.mlp
    frames, next_slots, by_cell = ring.frames, learning.next_slots, len(ring.visits) > 0
    out, n_actions = pointer(learning.next_q_target), learning.next_q_target.shape[1]
    cached, tags = pointer(trainee.cached_q), pointer(trainee.cached_tags)
    missed_slots, missed_rows = pointer(trainee.missed_slots), pointer(trainee.missed_rows)
    last_line, version = len(trainee.cached_tags) - 1, trainee.counters[TARGET_VERSION] << 32
    missed = 0
    for row in range(len(next_slots)):
        key = frames[next_slots[row]].cell if by_cell else next_slots[row]
        line = key & last_line
        missed_slots[missed], missed_rows[missed] = next_slots[row], row
        missed += tags[line] != version + key
        for action in range(n_actions):
            out[row * n_actions + action] = cached[line * n_actions + action]

    forward(mlp, TARGET, ring.values, trainee.missed_slots[:missed])
    memory, head = pointer(mlp.memory), mlp.layers[len(mlp.layers) - 1]
    for number in range(missed):
        key = frames[missed_slots[number]].cell if by_cell else missed_slots[number]
        line = key & last_line
        tags[line] = version + key
        for action in range(n_actions):
            q = memory[head.activations + number * head.step + action]
            out[missed_rows[number] * n_actions + action] = cached[line * n_actions + action] = q


@kernel
def learn(trainee: Trainee, updates: int) -> None:
    """Called after every step, even with no updates to make."""
    ring, learning, mlp, counters = trainee.ring, trainee.learning, trainee.mlp, trainee.counters
    if len(ring.visits) == 0:
        # The newest slot held another observation a moment ago.
        trainee.cached_tags[ring.cursor[NEWEST] & len(trainee.cached_tags) - 1] = -1
    memory, head = pointer(mlp.memory), mlp.layers[len(mlp.layers) - 1]
    actions, q_taken, fields = learning.actions, learning.q_taken, trainee.adam
    adam = Adam(fields[0], fields[1], fields[2], fields[3], fields[4])
    for _ in range(updates):
        draw_batch(ring, learning)
        _fill_next_q_target(trainee)
        if learning.double:
            forward(mlp, ONLINE, ring.values, learning.next_slots)
            copy_outputs(mlp, learning.next_q_online)
        forward(mlp, ONLINE, ring.values, learning.slots)
        for row in range(len(actions)):
            q_taken[row] = memory[head.activations + row * head.step + actions[row]]
        backpropagate_loss(ring, learning)
        backward(mlp, actions, learning.q_gradient)
        counters[ADAM_STEPS] += 1
        adam_step(mlp, adam, counters[ADAM_STEPS])


@kernel
def act(trainee: Trainee, epsilon: float) -> int:
    ring, learning = trainee.ring, trainee.learning
    action = explore(ring, learning, epsilon)
    if action >= 0:
        return action
    forward(trainee.mlp, ONLINE, ring.values, ring.cursor[NEWEST : NEWEST + 1])
    copy_outputs(trainee.mlp, learning.q_newest)
    return exploit(ring, learning)


@kernel
def act_greedily(policy: Policy) -> int:
    mlp, mask = policy.mlp, policy.mask
    forward(mlp, ONLINE, policy.values, policy.slots)
    memory, q = pointer(mlp.memory), mlp.layers[len(mlp.layers) - 1].activations
    best = -1
    for action in range(len(mask)):
        if mask[action] and (best < 0 or memory[q + action] > memory[q + best]):
            best = action
    return best
