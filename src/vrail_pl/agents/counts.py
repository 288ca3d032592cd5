"""What is unknown: counts over the potential's features and their pairs."""

from itertools import islice

import numpy as np

from vrail_pl.agents.counts_kernels import Tables
from vrail_pl.agents.inputs import Scaling
from vrail_pl.agents.inputs_kernels import HIGH, LOW
from vrail_pl.agents.kernel_state import KernelState
from vrail_pl.features.feature import category_counts, locate
from vrail_pl.features.task import Task
from vrail_pl.replay.buffer import state_count

_BINS = 10
_MOST_PAIRS = 128
_MOST_PAIRED_WIDTH = 128
_HASHED_TRIES = 1 << 17
_LEAST_GROWTH = 1.05


class Counts(KernelState):
    """A number is cut into bins over the range seen so far, with one more on either side.

    Args:
        task: Whose states are counted.
        terms: Whether to count the potential's features and pairs.
        tries: Whether to count each action in each state.
    """

    def __init__(self, task: Task, *, terms: bool, tries: bool) -> None:
        super().__init__()
        labels = category_counts(task.features)
        self._is_number, self._widths = labels == 0, np.where(labels, labels, _BINS + 2)
        seen = locate(task.potential_features, task.features).tolist() if terms else []
        narrow = [feature for feature in seen if self._widths[feature] <= _MOST_PAIRED_WIDTH]
        # Of too many pairs, those of neighbours are kept, since they tend to belong together.
        pairs = (
            pair
            for gap in range(1, len(narrow))
            for pair in zip(narrow, narrow[gap:], strict=False)
        )
        # A feature alone is the pair of it and itself, with a stride of zero.
        rows = [(x, x, 0) for x in seen]
        rows += [(x, y, self._widths[y]) for x, y in islice(pairs, _MOST_PAIRS)]
        table = np.array(rows, np.int64).reshape(-1, 3)
        sizes = self._widths[table[:, 0]] * np.maximum(table[:, 2], 1)
        self._terms = np.column_stack([table, np.cumsum(sizes) - sizes])

        cells = state_count(task) or _HASHED_TRIES // task.n_actions
        self.counts = np.zeros(sizes.sum(), np.float32)
        self.tries = np.zeros((cells * (terms or tries), task.n_actions), np.uint8)
        self.owners = np.zeros(len(self.tries), np.uint8)
        self.origins = np.zeros(len(labels), np.float32)
        self.densities = (labels > 0).astype(np.float32)
        self.mean_error = np.zeros(1)

    @property
    def n_terms(self) -> int:
        return len(self._terms)

    def tables(self) -> Tables:
        arrays = self.origins, self.densities, self._terms, self.counts, self.tries, self.owners
        return Tables(self._widths, *arrays, self.mean_error, np.zeros_like(self._widths))

    def fit_bins(self, scaling: Scaling) -> bool:
        """Move the bins if some number has outgrown its own. All must then be counted again."""
        if not scaling.has_numbers:
            return False
        low, high = scaling.moments[[LOW, HIGH]]
        is_binned = self._is_number & (high - low > 1e-30)
        # Slightly wide, so that the highest value is inside the last bin.
        densities = _BINS * 0.999 / (high - low)[is_binned]
        old = self.densities[is_binned]
        if not ((old == 0) | (old > _LEAST_GROWTH * densities)).any():
            return False
        self.densities[is_binned] = densities
        self.origins[is_binned] = low[is_binned] - 1.001 / densities
        return True
