"""Choosing an action in the newest state: written once, for both back ends."""

from typing import Any, NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel, pointer, subroutine
from vrail_pl.agents.counts_kernels import Tables, cell_of
from vrail_pl.agents.random_kernels import happens, random_below
from vrail_pl.replay.buffer_kernels import LEFT, NEWEST, Ring, slot_before


class Acting(NamedTuple):
    ring: Ring
    tables: Tables
    rng: np.ndarray  # uint64 [1]
    persistence: float
    # float32 [1, actions], each in its own network's units
    task_values: np.ndarray
    curiosity_values: np.ndarray
    squared_error: np.ndarray  # float64 [1]: the mean square of the task's TD errors
    confidence: float  # the weight of the bonus for noisy outcomes


@subroutine
def best_allowed(q: Any, first: int, n_actions: int, mask: Any, first_flag: int) -> int:
    """The best action, of the values from `q[first]` on. A negative `first_flag` allows all."""
    best, best_value = -1, np.float32(0)
    for action in range(n_actions):
        value = q[first + action]
        is_better = (value > best_value) | (best < 0)
        if first_flag >= 0:
            is_better &= mask[first_flag + action] != 0
        best, best_value = (action, value) if is_better else (best, best_value)
    return best


@kernel
def random_action(acting: Acting, epsilon: float) -> int:
    """With probability `epsilon` a random allowed action, otherwise -1."""
    ring, rng, masks = acting.ring, acting.rng, acting.ring.masks
    if not happens(rng, epsilon):
        return -1
    slot, action = ring.cursor[NEWEST], -1
    # Repeating the last action travels much further than dithering does (Dabney et al., 2020).
    if acting.persistence and happens(rng, acting.persistence):
        previous = ring.frames[slot_before(ring, slot)]
        action = previous.action if previous.status == LEFT else -1
    while action < 0 or (len(masks) and not masks[slot, action]):
        action = random_below(rng, masks.shape[1])
    return action


@kernel
def best_action(acting: Acting, curiosity: float, novelty: float) -> int:
    """The best allowed action by the task's values, with these weights on the two bonuses.

    `novelty` is for little-tried actions (as in Rashid et al., arXiv:2002.12174). Both stay out of
    the task's targets, where they would make endless wandering look better than any goal.
    """
    ring, q, n_actions = acting.ring, pointer(acting.task_values), acting.ring.masks.shape[1]
    slot = ring.cursor[NEWEST]
    if curiosity:
        for action in range(n_actions):
            q[action] += curiosity * acting.curiosity_values[0, action]
    tries, cell = acting.tables.tries, cell_of(ring, acting.tables, slot) if novelty else -1
    if cell >= 0:
        visits = 1.0
        for action in range(n_actions):
            visits += tries[cell, action]
        # Where states are exact, an untried action gains with each visit. Otherwise a network
        # that has guessed it to be dull would never be corrected.
        untried = visits if curiosity and ring.cells else 1.0
        # A few unlucky outcomes would otherwise rule the best action out for good. This is UCB1
        # (Auer et al., 2002), with the TD errors as the measure of noise.
        spread = acting.confidence**2 * 2 * acting.squared_error[0] * np.log(visits)
        for action in range(n_actions):
            count = tries[cell, action]
            q[action] += novelty / (count + 1.0) ** 2 if count else novelty * untried
            q[action] += np.sqrt(spread / max(count, 1))
    first_flag = slot * n_actions if len(ring.masks) else -1
    return best_allowed(q, 0, n_actions, pointer(ring.masks), first_flag)
