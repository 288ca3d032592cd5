"""Fitting a polynomial after training: to test a form on held-out states, or to mimic another."""

from typing import NamedTuple

import numpy as np

from vrail_pl._utils.averages import margin_of, r_squared
from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.explain.anova import Decomposition
from vrail_pl.features.feature import Features
from vrail_pl.shaping.potential import Potential

FOLDS = 10
MOST_STATES = 3000
_FEWEST_STATES = 2 * FOLDS


class HeldOut(NamedTuple):
    r2: float
    margins: np.ndarray  # [effects]: half the width of a 95% interval


def fit_polynomial(
    features: Features, form: str, values: np.ndarray, targets: np.ndarray, ridge: float
) -> Potential:
    estimator = PotentialEstimator(features, form=form, ridge=ridge)
    estimator.fit(values, targets)
    potential = estimator.potential()
    assert potential is not None
    return potential


def cross_validate(
    decomposition: Decomposition, targets: np.ndarray, episodes: np.ndarray, ridge: float
) -> HeldOut | None:
    """Refit the form to `targets` [states] of the reference, leaving out each tenth in turn.

    States of one episode resemble each other, so they are left out together. The spread of the
    refits' effects gives a delete-a-group jackknife interval.
    """
    potential, reference = decomposition.potential, decomposition.reference
    if len(targets) < _FEWEST_STATES:
        return None
    kept = np.random.default_rng(0).permutation(len(targets))[:MOST_STATES]
    values, targets = reference.values[kept], targets[kept]
    groups = np.unique(episodes[kept], return_inverse=True)[1]
    folds = (groups if groups.max() + 1 >= FOLDS else np.arange(len(kept))) % FOLDS
    predicted, effects = np.empty(len(kept)), []
    for fold in range(FOLDS):
        out = folds == fold
        refit = fit_polynomial(
            potential.features, potential.form, values[~out], targets[~out], ridge
        )
        predicted[out] = refit.over(refit.features)(values[out])
        effects.append(Decomposition(refit, reference).effect_values())
    error = np.sqrt((FOLDS - 1) * np.var(effects, axis=0))
    return HeldOut(r_squared(predicted, targets), margin_of(error, FOLDS))
