"""What a fit in the loop can afford: a few milliseconds for 2,000 states, however wide."""

import math
from collections.abc import Iterable

import numpy as np

from vrail_pl.estimators.design import MOST_CELLS, Block, Sample

MOST_FEATURES = 32
_SCREENED_VALUES = 1 << 17


def best_features(sample: Sample, targets: np.ndarray, unranked: int = MOST_FEATURES) -> list[int]:
    """The varying features that say most about `targets` [n], each alone.

    If there are no more than `unranked`, they stay in their order.
    """
    if len(sample.varying) <= unranked:
        return sample.varying
    values = sample.values
    stride = max(1, min(len(values) // 256, values.size // _SCREENED_VALUES))
    screened = Sample(values[::stride], sample.counts)
    best = screened.promising_features(sample.varying, targets[::stride, None])
    return list(dict.fromkeys(best + sample.varying))[:MOST_FEATURES]


def affordable(blocks: Iterable[Block], *, whole_tables: bool = False) -> list[Block]:
    """In order, those that fit into `MOST_CELLS` together."""
    kept, room = [], MOST_CELLS
    for block in blocks:
        size = math.prod(map(len, block.knots)) if whole_tables else len(block.cells)
        if size <= room:
            kept.append(block)
            room -= size
    return kept
