"""The compiled half of reading an observation."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel

ALL_READ, CODES_MERGED = -1, -2


class Decoding(NamedTuple):
    entries: np.ndarray  # float64: the observation's numbers, end to end
    recipes: np.ndarray  # int64 [features, 5]: entry, stride, span, number of labels, open-ended
    origins: np.ndarray  # float64 [features]: a number's origin, or the first category's code
    values: np.ndarray  # float32 [features]


@kernel
def decode(decoding: Decoding) -> int:
    """Fill in `values`. Returns the position of a feature with an impossible value, or a status."""
    entries, recipes, values = decoding.entries, decoding.recipes, decoding.values
    origins, status = decoding.origins, ALL_READ
    for feature in range(len(values)):
        number = entries[recipes[feature, 0]] - origins[feature]
        span, count = recipes[feature, 2], recipes[feature, 3]
        if count:
            if recipes[feature, 4] and span <= number < np.inf:
                number, status = span - 1.0, CODES_MERGED
            if not 0 <= number < span or number != int(number):
                return feature
            if span != count:
                number = int(number) // recipes[feature, 1] % count
        values[feature] = number
        if not np.isfinite(values[feature]):
            return feature
    return status
