"""Functional ANOVA of a potential (Lengerich et al., arXiv:1911.04974), and its Shapley values.

Φ = baseline + Σ main effects + Σ pairwise interactions, where each part has mean zero over each
of its features under the reference. That makes the parts unique, which the weights are not.
"""

from functools import cached_property

import numpy as np

from vrail_pl.explain.effects import NONE, Effects
from vrail_pl.explain.reference import Reference
from vrail_pl.features.feature import scaling_of
from vrail_pl.shaping.potential import Potential

_ENTRIES_AT_ONCE = 1 << 19


class Decomposition:
    """`reference` is over the potential's features, and so are all `values` [n, features]."""

    def __init__(self, potential: Potential, reference: Reference) -> None:
        self.potential, self.reference = potential, reference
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

    def main_effects_at(self, values: np.ndarray) -> np.ndarray:
        """Each feature's main effect [n, features], curvature included."""
        return self._main_effects(*self.reference.coded(values))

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

    @property
    def shown_main(self) -> np.ndarray:
        """`main` [columns], but zero for a number that never varied: it has no unit to move by."""
        return self.main * self._has_unit

    def effect_values(self) -> np.ndarray:
        """The `values` of `effects`, without the cost of counting states."""
        if self.interactions is None:
            return self.shown_main
        curved, (first, second) = self._curved, self._pairs
        curvature = self.curvature * self.reference.bend_size[self.reference.owners]
        pairs = self.interactions[first, second] * self._has_unit[first] * self._has_unit[second]
        return np.concatenate([self.shown_main, curvature[curved], pairs])

    def effects(self) -> Effects:
        evidence = self.reference.evidence
        first = np.arange(len(self.main))
        second, states = np.full(len(first), NONE), evidence.sum(axis=0)
        if self.interactions is not None:
            first = np.concatenate([first, self._curved, self._pairs[0]])
            second = np.concatenate([second, self._curved, self._pairs[1]])
            dense = evidence.toarray()
            states = (dense.T @ dense)[first, np.where(second == NONE, first, second)]
        features = self.potential.features
        return Effects(features, first, second, self.effect_values(), states.astype(np.int64))

    def _main_effects(self, columns: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return self.main[columns] * numbers + self.curvature[columns] * self.reference.bend(numbers)

    @cached_property
    def _has_unit(self) -> np.ndarray:
        return (self.reference.is_category | self.reference.varies)[self.reference.owners]

    @cached_property
    def _curved(self) -> np.ndarray:
        return np.flatnonzero(~self.reference.is_category[self.reference.owners])

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.reference.owners[:, None] < self.reference.owners)
