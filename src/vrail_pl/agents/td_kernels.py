"""Acting, sampling, the TD target and the loss: written once, for both back ends.

The network holds Q′ in units of a typical reward, less the optimism:
Q(s, a) = unit · (network(s, a) + optimism) + Φ(s).
"""

from typing import Any, NamedTuple

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.jit import kernel, pointer, subroutine
from vrail_pl.config.agent import AgentSettings
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.buffer_kernels import LEFT, NEWEST, SIZE, TERMINAL, Ring, following
from vrail_pl.shaping.formula import shaped_reward

DEFAULT_NOVELTY = 30.0
DEFAULT_N_STEP = 3


class Learning(NamedTuple):
    gamma: float
    n_step: int
    double: bool
    huber: bool
    keeps_terminal_potential: bool
    persistence: float
    optimism: float
    novelty: float
    inverse_unit: np.ndarray  # float64 [1]
    guidance: np.ndarray  # float64 [1]
    rng: np.ndarray  # uint64 [1]
    loss_sum: np.ndarray  # float64 [1]
    # The batch, [batch] each.
    slots: np.ndarray
    next_slots: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # shaped, in network units
    discounts: np.ndarray  # zero at termination
    q_taken: np.ndarray
    q_gradient: np.ndarray
    # [batch, actions]
    next_q_target: np.ndarray
    next_q_online: np.ndarray
    q_newest: np.ndarray  # [1, actions]


def new_learning(settings: AgentSettings, buffer: ReplayBuffer, rng: np.ndarray) -> Learning:
    if settings.novelty and not buffer.counts_visits:
        raise InputError("agent.novelty needs discrete observations with few enough states.")
    # Where states can be counted, actions are tried in turn. A longer return would take those
    # trials for the policy.
    n_step, novelty = (1, DEFAULT_NOVELTY) if buffer.counts_visits else (DEFAULT_N_STEP, 0.0)
    size, n_actions = settings.batch_size, buffer.reader.task.n_actions
    indices = ("slots", "next_slots", "actions")
    return Learning(
        gamma=float(settings.gamma),
        n_step=settings.n_step or n_step,
        double=settings.double,
        huber=settings.loss == "huber",
        keeps_terminal_potential=settings.terminal_potential == "kept",
        persistence=float(settings.persistence),
        optimism=float(settings.optimism),
        novelty=float(novelty if settings.novelty is None else settings.novelty),
        inverse_unit=np.zeros(1),
        guidance=np.zeros(1),
        rng=rng,
        loss_sum=np.zeros(1),
        **{name: np.zeros(size, np.int64) for name in indices},
        rewards=np.zeros(size),
        discounts=np.zeros(size),
        q_taken=np.zeros(size, np.float32),
        q_gradient=np.zeros(size, np.float32),
        next_q_target=np.zeros((size, n_actions), np.float32),
        next_q_online=np.zeros((size, n_actions), np.float32),
        q_newest=np.zeros((1, n_actions), np.float32),
    )


