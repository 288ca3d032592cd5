"""Fitting curves, and then pairs, to values. Only what holds on other episodes is kept."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import fdtrc

from vrail_pl._utils.averages import margin_of
from vrail_pl.estimators.design import MOST_CELLS, Block, Design, Sample
from vrail_pl.shaping.terms import Term

MOST_FEATURES = 32
NEGLIGIBLE = 0.01  # an effect's size, as a share of the values' standard deviation
_FALSE_ALARMS = 0.02  # the chance that any idle feature gets a curve
_MOST_KNOTS = 48
_SMOOTHINGS = 1e-5, 1e-3, 3e-2, 0.5  # for each state
# Tied features could otherwise have large curves that cancel.
_SHRINKAGE = 1e-3
_CENTRING = 0.1  # for each state
_MOST_PAIRS, _MOST_PAIR_CELLS, _PAIR_FOLDS, _MOST_MISSES = 12, 600, 5, 4
_LEAST_PAIR_GAIN = 0.002  # in R²
_TIED, _TIED_THROUGHOUT = 0.95, 0.33
_ROUNDING = 1e-20


class Fit(NamedTuple):
    constant: float
    curves: list[Term]  # each with mean zero over the states, like the pairs
    margins: list[np.ndarray]  # for each curve: half the width of its 95% band at each knot
    pairs: list[Term]
    tied: list[list[int]]  # groups of features of which each nearly decides another
    is_crowded: bool  # whether features were left out for lack of room


class _Refits(NamedTuple):
    """A design's solution, and those without each group of episodes in turn."""

    design: Design
    solution: np.ndarray  # [unknowns]
    without: np.ndarray  # [groups, unknowns]
    errors: np.ndarray  # [groups]: each group's squared error, when it is left out
    gram: np.ndarray

    @classmethod
    def of(cls, blocks: Sequence[Block], targets: np.ndarray, groups: np.ndarray) -> "_Refits":
        design, column = Design(blocks, len(targets)), targets[:, None]
        gram, moment = design.moments(column, np.ones(len(targets)))
        without, errors = [], []
        for group in np.unique(groups):
            is_out = groups == group
            own_gram, own_moment = design.moments(column, is_out)
            weights = design.solve(gram - own_gram, moment - own_moment)[:, 0]
            explained = (weights * (2 * own_moment[:, 0] - (own_gram * weights).sum(axis=1))).sum()
            without.append(weights)
            errors.append(np.square(targets[is_out]).sum() - explained)
        solution = design.solve(gram.copy(), moment)[:, 0]
        return cls(design, solution, np.array(without), np.array(errors), gram)

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        return targets - self.design.predict(self.solution[:, None])[:, 0]

    def deviations(self, span: slice) -> np.ndarray:
        """Rows whose outer products sum to the jackknife covariance of these unknowns."""
        refits = self.without[:, span]
        return (refits - refits.mean(axis=0)) * np.sqrt(1 - 1 / len(refits))

    def test(self, span: slice) -> tuple[float, float]:
        """A curve's standard deviation, and how likely one so large is by luck."""
        gram = self.gram[span, span] / self.gram[-1, -1]
        size, deviations = self.solution[span] @ gram @ self.solution[span], self.deviations(span)
        products = deviations @ gram @ deviations.T
        if (noise := np.trace(products)) <= _ROUNDING:
            return abs(size) ** 0.5, 0.0
        freedom = noise**2 / np.square(products).sum()  # Satterthwaite's approximation
        return size**0.5, fdtrc(freedom, freedom * (len(deviations) - 1), size / noise)


def fit_terms(sample: Sample, targets: np.ndarray, groups: np.ndarray) -> Fit:
    """`targets` and `groups` have an entry for each state. There must be two groups or more."""
    level, spread = targets.mean(), targets.std()
    targets = (targets - level) / spread
    pool = candidates(sample, targets[:, None])
    whole = _curves(sample, pool, targets, groups, _SMOOTHINGS[1])
    paired = _pairs(sample, pool, whole.residuals(targets), groups)
    # A feature is judged with the pairs taken out, since to a curve they are noise.
    in_pairs = {feature for block in paired.design.blocks for feature in block.features}
    active = _active(sample, pool, paired.residuals(targets), groups, in_pairs)
    trials = (_curves(sample, active, targets, groups, smoothing) for smoothing in _SMOOTHINGS)
    kept = min(trials, key=lambda trial: trial.errors.sum())
    if surfaces := paired.design.blocks:
        # Fitted alone, curves ripple to imitate the pairs, so all are fitted once more together.
        centred = [sample.centred(block, _CENTRING * len(targets)) for block in surfaces]
        is_large = kept.design.size + paired.design.size > MOST_CELLS
        folds = np.unique(groups, return_inverse=True)[1] % 10 if is_large else groups
        kept = _Refits.of([*kept.design.blocks, *centred], targets, folds)
    errors = [np.linalg.norm(kept.deviations(span), axis=0) for span in kept.design.spans]
    margins = margin_of(np.concatenate([*errors, [0]]) * spread, len(kept.without))
    terms = kept.design.terms(kept.solution * spread)
    curves, pairs = terms[: len(active)], terms[len(active) :]
    means = [term(sample.values).mean() for term in pairs]
    return Fit(
        constant=float(level + spread * kept.solution[-1] + sum(means)),
        curves=curves,
        margins=[term.table for term in kept.design.terms(margins)[: len(active)]],
        pairs=[x._replace(table=x.table - mean) for x, mean in zip(pairs, means, strict=True)],
        tied=_tied(sample, pool),
        is_crowded=len(pool) < len(sample.varying) and len(curves) >= 0.75 * len(pool),
    )


