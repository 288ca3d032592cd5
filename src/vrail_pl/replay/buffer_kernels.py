"""The replay ring as kernels see it.

Each slot holds one observation and the transition that leaves it, which arrives at the next slot.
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
        ("cell", np.int32),  # the observation's row in `visits`
    ]
)
# No transition leaves an OPEN slot: it is the newest, or its episode was cut short.
OPEN, LEFT, TERMINAL = range(3)
NEWEST, SIZE = range(2)


class Ring(NamedTuple):
    frames: np.ndarray  # FRAME [capacity]
    values: np.ndarray  # float32 [capacity, features]
    masks: np.ndarray  # bool [capacity, actions], or no rows
    visits: np.ndarray  # int32 [cells, actions], or no rows
    counts: np.ndarray  # int64 [features]: the number of labels
    cursor: np.ndarray  # int64: NEWEST, SIZE
    incoming_values: np.ndarray
    incoming_mask: np.ndarray


@subroutine
def following(ring: Ring, slot: int) -> int:
    return slot + 1 if slot + 1 < len(ring.frames) else 0


@kernel
def append(ring: Ring, action: int, reward: float, status: int, potential: float) -> int:
    """Store the incoming observation. A negative action marks the start of an episode."""
    frames, cursor, visits = ring.frames, ring.cursor, ring.visits
    if action >= 0:
        left = frames[cursor[NEWEST]]
        left.action, left.reward, left.status = action, reward, LEFT
        if len(visits):
            visits[left.cell, action] += 1

    slot = following(ring, cursor[NEWEST])
    frame = frames[slot]
    cursor[NEWEST], cursor[SIZE] = slot, max(cursor[SIZE], slot + 1)
    frame.status, frame.potential = status, potential

    values, incoming, counts = ring.values, ring.incoming_values, ring.counts
    cell = 0
    for feature in range(len(incoming)):
        values[slot, feature] = incoming[feature]
        if len(visits):
            cell = (cell * counts[feature] + int(incoming[feature])) % len(visits)
    frame.cell = cell
    masks, mask = ring.masks, ring.incoming_mask
    if len(masks):
        for option in range(len(mask)):
            masks[slot, option] = mask[option]
    return slot
