"""Penalised least squares for curves, tables and surfaces."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from vrail_pl.estimators import design_kernels as kernels
from vrail_pl.shaping.terms import Place, Term, corners

# A table keeps its most visited cells. The others read as the average.
MOST_CELLS = 512
_SCREENING_BINS = 8
_FEW_VISITS = 10


class Block(NamedTuple):
    """One term's share of the least-squares problem."""

    features: tuple[int, ...]
    knots: tuple[np.ndarray, ...]
    cells: np.ndarray  # of the flattened table, one for each unknown
    columns: np.ndarray  # [n, k]: the unknowns that each state reads
    shares: np.ndarray  # [n, k]
    penalty: np.ndarray  # [unknowns, unknowns]


class Sample:
    """States, from which terms are laid out.

    Args:
        values: [n, features], each a number or the position of a label.
        counts: Each feature's number of labels, or zero for a number.
    """

    def __init__(self, values: np.ndarray, counts: np.ndarray) -> None:
        self.values, self.counts = values, counts
        self.varying = np.flatnonzero((values != values[0]).any(axis=0)).tolist()
        self._sorted: dict[int, np.ndarray] = {}
        self._places: dict[tuple[int, int], Place] = {}

    def place(self, feature: int, knots: int) -> Place:
        """The states along `feature`, which has at most `knots` knots if it is a number."""
        key = feature, 0 if self.counts[feature] else knots
        if key not in self._places:
            column = self.values[:, feature]
            if count := self.counts[feature]:
                labels = column.astype(np.int64)[:, None]
                self._places[key] = Place(np.arange(float(count)), labels, np.ones(labels.shape))
            else:
                if feature not in self._sorted:
                    self._sorted[feature] = np.sort(column).astype(float)
                self._places[key] = Place.of(column, _knots(self._sorted[feature], knots))
        return self._places[key]

    def curve(self, feature: int, knots: int, smoothing: float, shrinkage: float) -> Block:
        """A number's curve or a category's table.

        `smoothing` is the penalty on bends. `shrinkage` is that on the term's variance over the
        states, which takes the same share from a rare label as from a common one.
        """
        place = self.place(feature, knots)
        block, visits = self._block((feature,), [place])
        penalty = np.diag(shrinkage * visits / len(self.values))
        if not self.counts[feature] and len(place.knots) > 2:
            widths = np.diff(place.knots)
            slopes = np.diff(np.eye(len(place.knots)), axis=0) / widths[:, None]
            bends = np.diff(slopes, axis=0) * np.minimum(widths[1:], widths[:-1])[:, None]
            penalty += smoothing * bends.T @ bends
        return block._replace(penalty=penalty)

    def slope(self, feature: int, center: float, scale: float, shrinkage: float) -> Block:
        """A straight line through a number, with one unknown."""
        scaled = (self.values[:, feature, None].astype(float) - center) / scale
        columns, penalty = (
            np.zeros(scaled.shape, np.int64),
            np.full((1, 1), shrinkage * scaled.var()),
        )
        return Block((feature,), (np.zeros(1),), np.zeros(1, np.int64), columns, scaled, penalty)

    def surface(self, pair: Sequence[int], knots: int, smoothing: float, ridge: float) -> Block:
        """A pair's table. `ridge` draws it to zero where there are few states."""
        places = [self.place(feature, knots) for feature in pair]
        block, _ = self._block(tuple(pair), places)
        penalty = np.diag(np.full(len(block.cells), float(ridge)))
        for axis, feature in enumerate(pair):
            if not self.counts[feature]:
                cells = np.moveaxis(block.cells.reshape(len(places[0].knots), -1), axis, 0)
                here, there = cells[:-1].ravel(), cells[1:].ravel()
                penalty[here, here] += smoothing
                penalty[there, there] += smoothing
                penalty[here, there] = penalty[there, here] = -smoothing
        return block._replace(penalty=penalty)

    def centred(self, surface: Block, strength: float) -> Block:
        """With a penalty on each row's and column's mean over its visited cells.

        In a joint fit, that leaves to the curves whatever one feature can say alone.
        """
        visits = np.bincount(surface.columns.ravel(), surface.shares.ravel(), len(surface.cells))
        weights, penalty = visits / (visits + _FEW_VISITS), surface.penalty.copy()
        for lines in np.divmod(surface.cells, len(surface.knots[1])):
            means = (lines == np.unique(lines)[:, None]) * weights
            means /= np.maximum(means.sum(axis=1, keepdims=True), 1)
            penalty += strength * means.T @ means
        return surface._replace(penalty=penalty)

    def promising_features(self, features: Sequence[int], residuals: np.ndarray) -> list[int]:
        """Those that could explain some of `residuals` [n, outputs], the best first.

        The residuals may be those of the first states alone.
        """
        own = np.array(features, np.int64)
        values, counts = self.values[: len(residuals)].T[own], self.counts[own]
        if (is_number := counts == 0).any():
            numbers = values[is_number]
            numbers = numbers - numbers.mean(axis=1, keepdims=True)
            spread = numbers.std(axis=1, keepdims=True)
            bins = numbers / np.where(spread > 0, spread, 1) * 2 + _SCREENING_BINS / 2
            values[is_number] = bins.clip(0, _SCREENING_BINS - 1)
        sizes = np.where(is_number, _SCREENING_BINS, counts)
        groups = np.arange(len(own)).repeat(2).reshape(-1, 2)
        return own[_ranked(values, sizes, groups, residuals)].tolist()

    def promising_pairs(
        self, features: Sequence[int], knots: int, residuals: np.ndarray, *, every: bool = False
    ) -> list[tuple[int, int]]:
        """Likewise for the pairs of `features` that have no more than `MOST_CELLS` cells.

        With `every`, those that do no better than chance follow.
        """
        features = sorted(features)
        places = [self.place(feature, knots) for feature in features]
        sizes = np.array([len(place.knots) for place in places], np.int64)
        pairs = combinations(range(len(features)), 2)
        groups = np.array([(a, b) for a, b in pairs if sizes[a] * sizes[b] <= MOST_CELLS], np.int64)
        if not len(groups):
            return []
        nearest = np.array([np.where(x.shares[:, 0] < 0.5, *x.indices.T[[-1, 0]]) for x in places])
        best = groups[_ranked(nearest, sizes, groups, residuals, every)]
        return [(features[first], features[second]) for first, second in best]

    def _block(self, features: tuple[int, ...], places: list[Place]) -> tuple[Block, np.ndarray]:
        """Without its penalty, and with the visits of each unknown."""
        columns, shares = corners(places)
        size = math.prod(len(place.knots) for place in places)
        cells, visits = np.arange(size), np.bincount(columns.ravel(), shares.ravel(), size)
        if all(self.counts[feature] for feature in features):
            cells = np.sort(np.argsort(-visits, kind="stable")[:MOST_CELLS])
            cells = cells[visits[cells] > 0]
            renumbered = np.full(size, -1)
            renumbered[cells] = np.arange(len(cells))
            columns = renumbered[columns]
            columns, shares = np.maximum(columns, 0), shares * (columns >= 0)
        knots = tuple(place.knots for place in places)
        return Block(features, knots, cells, columns, shares, np.zeros(0)), visits[cells]


