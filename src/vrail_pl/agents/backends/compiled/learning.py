"""A step's updates, or a state's values, one call each."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel, pointer, subroutine
from vrail_pl.agents.acting_kernels import best_allowed
from vrail_pl.agents.backends.compiled import head
from vrail_pl.agents.backends.compiled.adam import Adam, adam_step, follow
from vrail_pl.agents.backends.compiled.layout import AVERAGE, ONLINE, TARGET, Mlp
from vrail_pl.agents.backends.compiled.mlp import backward, forward
from vrail_pl.agents.td_kernels import (
    Learning,
    backpropagate_loss,
    draw_batch,
    normalise,
)
from vrail_pl.replay.buffer_kernels import NEWEST, Ring

ADAM_STEPS, TARGET_VERSION = range(2)


class Learner(NamedTuple):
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
def _fill_next_q_target(learner: Learner) -> None:
    ring, learning, mlp = learner.ring, learner.learning, learner.mlp
    frames, next_slots, by_cell = ring.frames, learning.next_slots, ring.cells > 0
    out, n_actions = pointer(learning.next_q_target), learning.next_q_target.shape[1]
    cached, tags = pointer(learner.cached_q), pointer(learner.cached_tags)
    missed_slots, missed_rows = pointer(learner.missed_slots), pointer(learner.missed_rows)
    last_line, version = len(learner.cached_tags) - 1, learner.counters[TARGET_VERSION] << 32
    missed = 0
    for row in range(len(next_slots)):
        key = frames[next_slots[row]].cell if by_cell else next_slots[row]
        line = key & last_line
        missed_slots[missed], missed_rows[missed] = next_slots[row], row
        missed += tags[line] != version + key
        for action in range(n_actions):
            out[row * n_actions + action] = cached[line * n_actions + action]

    _q_values(mlp, TARGET, ring.values, learner.missed_slots[:missed], learner.missed_q[:missed])
    fresh = pointer(learner.missed_q)
    for number in range(missed):
        key = frames[missed_slots[number]].cell if by_cell else missed_slots[number]
        line = key & last_line
        tags[line] = version + key
        for action in range(n_actions):
            q = fresh[number * n_actions + action]
            out[missed_rows[number] * n_actions + action] = cached[line * n_actions + action] = q


@kernel
def learn(learner: Learner, updates: int, target_rate: float, average_rate: float) -> None:
    """Called after every step, even with no updates to make."""
    ring, learning, mlp, counters = learner.ring, learner.learning, learner.mlp, learner.counters
    rule, fields = learning.rule, learner.adam
    if not ring.cells:
        # The newest slot held another observation a moment ago.
        learner.cached_tags[ring.cursor[NEWEST] & len(learner.cached_tags) - 1] = -1
    if updates and rule.normalises:
        factor, shift = normalise(learning)
        for copy in ONLINE, TARGET, AVERAGE:
            head.rescale(mlp, copy, factor, shift)
        counters[TARGET_VERSION] += 1
    adam = Adam(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5])
    for _ in range(updates):
        draw_batch(ring, learning)
        _fill_next_q_target(learner)
        if rule.double:
            _q_values(mlp, ONLINE, ring.values, learning.next_slots, learning.next_q_online)
        _q_values(mlp, ONLINE, ring.values, learning.slots, learning.q_online)
        backpropagate_loss(ring, learning)
        head.backward(mlp, learning.actions, learning.q_gradient)
        backward(mlp, len(learning.slots))
        counters[ADAM_STEPS] += 1
        adam_step(mlp, adam, counters[ADAM_STEPS])
    if target_rate:
        follow(mlp, TARGET, target_rate)
        counters[TARGET_VERSION] += 1
    if average_rate:
        follow(mlp, AVERAGE, average_rate)


@kernel
def evaluate(learner: Learner) -> None:
    newest = learner.ring.cursor[NEWEST : NEWEST + 1]
    _q_values(learner.mlp, ONLINE, learner.ring.values, newest, learner.learning.q_newest)


@kernel
def act_greedily(policy: Policy) -> int:
    _q_values(policy.mlp, ONLINE, policy.values, policy.slots, policy.q_values)
    return best_allowed(pointer(policy.q_values), 0, len(policy.mask), pointer(policy.mask), 0)
