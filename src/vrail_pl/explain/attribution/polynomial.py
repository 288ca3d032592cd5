"""Functional ANOVA of a polynomial (Lengerich et al., arXiv:1911.04974), and its Shapley values.

Φ = baseline + Σ main effects + Σ pairwise interactions, where each part has mean zero over each
of its features under the reference. That makes the parts unique, which the weights are not.
"""

from functools import cached_property

import numpy as np

from vrail_pl.explain.attribution.reference import Reference
from vrail_pl.features.feature import column_names, scaling_of
from vrail_pl.shaping.potential import Potential

_ENTRIES_AT_ONCE = 1 << 19


class PolynomialParts:
    """`visited` and all `values` are [n, the potential's features]."""

    def __init__(self, potential: Potential, visited: np.ndarray) -> None:
        self.potential = potential
        self.reference = reference = Reference(potential.features, visited)
        owners = reference.owners
        is_category = reference.is_category[owners]
        center, scale = scaling_of(potential.features)
        # A column of x is its mean plus `stretch` times the coded state's distance from the mean.
        mean = np.where(is_category, reference.shares, ((reference.mean - center) / scale)[owners])
        self._stretch = np.where(is_category, 1.0, (reference.unit / scale)[owners])

        self._coupling, diagonal, pull = None, np.zeros(len(owners)), np.zeros(len(owners))
        if (quadratic := potential.quadratic) is not None:
            # Two categories of one feature never meet, so only the diagonal of its block counts.
            self._coupling = np.where(owners[:, None] == owners, 0.0, quadratic + quadratic.T)
            diagonal, pull = quadratic.diagonal(), self._coupling @ mean

        slope = potential.linear + pull + diagonal * np.where(is_category, 1.0, 2 * mean)
        self.curvature = np.where(is_category, 0.0, diagonal * self._stretch**2)
        self.main = reference.centred(slope * self._stretch)
        self.main += self.curvature * reference.skew[owners]
        self.baseline = float(
            potential.constant
            + (potential.linear + pull / 2 + diagonal * np.where(is_category, 1.0, mean)) @ mean
            + self.curvature @ reference.varies[owners]
        )

    @cached_property
    def interactions(self) -> np.ndarray | None:
        """[columns, columns], symmetric."""
        if self._coupling is None:
            return None
        centred = self.reference.centred
        return centred(centred(self._coupling * np.outer(self._stretch, self._stretch)).T)

    def shapley(self, values: np.ndarray) -> np.ndarray:
        """Interventional Shapley values [n, features]: a main effect and half of each pair's."""
        out = np.empty(values.shape)
        rows = _ENTRIES_AT_ONCE // max(1, len(self.main)) + 1
        for start in range(0, len(values), rows):
            columns, numbers = self.reference.coded(values[start : start + rows])
            shares = self._main_effects(columns, numbers)
            if self.interactions is not None:
                x = self.reference.matrix(columns, numbers).toarray()
                shares += numbers * np.take_along_axis(x @ self.interactions, columns, axis=1) / 2
            out[start : start + rows] = shares
        return out

    def main_effects(self) -> np.ndarray:
        """[columns]. Zero for a number that never varied: it has no unit to move by."""
        return self.main * self._has_unit

    def effects(self) -> list[tuple[str, float, bool]]:
        """Each one's name and value, and whether visited states bear it out."""
        reference, names = self.reference, column_names(self.potential.features)
        columns, _ = reference.coded(reference.values)
        visits = reference.matrix(columns, np.ones(columns.shape))
        found = list(zip(names, self.main_effects().tolist(), visits.sum(axis=0) > 0, strict=True))
        if self.interactions is None:
            return found
        dense = visits.astype(np.float32).toarray()
        is_seen = dense.T @ dense > 0
        curvature = self.curvature * reference.bend_size[reference.owners]
        numbers = np.flatnonzero(~reference.is_category[reference.owners])
        found += [(f"{names[column]}^2", float(curvature[column]), True) for column in numbers]
        pairs = self.interactions * np.outer(self._has_unit, self._has_unit)
        apart = zip(*np.nonzero(reference.owners[:, None] < reference.owners), strict=True)
        return found + [
            (f"{names[a]} & {names[b]}", float(pairs[a, b]), is_seen[a, b]) for a, b in apart
        ]

    def _main_effects(self, columns: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return self.main[columns] * numbers + self.curvature[columns] * self.reference.bend(numbers)

    @cached_property
    def _has_unit(self) -> np.ndarray:
        return (self.reference.is_category | self.reference.varies)[self.reference.owners]
