"""Finding the distinct rows of a wide table without sorting it."""

import numpy as np

from vrail_pl._utils.jit import kernel, pointer


def distinct_slots(values: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """`slots` in order, less each whose row of the float32 `values` an earlier one has.

    Rows are compared by a 64-bit hash of their bits.
    """
    factors = np.random.default_rng(0).integers(1 << 64, size=values.shape[1:], dtype=np.uint64) | 1
    return _first_of_each_hash(values.view(np.uint32), slots, factors)


@kernel
def _first_of_each_hash(rows: np.ndarray, slots: np.ndarray, factors: np.ndarray) -> np.ndarray:
    width, words = rows.shape[1], pointer(rows)
    size = 2 * len(slots) + 1
    hashes, is_taken = np.empty(size, np.uint64), np.zeros(size, np.bool_)
    kept, count = np.empty_like(slots), 0
    for slot in slots:
        digest = np.uint64(0)
        for column in range(width):
            word = np.uint64(words[slot * width + column])
            # A small whole number has only high bits, which a product would carry out of the hash.
            digest += (word ^ (word >> np.uint64(20))) * factors[column]
        place = np.int64(digest >> np.uint64(33)) % size
        while is_taken[place] and hashes[place] != digest:
            place = (place + 1) % size
        kept[count] = slot
        count += not is_taken[place]
        hashes[place], is_taken[place] = digest, True
    return kept[:count]
