"""Whole steps of acting and learning, one call each."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel, pointer, subroutine
from vrail_pl.agents.backends.compiled import head
from vrail_pl.agents.backends.compiled.adam import Adam, adam_step
from vrail_pl.agents.backends.compiled.layout import ONLINE, TARGET, Mlp
from vrail_pl.agents.backends.compiled.mlp import backward, forward
from vrail_pl.agents.td_kernels import (
    Learning,
    backpropagate_loss,
    best_allowed,
    draw_batch,
    exploit,
    explore,
)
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
    missed_q: np.ndarray  # float32 [batch, actions]


class Policy(NamedTuple):
    mlp: Mlp
    values: np.ndarray  # float32 [1, features]
    mask: np.ndarray  # bool [actions]
    slots: np.ndarray  # int64: just zero
    q_values: np.ndarray  # float32 [1, actions]


@subroutine
def _q_values(mlp: Mlp, copy: int, values: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    forward(mlp, copy, values, slots)
    head.all_values(mlp, copy, out)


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

    _q_values(mlp, TARGET, ring.values, trainee.missed_slots[:missed], trainee.missed_q[:missed])
    fresh = pointer(trainee.missed_q)
    for number in range(missed):
        key = frames[missed_slots[number]].cell if by_cell else missed_slots[number]
        line = key & last_line
        tags[line] = version + key
        for action in range(n_actions):
            q = fresh[number * n_actions + action]
            out[missed_rows[number] * n_actions + action] = cached[line * n_actions + action] = q


@kernel
def learn(trainee: Trainee, updates: int) -> None:
    """Called after every step, even with no updates to make."""
    ring, learning, mlp, counters = trainee.ring, trainee.learning, trainee.mlp, trainee.counters
    if len(ring.visits) == 0:
        # The newest slot held another observation a moment ago.
        trainee.cached_tags[ring.cursor[NEWEST] & len(trainee.cached_tags) - 1] = -1
    fields = trainee.adam
    adam = Adam(fields[0], fields[1], fields[2], fields[3], fields[4])
    for _ in range(updates):
        draw_batch(ring, learning)
        _fill_next_q_target(trainee)
        if learning.double:
            _q_values(mlp, ONLINE, ring.values, learning.next_slots, learning.next_q_online)
        forward(mlp, ONLINE, ring.values, learning.slots)
        head.taken_values(mlp, learning.actions, learning.q_taken)
        backpropagate_loss(ring, learning)
        head.backward(mlp, learning.actions, learning.q_gradient)
        backward(mlp, len(learning.slots))
        counters[ADAM_STEPS] += 1
        adam_step(mlp, adam, counters[ADAM_STEPS])


@kernel
def act(trainee: Trainee, epsilon: float) -> int:
    ring, learning = trainee.ring, trainee.learning
    action = explore(ring, learning, epsilon)
    if action >= 0:
        return action
    newest = ring.cursor[NEWEST : NEWEST + 1]
    _q_values(trainee.mlp, ONLINE, ring.values, newest, learning.q_newest)
    return exploit(ring, learning)


@kernel
def act_greedily(policy: Policy) -> int:
    _q_values(policy.mlp, ONLINE, policy.values, policy.slots, policy.q_values)
    return best_allowed(pointer(policy.q_values), 0, len(policy.mask), pointer(policy.mask), 0)
