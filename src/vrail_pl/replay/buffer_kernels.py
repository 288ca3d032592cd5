"""The replay ring as kernels see it.

Each slot holds one observation and the transition that leaves it, which arrives at its successor.
Copies of the environment take strict turns, so with N copies every Nth slot is from the same one.
"""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel, subroutine

# One record a slot, so that sampling a transition touches one or two cache lines.
FRAME = np.dtype(
    [
        ("action", np.int16),
        ("status", np.int16),
        ("reward", np.float32),  # as the environment gave it
        ("potential", np.float32),  # Φ of the observation
        ("cell", np.int32),  # the observation's number, where observations can be numbered
        ("successor", np.int32),  # the slot that the transition arrives at
        ("curiosity", np.float32),  # the reward for how little is known of the successor
        # How much less the action was worth than the best, when the slot was last sampled.
        ("gap", np.float32),
        ("padding", np.int32),
    ]
)
# No transition leaves an OPEN slot: it is its copy's newest, or its episode was cut short.
OPEN, LEFT, TERMINAL = range(3)
NEWEST, SIZE, COPIES = range(3)


class Ring(NamedTuple):
    frames: np.ndarray  # FRAME [capacity]
    values: np.ndarray  # float32 [capacity, features]
    masks: np.ndarray  # bool [capacity, actions], or no rows
    cells: int  # how many observations there can be, or zero for too many
    counts: np.ndarray  # int64 [features]: the number of labels
    cursor: np.ndarray  # int64: NEWEST, SIZE, COPIES
    incoming_values: np.ndarray
    incoming_mask: np.ndarray


@subroutine
def slot_before(ring: Ring, slot: int) -> int:
    """The slot of the previous observation from the same copy, whether of this episode or not."""
    before = slot - ring.cursor[COPIES]
    return before + len(ring.frames) * (before < 0)


@kernel
def append(ring: Ring, action: int, reward: float, status: int, potential: float) -> int:
    """Store the incoming observation. A negative action marks the start of an episode."""
    frames, cursor = ring.frames, ring.cursor
    slot = cursor[NEWEST] + 1 if cursor[NEWEST] + 1 < len(frames) else 0
    if action >= 0:
        left = frames[slot_before(ring, slot)]
        left.action, left.reward, left.status, left.successor = action, reward, LEFT, slot
        left.curiosity, left.gap = 0, np.inf

    frame = frames[slot]
    cursor[NEWEST], cursor[SIZE] = slot, max(cursor[SIZE], slot + 1)
    frame.status, frame.potential = status, potential

    values, incoming, counts = ring.values, ring.incoming_values, ring.counts
    cell = 0
    for feature in range(len(incoming)):
        values[slot, feature] = incoming[feature]
        if ring.cells:
            cell = (cell * counts[feature] + int(incoming[feature])) % ring.cells
    frame.cell = cell
    masks, mask = ring.masks, ring.incoming_mask
    if len(masks):
        for option in range(len(mask)):
            masks[slot, option] = mask[option]
    return slot