def candidates(sample: Sample, targets: np.ndarray, most: int = MOST_FEATURES) -> list[int]:
    """The features worth a curve: all of a few, or the best for `targets` [n, outputs] of many.

    They are added a few at a time, each time for what is left, so that copies of the strongest
    feature do not fill the room.
    """
    if _affordable(sample, sample.varying)[:most] == sample.varying:
        return sample.varying
    chosen: list[int] = []
    left = targets
    for _ in range(4):
        others = sorted(set(sample.varying) - set(chosen))
        if others:
            chosen = _affordable(
                sample, chosen + sample.promising_features(others, left)[: most // 4]
            )
        design = Design([sample.curve(f, 8, 1.0, 1.0) for f in chosen], len(targets))
        left = targets - design.predict(design.fit(targets))
    return sorted(chosen)


def _affordable(sample: Sample, features: list[int]) -> list[int]:
    """In order, those whose visited labels fit into one problem. Many numbers get fewer knots."""
    kept, room = [], MOST_CELLS + MOST_FEATURES * 4
    for feature in features[: MOST_FEATURES + 1]:
        size = min(len(np.unique(sample.values[:, feature])), MOST_CELLS) * (
            sample.counts[feature] > 0
        )
        if size <= room:
            kept.append(feature)
            room -= size
    return kept


def _curves(
    sample: Sample, features: list[int], targets: np.ndarray, groups: np.ndarray, smoothing: float
) -> _Refits:
    states = len(targets)
    knots = int(max(3, min(_MOST_KNOTS, 0.75 * states**0.5, MOST_CELLS / max(len(features), 1))))
    blocks = [sample.curve(f, knots, smoothing * states, _SHRINKAGE * states) for f in features]
    return _Refits.of(blocks, targets, groups)


def _active(
    sample: Sample, pool: list[int], targets: np.ndarray, groups: np.ndarray, in_pairs: set[int]
) -> list[int]:
    """`pool` without the features outside pairs whose curve is negligible, or may be luck."""
    while True:
        fit = _curves(sample, pool, targets, groups, _SMOOTHINGS[1])
        sizes, chances = np.reshape([fit.test(span) for span in fit.design.spans], (-1, 2)).T
        chances = np.where(sizes <= NEGLIGIBLE, 1, chances) * [x not in in_pairs for x in pool]
        idle = np.count_nonzero(chances > _FALSE_ALARMS / max(len(sample.varying), 1))
        if not idle:
            return pool
        # Not all at once: of two tied features, each looks idle until the other has gone.
        pool = np.delete(pool, np.lexsort((sizes, -chances))[: max(1, idle // 2)]).tolist()


def _pairs(sample: Sample, pool: list[int], targets: np.ndarray, groups: np.ndarray) -> _Refits:
    """Add the most promising pair for as long as that helps on the episodes left out."""
    knots = int(np.clip(len(targets) ** 0.25, 3, 10))
    folds = np.unique(groups, return_inverse=True)[1] % _PAIR_FOLDS
    best, misses = _Refits.of([], targets, folds), 0
    tried: set[tuple[int, int]] = set()
    while len(best.design.blocks) < _MOST_PAIRS and misses < _MOST_MISSES:
        promising = sample.promising_pairs(
            pool, knots, best.residuals(targets)[:, None], every=True
        )
        pair = next((x for x in promising if x not in tried), None)
        if pair is None or best.design.size > _MOST_PAIR_CELLS:
            break
        tried.add(pair)
        block = sample.surface(pair, knots, smoothing=0.5, ridge=0.1)
        trial = _Refits.of([*best.design.blocks, block], targets, folds)
        gains = (best.errors - trial.errors) / len(targets)
        is_steady = gains.sum() > _LEAST_PAIR_GAIN and np.mean(gains > 0) > 0.7
        if is_steady or (gains.sum() > 10 * _LEAST_PAIR_GAIN and np.median(gains) > 0):
            best = trial
        else:
            misses += 1
    return best


def _tied(sample: Sample, pool: list[int]) -> list[list[int]]:
    """By the canonical correlations between the curves of one feature and those of the other.

    The first alone would be high wherever two features share one kind of state, such as a crash.
    """
    states = len(sample.values)
    design = Design([sample.curve(feature, 8, 0.0, 0.0) for feature in pool], states)
    gram = design.moments(np.zeros((states, 1)), np.ones(states))[0] / states
    covariance = gram - np.outer(gram[-1], gram[-1])
    # The added diagonal keeps a few extreme states from passing for a tie.
    whitening = [
        np.linalg.inv(np.linalg.cholesky(own + 1e-3 * np.eye(len(own))))
        for own in (covariance[span, span] for span in design.spans)
    ]
    is_tied = np.zeros((len(pool), len(pool)), bool)
    for a, b in combinations(range(len(pool)), 2):
        between = whitening[a] @ covariance[design.spans[a], design.spans[b]] @ whitening[b].T
        correlations = np.linalg.svd(between, compute_uv=False)[: min(between.shape) - 1]
        is_tied[a, b] = correlations[0] > _TIED and np.mean(correlations**2) > _TIED_THROUGHOUT
    count, labels = connected_components(is_tied, directed=False)
    groups = (np.array(pool)[labels == label].tolist() for label in range(count))
    return [group for group in groups if len(group) > 1]
