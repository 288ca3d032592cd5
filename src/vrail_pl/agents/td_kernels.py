"""Sampling, the TD target, the loss and the scale of values: written once, for both back ends.

A network holds the shaped value in units of its own: Q(s, a) = unit · (network + offset) + Φ(s).
"""

from typing import Any, NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel, pointer, subroutine
from vrail_pl.agents.acting_kernels import best_allowed
from vrail_pl.agents.random_kernels import random_below
from vrail_pl.replay.buffer_kernels import LEFT, NEWEST, SIZE, TERMINAL, Ring
from vrail_pl.shaping.formula import shaped_reward

# The entries of `Learning.scale`. All but the offset and the count are in reward units.
UNIT, OFFSET, LARGEST_REWARD = range(3)
MEAN, VARIANCE, BATCHES = range(3, 6)  # of the targets
SQUARED_ERROR = 6  # the mean square of the TD errors, in network units
CEILING = 7  # The most that the unshaped value of a next state counts for.
NO_CEILING = float(np.finfo(np.float32).max)
_SCALE_RATE = 2e-3
_LEAST_UNIT = 0.02  # as a share of the largest reward, which bounds the errors
_RECENT_STEPS = 1000
_LOWEST = np.finfo(np.float32).min


class Rule(NamedTuple):
    """How a network's targets are made."""

    gamma: float
    n_step: int
    cuts_returns: bool
    double: bool
    huber: bool
    advantage_learning: float
    normalises: bool
    recent_share: float
    is_curious: bool  # It learns from the curiosity rewards, with no potential.
    keeps_terminal_potential: bool


class Learning(NamedTuple):
    rule: Rule
    scale: np.ndarray  # float64
    guidance: np.ndarray  # float64 [1]
    most_gap: np.ndarray  # float64 [1]: a return is cut at a larger one, in network units
    rng: np.ndarray  # uint64 [1]
    loss_sum: np.ndarray  # float64 [1], in squared reward units
    # The batch, [batch] each.
    slots: np.ndarray
    next_slots: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # shaped, in network units
    discounts: np.ndarray  # zero at termination
    unfinished_rows: np.ndarray  # scratch
    q_gradient: np.ndarray
    # [batch, actions]
    q_online: np.ndarray
    next_q_target: np.ndarray
    next_q_online: np.ndarray
    q_newest: np.ndarray  # [1, actions]


def new_scale() -> np.ndarray:
    return np.append(np.zeros(CEILING), NO_CEILING)


def new_learning(
    rule: Rule, scale: np.ndarray, rng: np.ndarray, batch_size: int, n_actions: int
) -> Learning:
    def arrays(names: str, shape: tuple[int, ...], dtype: type) -> dict[str, np.ndarray]:
        return {name: np.zeros(shape, dtype) for name in names.split()}

    return Learning(
        rule=rule,
        scale=scale,
        rng=rng,
        **arrays("guidance most_gap loss_sum", (1,), np.float64),
        **arrays("slots next_slots actions unfinished_rows", (batch_size,), np.int64),
        **arrays("rewards discounts", (batch_size,), np.float64),
        **arrays("q_gradient", (batch_size,), np.float32),
        **arrays("q_online next_q_target next_q_online", (batch_size, n_actions), np.float32),
        **arrays("q_newest", (1, n_actions), np.float32),
    )


@subroutine
def _sum_returns(ring: Ring, learning: Learning) -> None:
    """Follow each sampled transition for up to `n_step` steps, to the slot in `next_slots`.

    A return that is cut stops before an action that is clearly not the best (Watkins, 1989).
    All rows take a step together, with no branch that the processor would have to guess.
    """
    frames, rule, unfinished = ring.frames, learning.rule, pointer(learning.unfinished_rows)
    totals, discounts = pointer(learning.rewards), pointer(learning.discounts)
    last, count = pointer(learning.next_slots), len(learning.slots)
    most_gap = learning.most_gap[0] * learning.scale[UNIT] if rule.cuts_returns else np.inf
    for row in range(count):
        unfinished[row], last[row], totals[row], discounts[row] = row, learning.slots[row], 0.0, 1.0
    for _ in range(rule.n_step):
        kept = 0
        for entry in range(count):
            unfinished[kept] = row = unfinished[entry]
            frame = frames[last[row]]
            totals[row] += discounts[row] * (frame.curiosity if rule.is_curious else frame.reward)
            discounts[row] *= rule.gamma
            last[row], following = frame.successor, frames[frame.successor]
            kept += (following.status == LEFT) & (following.gap <= most_gap)
        count = kept


@subroutine
def _best_value(q: Any, first: int, n_actions: int, mask: Any, first_flag: int) -> np.float32:
    """The value of `best_allowed`, which is quicker to find than the action."""
    best = _LOWEST
    for action in range(n_actions):
        is_allowed = first_flag < 0 or mask[first_flag + action] != 0
        best = max(best, q[first + action] + _LOWEST * np.float32(1 - is_allowed))
    return best


