"""Following the mean, spread and range of each feature, one observation at a time."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.jit import kernel
from vrail_pl.replay.buffer_kernels import NEWEST, Ring

MEAN, VARIANCE, LOW, HIGH = range(4)


class Statistics(NamedTuple):
    numbers: np.ndarray  # int64: the positions of the features that are not categories
    moments: np.ndarray  # float64 [4, features]: MEAN, VARIANCE, LOW, HIGH
    seen: np.ndarray  # int64 [1]
    center: np.ndarray  # float32 [features]
    scale: np.ndarray


@kernel
def observe(ring: Ring, statistics: Statistics, rescales: bool) -> None:
    """Take in the newest observation, and with `rescales` move `center` and `scale` to match."""
    moments, values, slot = statistics.moments, ring.values, ring.cursor[NEWEST]
    statistics.seen[0] += 1
    share = 1 / statistics.seen[0]
    for feature in statistics.numbers:
        value = np.float64(values[slot, feature])
        distance = value - moments[MEAN, feature]
        mean = moments[MEAN, feature] = moments[MEAN, feature] + share * distance
        variance = (1 - share) * (moments[VARIANCE, feature] + share * distance**2)
        moments[VARIANCE, feature] = variance
        low = moments[LOW, feature] = min(moments[LOW, feature], value)
        high = moments[HIGH, feature] = max(moments[HIGH, feature], value)
        if rescales:
            # The range keeps a feature that has rarely moved from being magnified when it does.
            spread = max(np.sqrt(variance), (high - low) / 6)
            statistics.center[feature] = mean
            statistics.scale[feature] = spread if spread > 1e-30 else max(abs(mean), 1.0)
