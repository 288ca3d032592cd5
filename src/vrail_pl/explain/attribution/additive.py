"""The parts of an additive potential: its own terms, centred on the visited states."""

from functools import cached_property

import numpy as np

from vrail_pl.features.feature import column_offsets
from vrail_pl.shaping.potential import Potential
from vrail_pl.shaping.terms import Term


class AdditiveParts:
    """`visited` and all `values` are [n, the potential's features]."""

    def __init__(self, potential: Potential, visited: np.ndarray) -> None:
        self.features, self.visited = potential.features, visited
        means = [(term, term(visited).mean()) for term in potential.terms or ()]
        self.terms = [term._replace(table=term.table - mean) for term, mean in means]
        self.baseline = float(potential.constant + sum(mean for _, mean in means))

    def shapley(self, values: np.ndarray) -> np.ndarray:
        """[n, features]: a feature's curve, and half of each of its pairs."""
        shares = np.zeros(values.shape)
        for term in self.terms:
            shares[:, term.features] += term(values)[:, None] / len(term.features)
        return shares

    def main_effects(self) -> np.ndarray:
        """[columns]: each label's effect, and each number's slope for a standard deviation."""
        offsets = column_offsets(self.features)
        main = np.zeros(offsets[-1])
        for term in self.terms:
            if len(term.features) == 1:
                [feature] = term.features
                main[offsets[feature] : offsets[feature + 1]] += self._summary(term)
        return main

    def effects(self) -> list[tuple[str, float, bool]]:
        """Each one's name and value, and whether visited states bear it out."""
        names = [name for feature in self.features for name in feature.column_names]
        offsets = column_offsets(self.features)
        is_seen = np.zeros(len(names), bool)
        is_seen[offsets[:-1] + self._labels] = True
        found = list(zip(names, self.main_effects().tolist(), is_seen.tolist(), strict=True))
        for term in self.terms:
            first, last = (self.features[term.features[side]] for side in (0, -1))
            if len(term.features) == 2:
                table = self._summary(term)
                is_met = np.zeros(table.shape, bool)
                is_met[tuple(self._labels[:, term.features].T)] = True
                found += [
                    (f"{a} & {b}", float(table[i, j]), is_met[i, j])
                    for i, a in enumerate(first.column_names)
                    for j, b in enumerate(last.column_names)
                ]
            elif not first.labels:
                u = self._standardised(term.features[0])
                bend = term(self.visited) - self._summary(term) * u
                found.append((f"{first.name}^2", float(np.sign(bend @ u**2) * bend.std()), True))
        return found

    @cached_property
    def _labels(self) -> np.ndarray:
        is_category = [bool(feature.labels) for feature in self.features]
        return np.where(is_category, self.visited, 0).astype(np.int64)

    def _standardised(self, feature: int) -> np.ndarray:
        column = self.visited[:, feature].astype(float)
        return (column - column.mean()) / (column.std() or 1)

    def _summary(self, term: Term) -> np.ndarray:
        """The table, with each number's axis reduced to the slope of the best straight line."""
        table = term.table
        for axis, (feature, knots) in enumerate(term.axes):
            if not self.features[feature].labels:
                u, column = self._standardised(feature), self.visited[:, feature]
                slopes = [np.mean(np.interp(column, knots, hat) * u) for hat in np.eye(len(knots))]
                table = np.expand_dims(np.tensordot(slopes, table, (0, axis)), axis)
        return table