@kernel
def draw_batch(ring: Ring, learning: Learning) -> None:
    """Sample transitions of up to `n_step` steps, and shape their rewards."""
    frames, rng, slots, next_slots = ring.frames, learning.rng, learning.slots, learning.next_slots
    actions, rewards, discounts = learning.actions, learning.rewards, learning.discounts
    rule, size, newest = learning.rule, ring.cursor[SIZE], ring.cursor[NEWEST]
    unit, offset, unguided = learning.scale[UNIT], learning.scale[OFFSET], 1 - learning.guidance[0]
    inverse_unit, is_curious = 1 / unit if unit else 0.0, rule.is_curious
    drawn, recent = 0, int(rule.recent_share * len(slots))
    while drawn < len(slots):
        if drawn < recent:
            slot = newest - random_below(rng, min(size, _RECENT_STEPS))
            slots[drawn] = slot + size * (slot < 0)
        else:
            slots[drawn] = random_below(rng, size)
        drawn += frames[slots[drawn]].status == LEFT
    _sum_returns(ring, learning)
    for row in range(len(slots)):
        first, last = frames[slots[row]], next_slots[row]
        total, discount = rewards[row], discounts[row]
        terminated = frames[last].status == TERMINAL
        if not is_curious:
            zeroed = terminated and not rule.keeps_terminal_potential
            total = shaped_reward(total, discount, first.potential, frames[last].potential, zeroed)
        # Discounting Q′ further leaves Φ in place of that share of the next value (Cheng, Kolobov
        # and Swaminathan, 2021). Otherwise the network soon learns to cancel the potential.
        discount *= unguided
        # The offset is a constant potential in the network's units.
        rewards[row] = shaped_reward(total * inverse_unit, discount, offset, offset, terminated)
        actions[row] = first.action
        discounts[row] = 0.0 if terminated else discount


@kernel
def backpropagate_loss(ring: Ring, learning: Learning) -> None:
    """From the batch's values to `q_gradient`, the gradient of the mean loss."""
    rule, scale, size = learning.rule, learning.scale, len(learning.slots)
    q_target, next_slots = pointer(learning.next_q_target), pointer(learning.next_slots)
    rewards, discounts = pointer(learning.rewards), pointer(learning.discounts)
    q_gradient, next_q_online = pointer(learning.q_gradient), pointer(learning.next_q_online)
    q_online, slots = pointer(learning.q_online), pointer(learning.slots)
    masks, is_masked, n_actions = pointer(ring.masks), len(ring.masks) > 0, ring.masks.shape[1]
    unit, frames, actions = scale[UNIT], ring.frames, pointer(learning.actions)
    loss, total, squares, errors = 0.0, 0.0, 0.0, 0.0
    has_ceiling = scale[CEILING] < NO_CEILING
    for row in range(size):
        first = row * n_actions
        first_flag = next_slots[row] * n_actions if is_masked else -1
        if rule.double:
            value = q_target[
                first + best_allowed(next_q_online, first, n_actions, masks, first_flag)
            ]
        else:
            value = _best_value(q_target, first, n_actions, masks, first_flag)
        if has_ceiling:
            room = scale[CEILING] - frames[next_slots[row]].potential
            value = min(value, np.float32(room / unit - scale[OFFSET]))
        target, taken = rewards[row] + discounts[row] * value, q_online[first + actions[row]]
        total, squares = total + target, squares + target * target
        if rule.cuts_returns or rule.advantage_learning:
            first_flag = slots[row] * n_actions if is_masked else -1
            gap = _best_value(q_online, first, n_actions, masks, first_flag) - taken
            # Widening the gaps makes the policy robust to errors (Bellemare et al., 2016).
            target -= rule.advantage_learning * gap
            if rule.cuts_returns:
                frames[slots[row]].gap = (1 - rule.advantage_learning) * gap * unit
        error = taken - target
        errors += error * error
        if rule.huber:
            slope = min(max(error, -1.0), 1.0)
            loss += slope * (error - slope / 2)
        else:
            slope = 2 * error
            loss += error * error
        q_gradient[row] = slope * (1 / size)
    learning.loss_sum[0] += loss / size * unit**2
    if unit:
        scale[BATCHES] += 1
        rate, mean = max(_SCALE_RATE, 1 / scale[BATCHES]), total / size
        distance = unit * (mean + scale[OFFSET]) - scale[MEAN]
        within = unit**2 * max(squares / size - mean**2, 0.0)
        scale[MEAN] += rate * distance
        scale[SQUARED_ERROR] += rate * (errors / size - scale[SQUARED_ERROR])
        scale[VARIANCE] = (1 - rate) * (scale[VARIANCE] + rate * distance**2) + rate * within


@kernel
def normalise(learning: Learning) -> tuple[float, float]:
    """Give the targets mean 0 and deviation 1, as in PopArt (van Hasselt et al., 2016).

    Returns the factor and the shift that the network's outputs need, to keep their values.
    """
    scale = learning.scale
    unit = max(np.sqrt(scale[VARIANCE]), _LEAST_UNIT * scale[LARGEST_REWARD])
    if not (scale[BATCHES] and unit):
        return 1.0, 0.0
    factor, offset = scale[UNIT] / unit, scale[MEAN] / unit
    shift = factor * scale[OFFSET] - offset
    scale[UNIT], scale[OFFSET] = unit, offset
    return factor, shift