class Design:
    """The joint least-squares problem of some terms and a constant, which has no penalty.

    A solution is [unknowns, outputs], and its last row is the constant.
    """

    def __init__(self, blocks: Sequence[Block], states: int) -> None:
        self.blocks = blocks
        ends = np.cumsum([len(block.cells) for block in blocks], dtype=int).tolist()
        self.spans = [slice(end - len(x.cells), end) for x, end in zip(blocks, ends, strict=True)]
        self.size = max(ends, default=0) + 1
        shifted = [x.columns + span.start for x, span in zip(blocks, self.spans, strict=True)]
        constant = np.full((states, 1), self.size - 1)
        self._columns = np.ascontiguousarray(np.hstack([*shifted, constant]))
        ones = np.ones((states, 1))
        self._shares = np.ascontiguousarray(np.hstack([*(x.shares for x in blocks), ones]))

    def matrix(self) -> sparse.csr_array:
        """X [n, unknowns]."""
        states, width = self._columns.shape
        entries = self._shares.ravel(), self._columns.ravel(), np.arange(states + 1) * width
        return sparse.csr_array(entries, (states, self.size))

    def penalty(self) -> np.ndarray:
        penalty = np.zeros((self.size, self.size))
        for block, span in zip(self.blocks, self.spans, strict=True):
            penalty[span, span] = block.penalty
        return penalty

    def moments(self, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """XᵀWX and XᵀWy, for `targets` [n, outputs] and `weights` [n]."""
        half, moment = np.zeros((self.size, self.size)), np.zeros((self.size, targets.shape[1]))
        targets, weights = np.ascontiguousarray(targets, float), np.asarray(weights, float)
        kernels.add_moments(self._columns, self._shares, weights, targets, half, moment)
        return half + half.T, moment

    def solve(self, gram: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """The solution for these moments. `gram` is overwritten."""
        gram += self.penalty()
        return torch.linalg.solve(torch.from_numpy(gram), torch.from_numpy(moment)).numpy().copy()

    def fit(self, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        weights = np.ones(len(targets)) if weights is None else weights
        level = np.average(targets, axis=0, weights=weights)  # Taken out, to keep precision.
        solution = self.solve(*self.moments(targets - level, weights))
        solution[-1] += level
        return solution

    def predict(self, solution: np.ndarray) -> np.ndarray:
        return kernels.predicted(self._columns, self._shares, np.ascontiguousarray(solution))

    def terms(self, weights: np.ndarray) -> list[Term]:
        """The terms of one output's `weights` [unknowns]."""
        terms = []
        for block, span in zip(self.blocks, self.spans, strict=True):
            table = np.zeros([len(knots) for knots in block.knots])
            table.flat[block.cells] = weights[span]
            terms.append(Term(block.features, block.knots, table))
        return terms


def _knots(ascending: np.ndarray, most: int) -> np.ndarray:
    """Values that occur, spaced half by rank and half by distance, so the tails get some too."""
    distinct = ascending[np.append(True, ascending[1:] != ascending[:-1])]
    if len(distinct) <= most:
        return distinct
    distance = (ascending - ascending[0]) / (ascending[-1] - ascending[0])
    position = distance + np.arange(len(ascending)) / (len(ascending) - 1)
    return np.unique(ascending[position.searchsorted(np.arange(most) * 2 / (most - 1))])


def _ranked(
    bins: np.ndarray,
    sizes: np.ndarray,
    groups: np.ndarray,
    residuals: np.ndarray,
    every: bool = False,
) -> np.ndarray:
    centred = np.ascontiguousarray(residuals - residuals.mean(axis=0), float)
    gains = kernels.cell_gains(np.ascontiguousarray(bins, np.int32), sizes, groups, centred)
    return np.argsort(-gains, kind="stable")[: None if every else np.count_nonzero(gains > 0)]
