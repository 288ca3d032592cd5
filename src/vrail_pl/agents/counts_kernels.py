"""How often each binned feature, each pair of them, and each action in each state has occurred."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel, pointer, subroutine
from vrail_pl.agents.random_kernels import random_below
from vrail_pl.replay.buffer_kernels import LEFT, NEWEST, SIZE, Ring, slot_before

MOST_TRIES = 255
_MEAN_RATE = 1e-3


class Tables(NamedTuple):
    widths: np.ndarray  # int64 [features]: the labels of a category, or the bins of a number
    origins: np.ndarray  # float32 [features]: a value's bin is (value − origin) · density
    densities: np.ndarray
    terms: np.ndarray  # int64 [terms, 4]: two features, the first's stride, and a start in `counts`
    counts: np.ndarray  # float32
    tries: np.ndarray  # uint8 [cells, actions], or no rows
    owners: np.ndarray  # uint8 [cells]: a fingerprint of the state that has the row, or zero
    mean_error: np.ndarray  # float64 [1]
    bins: np.ndarray  # scratch, int64 [features]


@subroutine
def _bin(ring: Ring, tables: Tables, slot: int) -> None:
    """Fill `tables.bins` with a state's bins."""
    bins, widths, values = pointer(tables.bins), pointer(tables.widths), pointer(ring.values)
    origins, densities, count = pointer(tables.origins), pointer(tables.densities), len(tables.bins)
    for feature in range(count):
        place = (values[slot * count + feature] - origins[feature]) * densities[feature]
        bins[feature] = int(min(max(place, np.float32(0)), np.float32(widths[feature] - 1)))


@subroutine
def cell_of(ring: Ring, tables: Tables, slot: int) -> int:
    """The row of `tries` for a state, or -1 if there are many states and another has that row.

    The first to come keeps it. With another's counts, the bonuses would act at random.
    """
    if ring.cells:
        return np.int64(ring.frames[slot].cell)  # type: ignore[return-value]
    _bin(ring, tables, slot)
    bins, digest = pointer(tables.bins), np.uint64(0)
    for feature in range(len(tables.bins)):
        digest = (digest + np.uint64(bins[feature] + 1)) * np.uint64(0x9E3779B97F4A7C15)
    cell = np.int64((digest >> np.uint64(32)) * np.uint64(len(tables.tries)) >> np.uint64(32))
    fingerprint = np.int64(digest >> np.uint64(24)) % 255 + 1
    tables.owners[cell] = tables.owners[cell] or fingerprint
    return cell if tables.owners[cell] == fingerprint else -1  # type: ignore[return-value]


@subroutine
def _entry(tables: Tables, term: int) -> int:
    terms, bins = pointer(tables.terms), pointer(tables.bins)
    first, second = bins[terms[4 * term]], bins[terms[4 * term + 1]]
    return terms[4 * term + 3] + first * terms[4 * term + 2] + second


@subroutine
def _standard_error(ring: Ring, tables: Tables, slot: int) -> float:
    """√(Σ 1/N): about the standard error that a fit of these terms has in this state."""
    _bin(ring, tables, slot)
    counts, variance = pointer(tables.counts), np.float32(0)
    for term in range(len(tables.terms)):
        variance += np.float32(1) / max(counts[_entry(tables, term)], np.float32(1))
    return np.sqrt(variance)


@subroutine
def _count(ring: Ring, tables: Tables, slot: int) -> bool:
    """Count the transition that leaves `slot`. True if it arrives at a term never seen before."""
    frame, tries, counts = ring.frames[slot], tables.tries, pointer(tables.counts)
    cell = cell_of(ring, tables, slot)
    if cell >= 0:
        tries[cell, frame.action] += tries[cell, frame.action] < MOST_TRIES
    is_new = False
    if len(tables.terms):
        _bin(ring, tables, frame.successor)
        for term in range(len(tables.terms)):
            entry = _entry(tables, term)
            is_new |= counts[entry] == 0
            counts[entry] += 1
    return is_new


@kernel
def recount(ring: Ring, tables: Tables) -> None:
    """Start again from what the replay holds, as the bins have moved."""
    tables.counts[:], tables.tries[:], tables.owners[:] = 0, 0, 0
    for slot in range(ring.cursor[SIZE] if len(tables.tries) else 0):
        if ring.frames[slot].status == LEFT:
            _count(ring, tables, slot)


@kernel
def count_newest(ring: Ring, tables: Tables, rng: np.ndarray, others: int) -> bool:
    """Count the newest transition and set its curiosity reward. True if it found a new term.

    The rewards of `others`, drawn from the replay, are brought up to date. A reward is relative
    to the replay's mean, so an ordinary state earns zero, and so does an episode's end.
    """
    frames, mean = ring.frames, tables.mean_error
    slot = slot_before(ring, ring.cursor[NEWEST])
    is_new = _count(ring, tables, slot)
    for number in range(others + 1 if len(tables.terms) else 0):
        frame = frames[random_below(rng, ring.cursor[SIZE]) if number else slot]
        if frame.status == LEFT:
            error = _standard_error(ring, tables, frame.successor)
            if number or not mean[0]:
                mean[0] += (error - mean[0]) * (_MEAN_RATE if mean[0] else 1.0)
            frame.curiosity = error / mean[0] - 1
    return is_new
