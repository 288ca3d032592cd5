"""Holding values that have run away down to the best return that has been earned.

Among many actions in states that never repeat, the largest of the next values is too high by its
error. Each target passes that on, and the errors grow with the values, without end.
"""

import numpy as np

from vrail_pl._utils.jit import kernel
from vrail_pl.agents.td_kernels import BATCHES, CEILING, MEAN, NO_CEILING
from vrail_pl.replay.buffer_kernels import COPIES, LEFT, NEWEST, OPEN, SIZE, Ring

# In ranges of the returns. Sound values pass the best, by joining parts of several episodes.
_MARGIN = 3


@kernel
def return_range(ring: Ring, gamma: float) -> tuple[float, float]:
    """The least and the greatest discounted return from any stored state.

    An episode that was cut short is taken to go on as well as its rewards allow.
    """
    frames, size, best_reward = ring.frames, ring.cursor[SIZE], -np.inf
    for slot in range(size):
        if frames[slot].status == LEFT:
            best_reward = max(best_reward, frames[slot].reward)
    best_rest = best_reward / (1 - gamma) if best_reward > 0 else best_reward
    returns, least, greatest = np.zeros(size), np.inf, -np.inf
    for age in range(size):
        slot = ring.cursor[NEWEST] - age  # A negative one counts from the end.
        frame = frames[slot]
        if frame.status == LEFT:
            returns[slot] = frame.reward + gamma * returns[frame.successor]
            least, greatest = min(least, returns[slot]), max(greatest, returns[slot])
        elif frame.status == OPEN and age >= ring.cursor[COPIES]:
            returns[slot] = best_rest
    return least, greatest


@kernel
def review(ring: Ring, scale: np.ndarray, gamma: float) -> None:
    """The ceiling comes once the mean value is far above the best return, and then follows that."""
    least, greatest = return_range(ring, gamma)
    if not (scale[BATCHES] and least < greatest):
        return
    size, mean = ring.cursor[SIZE], scale[MEAN]
    for slot in range(size):
        mean += ring.frames[slot].potential / size
    if scale[CEILING] < NO_CEILING or mean > greatest + _MARGIN * (greatest - least):
        scale[CEILING] = min(greatest, 0.5 * NO_CEILING)
