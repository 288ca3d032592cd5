"""The agent's preference for each action as a sum of terms, which is itself a policy."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from vrail_pl.estimators.design import Block, Design, Sample
from vrail_pl.explain.evidence import Visits
from vrail_pl.explain.fitting import candidates
from vrail_pl.features.feature import Features, category_counts
from vrail_pl.shaping.potential import Potential
from vrail_pl.shaping.terms import Term

_MOST_ACTIONS, _MOST_FEATURES, _MOST_PAIRS, _MOST_PAIR_CELLS = 24, 24, 10, 512
_MOST_SCORES = 32_000  # states times actions, in one fit
KNOTS, _PAIR_KNOTS = 10, 5
_SHARPNESS, _HIGHEST_STAKE = 3.0, 50.0
_ITERATIONS = 60
# Penalties. A table's cells stand alone, so it must be free to tell neighbouring states apart.
_SMOOTHING, _SHRINKAGE, _SURFACE_RIDGE, _TABLE_RIDGE = 0.1, 0.01, 1.0, 0.003


class Preferences:
    """For each action, a constant plus terms. Differences between actions are log odds.

    Attributes:
        actions: The numbers of the actions that it has terms for. It prefers any to the others.
        constants: [actions].
        terms: For each of `actions`, its terms, which have mean zero over the fitted states.
    """

    def __init__(
        self,
        features: Features,
        actions: np.ndarray,
        constants: np.ndarray,
        terms: list[list[Term]],
        fitted_values: np.ndarray,
    ) -> None:
        self.features, self.actions = features, actions
        self.constants, self.terms = constants, terms
        self._fitted_values = fitted_values
        self._functions = [
            Potential(features, float(constant), terms=tuple(own)).over(features)
            for constant, own in zip(constants, terms, strict=True)
        ]
        self._each = list(zip(actions.tolist(), (x.at for x in self._functions), strict=True))

    @classmethod
    def fitted(cls, features: Features, visits: Visits, *, pairs: bool, knots: int = KNOTS) -> Self:
        """Maximise the chance of an action that the agent rates near its best.

        Least squares on the action values would spend its terms on how bad the bad actions are.
        """
        counts = np.bincount(visits.scores.argmax(axis=1))
        actions = np.sort(
            np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)][:_MOST_ACTIONS]
        )
        gaps = visits.scores.max(axis=1, keepdims=True) - visits.scores[:, actions]
        visits = visits._replace(scores=gaps).rows(np.isfinite(gaps).any(axis=1))
        # Each distinct state counts once, so a state that play got stuck in does not take over.
        rows = np.column_stack([visits.values, np.isfinite(visits.scores)]).astype(np.float32)
        distinct = np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True)[1]
        visits = visits.rows(np.sort(distinct)).sample(max(2000, _MOST_SCORES // len(actions)))
        problem = _Choices(visits.scores)
        sample = Sample(visits.values, category_counts(features))
        pool = candidates(sample, problem.wanted, _MOST_FEATURES)
        blocks = [sample.curve(feature, knots, _SMOOTHING, _SHRINKAGE) for feature in pool]
        if pairs:
            curves = Design(blocks, len(sample.values))
            left = problem.wanted - curves.predict(curves.fit(problem.wanted))
            blocks += _surfaces(sample, sample.promising_pairs(pool, _PAIR_KNOTS, left, every=True))
        design = Design(blocks, len(sample.values))
        solution = problem.solve(design)
        return cls(
            features, actions, solution[-1], [design.terms(x) for x in solution.T], sample.values
        )

    @property
    def importances(self) -> np.ndarray:
        """[terms]: how far each sets the actions apart, over the fitted states."""
        parts = self.parts(self._fitted_values[:: len(self._fitted_values) // 1000 + 1])
        return np.sqrt(parts.var(axis=1).mean(axis=0))[:-1]

    def choose(self, values: np.ndarray, mask: np.ndarray) -> int:
        """The best allowed action for float32 `values` [features] and flags `mask` [actions]."""
        best, choice = -np.inf, -1
        for action, at in self._each:
            if mask[action] and (preference := at(values)) > best:
                best, choice = preference, action
        return choice if choice >= 0 else int(mask.argmax())

    def table(self, values: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """[n, all actions], with minus infinity where one is not `allowed` or has no terms."""
        table = np.full(allowed.shape, -np.inf)
        table[:, self.actions] = np.column_stack([function(values) for function in self._functions])
        return np.where(allowed, table, -np.inf)

    def parts(self, values: np.ndarray) -> np.ndarray:
        """[n, actions, terms + 1]: each term's share of a preference, and last the constant."""
        return np.array(
            [
                [*(term(values) for term in own), np.full(len(values), constant)]
                for constant, own in zip(self.constants, self.terms, strict=True)
            ]
        ).transpose(2, 0, 1)


