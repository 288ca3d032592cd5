"""The additive form: a curve for each number, a table for each category, and a few pairs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl.estimators.design import MOST_CELLS, Block, Design, Sample
from vrail_pl.features.feature import Feature, category_counts
from vrail_pl.shaping.potential import Potential
from vrail_pl.shaping.terms import Term

# What a fit in the loop can afford: a few milliseconds for 2,000 states.
MOST_CURVES = 24
_MOST_PAIRED = 8
_PAIR_KNOTS = 5
_SCREENED_VALUES = 1 << 17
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
        widest = np.sort(np.where(self._counts, self._counts, knots))[-MOST_CURVES:]
        size = widest.sum() + MOST_CELLS * (pairs > 0) + 1
        self.weights = nn.Parameter(torch.zeros(size, dtype=torch.float64))
        # Until the first solve there are curves for standardised numbers, for a parent to train.
        self._layout: list[tuple[tuple[int, ...], tuple[np.ndarray, ...]]] = [
            ((position,), (np.arange(float(count)) if count else np.linspace(-3, 3, knots),))
            for position, count in enumerate(self._counts[:MOST_CURVES])
        ]

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        total = self.weights[-1].expand(len(values))
        for (features, knots), table in zip(self._layout, self._tables(self.weights), strict=True):
            grids = [values.new_tensor(x) for x in knots]
            total = total + term_values([values[:, f] for f in features], grids, table)
        return total

    def solve(
        self, values: np.ndarray, targets: np.ndarray, penalty: float, step: float
    ) -> tuple[Potential, np.ndarray]:
        """Move `step` of the way to the best fit. Returns that fit, and its values [n].

        Curves are fitted first, and pairs to what they leave. The terms differ from one fit to the
        next, so the blend is fitted too, as a second output.
        """
        wanted = targets[:, None]
        if step < 1:
            before = self.potential().over(self.features)(values)
            wanted = np.column_stack([targets, before + step * (targets - before)])
        sample = Sample(values, self._counts)
        ranked = sample.varying
        if len(ranked) > _MOST_PAIRED:
            ranked = self._best_first(values, targets, ranked)
        blocks = (sample.curve(f, self.knots, penalty, penalty) for f in ranked[:MOST_CURVES])
        curves = Design(_affordable(blocks), len(values))
        stages = [(curves, curves.fit(wanted))]
        left = wanted - curves.predict(stages[0][1])
        if self.pairs and left[:, 0].std() > _ROUNDING * targets.std():
            knots = min(self.knots, _PAIR_KNOTS)
            pairs = sample.promising_pairs(ranked[:_MOST_PAIRED], knots, left[:, :1])
            blocks = (sample.surface(x, knots, penalty, penalty) for x in pairs[: self.pairs])
            surfaces = Design(_affordable(blocks, whole_tables=True), len(values))
            stages.append((surfaces, surfaces.fit(left)))
            left -= surfaces.predict(stages[1][1])
        self._adopt(potential_of(self.features, stages, output=-1))
        return potential_of(self.features, stages, output=0), targets - left[:, 0]

    def potential(self, gamma: float = 0.99) -> Potential:
        weights = self.weights.numpy(force=True).astype(float)
        tables = zip(self._layout, self._tables(weights), strict=True)
        terms = tuple(Term(*layout, table) for layout, table in tables)
        return Potential(self.features, float(weights[-1]), gamma=gamma, terms=terms)

    def get_extra_state(self) -> list[Any]:
        return [(features, [x.tolist() for x in knots]) for features, knots in self._layout]

    def set_extra_state(self, state: list[Any]) -> None:
        self._layout = [(tuple(own), tuple(map(np.array, knots))) for own, knots in state]

    def _best_first(self, values: np.ndarray, targets: np.ndarray, varying: list[int]) -> list[int]:
        stride = max(1, min(len(values) // 256, values.size // _SCREENED_VALUES))
        screened = Sample(values[::stride], self._counts)
        best = screened.promising_features(varying, targets[::stride, None])
        return list(dict.fromkeys(best + varying))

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


def _affordable(blocks: Iterable[Block], whole_tables: bool = False) -> list[Block]:
    """In order, those that fit into `MOST_CELLS` together."""
    kept, room = [], MOST_CELLS
    for block in blocks:
        size = math.prod(map(len, block.knots)) if whole_tables else len(block.cells)
        if size <= room:
            kept.append(block)
            room -= size
    return kept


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
