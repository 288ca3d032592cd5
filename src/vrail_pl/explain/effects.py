"""A table of effects in reward units, kept as arrays: 500 features have 125,000 pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vrail_pl.features.feature import Features, column_names, column_offsets

FEW_STATES = 5
NONE = -1
_MOST_DISAGREEMENT = 0.25  # as a share of the largest main effect


@dataclass(frozen=True, eq=False)
class Effects:
    """Each array is [effects]. Main effects come first, in the order of the columns of x."""

    features: Features
    first: np.ndarray  # a column
    second: np.ndarray  # NONE for a main effect, `first` for a curvature, else the other column
    values: np.ndarray
    states: np.ndarray  # how many distinct visited states bear on the effect
    margins: np.ndarray | None = None  # half the width of a 95% interval
    # [columns]: the main effects of the best additive fit on the visited states alone.
    among_visited: np.ndarray | None = None

    @property
    def is_pair(self) -> np.ndarray:
        return (self.second != NONE) & (self.second != self.first)

    @property
    def is_thin(self) -> np.ndarray:
        return self.states < FEW_STATES

    @cached_property
    def is_extrapolated(self) -> np.ndarray:
        """Effects of the features whose main effect the visited states alone do not bear out.

        The reference mixes features freely, so it also averages over states that never occur.
        """
        if self.among_visited is None:
            return np.zeros(len(self.values), bool)
        main = slice(len(self.columns))
        both = np.array([self.values[main], self.among_visited]) * ~self.is_thin[main]
        differs = np.ptp(both, axis=0) > _MOST_DISAGREEMENT * np.abs(both).max()
        offsets = column_offsets(self.features)
        differs = np.logical_or.reduceat(differs, offsets[:-1]).repeat(np.diff(offsets))
        return differs[self.first] | (differs[self.second] & self.is_pair)

    @property
    def is_doubtful(self) -> np.ndarray:
        return self.is_thin | self.is_extrapolated

    @cached_property
    def columns(self) -> list[str]:
        return column_names(self.features)

    def name(self, index: int) -> str:
        first, second = self.first[index], self.second[index]
        if second == NONE:
            return self.columns[first]
        if second == first:
            return f"{self.columns[first]}^2"
        return f"{self.columns[first]} & {self.columns[second]}"

    def kind(self, index: int) -> str:
        first, second = self.first[index], self.second[index]
        return "main" if second == NONE else "curvature" if second == first else "interaction"

    def ranked(self, among: np.ndarray | None = None) -> np.ndarray:
        """Indices, largest effect first. Doubtful ones come last."""
        order = np.lexsort((-np.abs(self.values), self.is_doubtful))
        return order if among is None else order[among[order]]

    def as_dict(self) -> dict[str, float]:
        return {self.name(index): float(self.values[index]) for index in self.ranked()}

    def square(self, entries: np.ndarray) -> np.ndarray:
        """The pairs' `entries` [effects] as a symmetric matrix, with NaN within a feature."""
        matrix, pair = np.full((len(self.columns),) * 2, np.nan), self.is_pair
        first, second = self.first[pair], self.second[pair]
        matrix[first, second] = matrix[second, first] = entries[pair]
        return matrix