class _Choices:
    """The loss −log Σ p(a) · acceptance(a), where acceptance falls with the gap to the best action.

    A state counts for more where the next best action is much worse.
    """

    def __init__(self, gaps: np.ndarray) -> None:
        self.allowed = np.isfinite(gaps)
        gaps = gaps - gaps.min(axis=1, keepdims=True)
        next_best = np.where(gaps > 0, gaps, np.inf).min(axis=1)
        usual = np.median(next_best[np.isfinite(next_best)]) if np.isfinite(next_best).any() else 1
        self.log_acceptance = -_SHARPNESS * gaps / usual
        self.stakes = (np.where(np.isfinite(next_best), next_best, 0) / usual).clip(
            1, _HIGHEST_STAKE
        )
        self.wanted = _softmax(self.log_acceptance.T)[0].T

    def solve(self, design: Design) -> np.ndarray:
        """The solution [unknowns, actions], with each term centred."""
        from scipy.optimize import minimize  # It is slow to import, and `fit` never needs it.

        states, actions = self.allowed.shape
        x, penalty = design.matrix(), design.penalty()
        gram = design.moments(np.zeros((states, 1)), np.ones(states))[0]
        # In these coordinates the loss curves about equally in all directions.
        factor = cholesky(0.05 * gram + penalty + 1e-6 * np.eye(design.size), check_finite=False)
        barred = np.where(self.allowed, 0, -np.inf).T.copy()
        acceptance = self.log_acceptance.T.copy()

        def weights_of(point: np.ndarray) -> np.ndarray:
            return solve_triangular(factor, point.reshape(-1, actions), check_finite=False)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = weights_of(point)
            logits, pull = (x @ weights).T + barred, penalty @ weights
            (chances, every), (accepted, good) = _softmax(logits), _softmax(logits + acceptance)
            slope = x.T @ ((chances - accepted) * self.stakes).T + pull
            slope = solve_triangular(factor, slope, trans="T", check_finite=False)
            return ((every - good) * self.stakes).sum() + (weights * pull).sum() / 2, slope.ravel()

        start, options = np.zeros(design.size * actions), {"maxiter": _ITERATIONS}
        solution = weights_of(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)
        for span in design.spans:
            means = gram[-1, span] @ solution[span] / states
            solution[span] -= means
            solution[-1] += means
        return solution


def _softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the first axis, with the log of the normaliser."""
    logits = np.ascontiguousarray(logits)
    top = logits.max(axis=0)
    powers = np.exp(logits - top)
    total = powers.sum(axis=0)
    return powers / total, top + np.log(total)


def _surfaces(sample: Sample, pairs: Sequence[tuple[int, int]]) -> list[Block]:
    blocks = []
    for pair in pairs[:_MOST_PAIRS]:
        ridge = _TABLE_RIDGE if sample.counts[list(pair)].all() else _SURFACE_RIDGE
        blocks.append(sample.surface(pair, _PAIR_KNOTS, ridge, ridge))
    sizes = np.cumsum([len(block.cells) for block in blocks])
    return blocks[: np.count_nonzero(sizes <= _MOST_PAIR_CELLS)]
