"""SplitMix64 (Steele, Lea and Flood, 2014): its whole state is one number in a checkpoint."""

import numpy as np

from vrail_pl._utils.jit import kernel, subroutine


@subroutine
def random_below(rng: np.ndarray, bound: int) -> int:
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng[0]
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32))  # type: ignore[return-value]


@kernel
def happens(rng: np.ndarray, probability: float) -> bool:
    return random_below(rng, 1 << 30) < probability * (1 << 30)
