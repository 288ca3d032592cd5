import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from training import quiet_trainer

from vrail_pl import Feature, InputError, PotentialEstimator

MIXED = (Feature.categorical("colour", "rgb"), Feature(name="height"), Feature(name="speed"))


def mixed_values(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = rng.integers(0, 3, n), rng.normal(1000, 50, n), rng.normal(0, 0.01, n)
    return np.stack(columns, axis=1).astype(np.float32)


def linear_truth(values):
    colour, height, speed = values.astype(float).T
    return 7 + 3 * (colour == 1) + 0.1 * height - 200 * speed


def quadratic_truth(values):
    colour, height, speed = values.astype(float).T
    return linear_truth(values) + 400 * speed * (colour == 2) + (height - 990) * speed * 5


@pytest.mark.parametrize(
    ("form", "truth"), [("linear", linear_truth), ("quadratic", quadratic_truth)]
)
def test_ridge_recovers_a_function_of_its_form_from_unscaled_features(form, truth):
    estimator = PotentialEstimator(MIXED, form=form, ridge=1e-9)
    seen, unseen = mixed_values(5000), mixed_values(50, seed=1)
    assert estimator.fit(seen, truth(seen))["r2"] == pytest.approx(1)
    np.testing.assert_allclose(estimator(unseen).detach(), truth(unseen), atol=1e-4)
    np.testing.assert_allclose(estimator.potential().over(MIXED)(unseen), truth(unseen), atol=1e-4)


@pytest.mark.parametrize("form", ["linear", "quadratic"])
@pytest.mark.parametrize("n", [4, 12, 200])
def test_ridge_is_at_the_minimum_of_its_objective(form, n):
    """Whether there are fewer states than weights or more, which are solved in different ways."""
    estimator, values = PotentialEstimator(MIXED, form=form, ridge=0.1), mixed_values(n)
    targets = torch.tensor(np.random.default_rng(0).normal(size=n))
    estimator.fit(values, targets)
    weights = estimator.form.weights
    (nn.functional.mse_loss(estimator(values), targets) + 0.1 * weights.square().sum()).backward()
    assert weights.grad.abs().max() < 1e-9


def test_a_partial_step_moves_that_share_of_the_way():
    estimator = PotentialEstimator([Feature.categorical("side", "lr")], form="linear", ridge=1e-12)
    for expected in [3, 6], [5.1, 10.2]:
        estimator.fit([[0], [1]], [10.0, 20.0], step=0.3)
        np.testing.assert_allclose(estimator.potential().linear, expected)


def test_the_papers_fifty_steps_of_adam_move_each_weight_by_at_most_a_half():
    side = Feature.categorical("side", "lr")
    estimator = PotentialEstimator([side], form="linear", solver="gradient")
    for expected in 0.5, 1.0:
        estimator.fit([[0], [1]], [1000.0, -1000.0])
        np.testing.assert_allclose(estimator.potential().linear, [expected, -expected], atol=1e-3)


def test_scaling_is_frozen_at_the_first_fit():
    estimator = PotentialEstimator(["x"], form="linear")
    estimator.fit([[1.0], [3.0]], [0.0, 1.0])
    estimator.fit([[100.0], [300.0]], [0.0, 1.0])
    (feature,) = estimator.potential().features
    assert (feature.center, feature.scale) == (2, 1)


def test_a_custom_form_is_fitted_by_gradient_descent():
    def form(features):
        return nn.Sequential(nn.Linear(5, 1), nn.Flatten(0))

    estimator = PotentialEstimator(MIXED, form=form, epochs=1000, learning_rate=0.1)
    values = mixed_values(50)
    targets = linear_truth(values) - 100
    estimator.fit(values, targets)
    function = estimator.over(MIXED)
    np.testing.assert_allclose(function(values), targets, atol=0.01)
    assert function.at(values[3]) == pytest.approx(targets[3], abs=0.01)


def test_the_estimator_trains_alone_under_a_stock_trainer_on_small_batches(tmp_path):
    values = mixed_values(300)
    dataset = TensorDataset(torch.tensor(values), torch.tensor(quadratic_truth(values)))
    estimator, trainer = (
        PotentialEstimator(MIXED, ridge=1e-9),
        quiet_trainer(tmp_path, max_epochs=1),
    )
    trainer.fit(estimator, DataLoader(dataset, batch_size=4))
    np.testing.assert_allclose(estimator(values).detach(), quadratic_truth(values), atol=1e-4)
    assert trainer.callback_metrics["r2"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("values", "targets", "cause"),
    [
        ([[3, 0, 0]], [1], "whole numbers from 0 to 2"),
        ([[0, 0]], [1], "shape"),
        ([[0, np.nan, 0]], [1], "finite"),
        ([[0, 0, 0]], [1, 2], "2 targets for 1 states"),
    ],
)
def test_bad_data_is_refused(values, targets, cause):
    with pytest.raises(InputError, match=cause):
        PotentialEstimator(MIXED).fit(values, targets)