@subroutine
def _random_below(rng: np.ndarray, bound: int) -> int:
    """SplitMix64 (Steele, Lea and Flood, 2014): its whole state is one number in a checkpoint."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng[0]
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32))  # type: ignore[return-value]


@subroutine
def _happens(rng: np.ndarray, probability: float) -> bool:
    return _random_below(rng, 1 << 30) < probability * (1 << 30)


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
def explore(ring: Ring, learning: Learning, epsilon: float) -> int:
    """With probability `epsilon` a random allowed action in the newest state, otherwise -1."""
    rng, masks = learning.rng, ring.masks
    if not _happens(rng, epsilon):
        return -1
    slot, action = ring.cursor[NEWEST], -1
    # Repeating the last action travels much further than dithering does (Dabney et al., 2020).
    if learning.persistence and _happens(rng, learning.persistence):
        previous = ring.frames[slot - 1]
        action = previous.action if previous.status == LEFT else -1
    while action < 0 or (len(masks) and not masks[slot, action]):
        action = _random_below(rng, masks.shape[1])
    return action


@kernel
def exploit(ring: Ring, learning: Learning) -> int:
    """The best allowed action in the newest state, given `q_newest`.

    Little-tried actions get a bonus (as in Rashid et al., arXiv:2002.12174). It stays out of the
    TD target, where it would make endless wandering look better than any goal.
    """
    slot, q, n_actions = ring.cursor[NEWEST], pointer(learning.q_newest), ring.masks.shape[1]
    if learning.novelty:
        visits, cell = ring.visits, ring.frames[slot].cell
        for action in range(n_actions):
            q[action] += learning.novelty / (visits[cell, action] + 1.0) ** 2
    first_flag = slot * n_actions if len(ring.masks) else -1
    return best_allowed(q, 0, n_actions, pointer(ring.masks), first_flag)


@kernel
def draw_batch(ring: Ring, learning: Learning) -> None:
    """Sample n-step transitions, and shape their rewards with the current potential."""
    frames, rng, slots, next_slots = ring.frames, learning.rng, learning.slots, learning.next_slots
    actions, rewards, discounts = learning.actions, learning.rewards, learning.discounts
    size, gamma, optimism = ring.cursor[SIZE], learning.gamma, learning.optimism
    inverse_unit, unguided = learning.inverse_unit[0], 1 - learning.guidance[0]
    drawn = 0
    while drawn < len(slots):
        slots[drawn] = _random_below(rng, size)
        drawn += frames[slots[drawn]].status == LEFT
    for row in range(len(slots)):
        last = slots[row]
        first = frames[last]
        total, discount = 0.0, 1.0
        for _ in range(learning.n_step):
            total += discount * frames[last].reward
            discount *= gamma
            last = following(ring, last)
            if frames[last].status != LEFT:
                break
        terminated = frames[last].status == TERMINAL
        zeroed = terminated and not learning.keeps_terminal_potential
        shaped = shaped_reward(total, discount, first.potential, frames[last].potential, zeroed)
        # Discounting Q′ further leaves Φ in place of that share of the next value (Cheng, Kolobov
        # and Swaminathan, 2021). Otherwise the network soon learns to cancel the potential.
        discount *= unguided
        # Optimism is a constant potential in the network's units.
        rewards[row] = shaped_reward(
            shaped * inverse_unit, discount, optimism, optimism, terminated
        )
        actions[row], next_slots[row] = first.action, last
        discounts[row] = 0.0 if terminated else discount


@kernel
def backpropagate_loss(ring: Ring, learning: Learning) -> None:
    """From `q_taken` and the next states' values to `q_gradient`, the gradient of the mean loss."""
    q_target, next_slots = pointer(learning.next_q_target), pointer(learning.next_slots)
    rewards, discounts = pointer(learning.rewards), pointer(learning.discounts)
    q_taken, q_gradient = pointer(learning.q_taken), pointer(learning.q_gradient)
    chooser = pointer(learning.next_q_online) if learning.double else q_target
    masks, is_masked, n_actions = pointer(ring.masks), len(ring.masks) > 0, ring.masks.shape[1]
    loss, share, huber = 0.0, 1 / len(learning.slots), learning.huber
    for row in range(len(learning.slots)):
        first_flag = next_slots[row] * n_actions if is_masked else -1
        next_action = best_allowed(chooser, row * n_actions, n_actions, masks, first_flag)
        next_value = q_target[row * n_actions + next_action]
        error = q_taken[row] - (rewards[row] + discounts[row] * next_value)
        if huber:
            slope = min(max(error, -1.0), 1.0)
            loss += slope * (error - slope / 2)
        else:
            slope = 2 * error
            loss += error * error
        q_gradient[row] = slope * share
    learning.loss_sum[0] += loss * share
