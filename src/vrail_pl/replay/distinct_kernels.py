"""Finding the distinct rows of a wide table without sorting it."""

import numpy as np

from vrail_pl._utils.jit import kernel, pointer


def distinct_slots(values: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """`slots` in order, less each whose row of `values` an earlier one has."""
    return slots[grouped_rows(values, slots)[0]]


def grouped_rows(values: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where in `slots` each distinct row of `values` first comes, and which of them each slot has.

    Rows are compared by a 64-bit hash of their bits.
    """
    words = np.ascontiguousarray(values).view(np.uint32)
    factors = np.random.default_rng(0).integers(1 << 64, size=words.shape[1:], dtype=np.uint64) | 1
    return _grouped_by_hash(words, slots, factors)


@kernel
def _grouped_by_hash(
    rows: np.ndarray, slots: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    width, words = rows.shape[1], pointer(rows)
    size = 2 * len(slots) + 1
    hashes, hashed_groups = np.empty(size, np.uint64), np.full(size, -1)
    firsts, groups, count = np.empty_like(slots), np.empty_like(slots), 0
    for number, slot in enumerate(slots):
        digest = np.uint64(0)
        for column in range(width):
            word = np.uint64(words[slot * width + column])
            # A small whole number has only high bits, which a product would carry out of the hash.
            digest += (word ^ (word >> np.uint64(20))) * factors[column]
        place = np.int64(digest >> np.uint64(33)) % size
        while hashed_groups[place] >= 0 and hashes[place] != digest:
            place = (place + 1) % size
        if hashed_groups[place] < 0:
            hashes[place], hashed_groups[place], firsts[count] = digest, count, number
            count += 1
        groups[number] = hashed_groups[place]
    return firsts[:count], groups
