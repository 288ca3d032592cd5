"""The compiled half of reading an observation."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel


class Decoding(NamedTuple):
    entries: np.ndarray  # float64: the observation's numbers, end to end
    recipes: np.ndarray  # int64 [features, 5]: entry, start, stride, span, number of labels
    values: np.ndarray  # float32 [features]


@kernel
def decode(decoding: Decoding) -> int:
    """Fill in `values`. Returns the position of a feature with an impossible value, or -1."""
    entries, recipes, values = decoding.entries, decoding.recipes, decoding.values
    for feature in range(len(values)):
        entry = entries[recipes[feature, 0]]
        count = recipes[feature, 4]
        if count:
            number = entry - recipes[feature, 1]
            if not 0 <= number < recipes[feature, 3] or number != int(number):
                return feature
            values[feature] = int(number) // recipes[feature, 2] % count
        else:
            values[feature] = entry
            if not np.isfinite(values[feature]):
                return feature
    return -1
