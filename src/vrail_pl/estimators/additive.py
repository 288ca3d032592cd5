"""The additive form: a curve for each number, a table for each category, and a few pairs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl.config.potential import Penalties
from vrail_pl.estimators.design import MOST_CELLS, Design, Sample
from vrail_pl.estimators.selection import MOST_FEATURES, affordable, best_features
from vrail_pl.features.feature import Feature, category_counts
from vrail_pl.shaping.potential import Potential
from vrail_pl.shaping.terms import Term

_MOST_PAIRED = 8
_PAIR_KNOTS = 5
_ROUNDING = 1e-9


class Additive(nn.Module):
    """Maps values [n, features] to Φ [n]. Each `solve` chooses the terms and their knots anew.

    Args:
        features: What Φ may depend on.
        knots: The most knots in a curve.
        pairs: The most surfaces.
    """

    def __init__(self, features: Sequence[Feature], knots: int, pairs: int) -> None:
        super().__init__()
        self.features, self.knots, self.pairs = tuple(features), knots, pairs
        self._counts = category_counts(features)
        # The tables end to end, and last the constant. The size is fixed, for optimisers' sake.
        widest = np.sort(np.where(self._counts, self._counts, knots))[-MOST_FEATURES:]
        size = widest.sum() + MOST_CELLS * (pairs > 0) + 1
        self.weights = nn.Parameter(torch.zeros(size, dtype=torch.float64))
        # Until the first solve there are curves for standardised numbers, for a parent to train.
        self._layout: list[tuple[tuple[int, ...], tuple[np.ndarray, ...]]] = [
            ((position,), (np.arange(float(count)) if count else np.linspace(-3, 3, knots),))
            for position, count in enumerate(self._counts[:MOST_FEATURES])
        ]

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        total = self.weights[-1].expand(len(values))
        for (features, knots), table in zip(self._layout, self._tables(self.weights), strict=True):
            grids = [values.new_tensor(x) for x in knots]
            total = total + term_values([values[:, f] for f in features], grids, table)
        return total

    def solve(
        self, values: np.ndarray, wanted: np.ndarray, penalties: Penalties
    ) -> tuple[Potential, np.ndarray]:
        """Fit curves, and then pairs to what they leave, to each column of `wanted` [n, outputs].

        The first column chooses the terms, and its fit is returned with its values [n]. The last
        column's becomes the weights.
        """
        targets, (shrinkage, penalty) = wanted[:, 0], penalties
        sample = Sample(values, self._counts)
        ranked = best_features(sample, targets, _MOST_PAIRED)
        blocks = (sample.curve(feature, self.knots, penalty, shrinkage) for feature in ranked)
        curves = Design(affordable(blocks), len(values))
        stages = [(curves, curves.fit(wanted))]
        left = wanted - curves.predict(stages[0][1])
        if self.pairs and left[:, 0].std() > _ROUNDING * targets.std():
            knots = min(self.knots, _PAIR_KNOTS)
            pairs = sample.promising_pairs(ranked[:_MOST_PAIRED], knots, left[:, :1])
            blocks = (sample.surface(x, knots, penalty, penalty) for x in pairs[: self.pairs])
            surfaces = Design(affordable(blocks, whole_tables=True), len(values))
            stages.append((surfaces, surfaces.fit(left)))
            left -= surfaces.predict(stages[1][1])
        self._adopt(potential_of(self.features, stages, output=-1))
        return potential_of(self.features, stages, output=0), targets - left[:, 0]

    def potential(self) -> Potential:
        weights = self.weights.numpy(force=True).astype(float)
        tables = zip(self._layout, self._tables(weights), strict=True)
        terms = tuple(Term(*layout, table) for layout, table in tables)
        return Potential(self.features, float(weights[-1]), terms=terms)

    def get_extra_state(self) -> list[Any]:
        return [(features, [x.tolist() for x in knots]) for features, knots in self._layout]

    def set_extra_state(self, state: list[Any]) -> None:
        self._layout = [(tuple(own), tuple(map(np.array, knots))) for own, knots in state]

    def _tables(self, weights: Any) -> list[Any]:
        tables, start = [], 0
        for _, knots in self._layout:
            shape = [len(x) for x in knots]
            tables.append(weights[start : (start := start + math.prod(shape))].reshape(shape))
        return tables

    @torch.no_grad()
    def _adopt(self, potential: Potential) -> None:
        terms = potential.terms or ()
        self._layout = [(term.features, term.knots) for term in terms]
        unused = np.zeros(len(self.weights) - 1 - sum(term.table.size for term in terms))
        weights = [*(term.table.ravel() for term in terms), unused, np.array([potential.constant])]
        self.weights.copy_(torch.from_numpy(np.concatenate(weights)))


def potential_of(
    features: Sequence[Feature], stages: Sequence[tuple[Design, np.ndarray]], output: int
) -> Potential:
    """The sum of one output of several designs, each with its solution."""
    terms = [term for design, solution in stages for term in design.terms(solution[:, output])]
    constant = sum(float(solution[-1, output]) for _, solution in stages)
    return Potential(tuple(features), constant, terms=tuple(terms))


def term_values(
    columns: Sequence[torch.Tensor], knots: Sequence[torch.Tensor], table: torch.Tensor
) -> torch.Tensor:
    """A `Term` [n] in torch, at one column [n] or two."""
    if len(columns) == 1:
        return (_hats(columns[0], knots[0]) * table).sum(dim=1)
    return (_hats(columns[0], knots[0]) @ table * _hats(columns[1], knots[1])).sum(dim=1)


def _hats(values: torch.Tensor, knots: torch.Tensor) -> torch.Tensor:
    """Each knot's share [n, knots] in the interpolation at `values` [n]."""
    ramps = ((values[:, None] - knots[:-1]) / (knots[1:] - knots[:-1])).clamp(0, 1)
    return nn.functional.pad(ramps, (1, 0), value=1.0) - nn.functional.pad(ramps, (0, 1))
