import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from training import quiet_trainer

from vrail_pl import Feature, InputError, PotentialEstimator
from vrail_pl.config.potential import EstimatorSettings
from vrail_pl.estimators.forms import Linear, Quadratic

MIXED = (Feature.categorical("colour", "rgb"), Feature(name="height"), Feature(name="speed"))


each_form = pytest.mark.parametrize("form", ["auto", "linear", "quadratic", "additive"])


def fitted(features, values, targets, **settings):
    estimator = PotentialEstimator(features, **settings)
    estimator.fit(values, targets)
    return estimator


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
    ("form", "truth"),
    [("auto", linear_truth), ("linear", linear_truth), ("quadratic", quadratic_truth)],
)
def test_ridge_recovers_a_function_of_its_form_from_unscaled_features(form, truth):
    estimator = PotentialEstimator(MIXED, form=form, ridge=1e-12)
    seen, unseen = mixed_values(5000), mixed_values(50, seed=1)
    assert estimator.fit(seen, truth(seen))["r2"] == pytest.approx(1)
    np.testing.assert_allclose(estimator(unseen).detach(), truth(unseen), atol=1e-4)
    np.testing.assert_allclose(estimator.potential().over(MIXED)(unseen), truth(unseen), atol=1e-4)


@pytest.mark.parametrize("form", ["linear", "quadratic"])
@pytest.mark.parametrize("n", [4, 12, 200])
def test_ridge_is_at_the_minimum_of_its_objective(form, n):
    """Whether there are fewer states than weights or more, which are solved in different ways."""
    features = [Feature(name=name) for name in "abcde"]
    values, targets = np.split(np.random.default_rng(0).uniform(size=(n, 6)), [5], axis=1)
    estimator = PotentialEstimator(features, form=form, ridge=0.002)
    estimator.fit(values, targets)
    potential = estimator.potential()
    x = (values - values.mean(axis=0)) / [f.scale for f in potential.features]
    errors = targets[:, 0] - estimator(values).detach().numpy()
    assert errors.sum() == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(errors @ x, 0.02 * potential.linear * x.var(axis=0), atol=1e-9)
    if form == "quadratic":
        np.testing.assert_allclose((x.T * errors) @ x, 2 * potential.quadratic, atol=1e-9)


@each_form
@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    level=st.floats(-1e6, 1e6),
    unit=st.sampled_from([1e-3, -2.0, 1e5]),
    n=st.sampled_from([5, 300]),
    categories_only=st.booleans(),
)
def test_a_fit_does_not_depend_on_the_level_or_unit_of_the_values(
    form, level, unit, n, categories_only
):
    values, unseen, features = mixed_values(n), mixed_values(20, seed=1), MIXED
    targets = quadratic_truth(values) + np.random.default_rng(0).normal(size=n)
    if categories_only:
        values, unseen, features = values[:, :1], unseen[:, :1], MIXED[:1]
    plain = fitted(features, values, targets, form=form)(unseen).detach()
    moved = fitted(features, values, unit * targets + level, form=form)(unseen).detach()
    np.testing.assert_allclose((moved - level) / unit, plain, atol=1e-4)


@each_form
def test_a_fit_does_not_depend_on_the_level_or_unit_of_a_feature(form):
    values = mixed_values(300).astype(float)
    moved, targets = values * [1, 1e-4, 1e6] + [0, 50, -1e7], quadratic_truth(values)
    first, second = (fitted(MIXED, x, targets, form=form)(x).detach() for x in (values, moved))
    np.testing.assert_allclose(first, second, atol=1e-5)


@each_form
def test_more_data_weakens_the_penalty_but_not_in_runs_stored_before_it_did(form):
    def error(copies, **stored):
        values = np.tile(mixed_values(100), (copies, 1))
        estimator = PotentialEstimator(MIXED, **{"form": form, "ridge": 0.1} | stored)
        return estimator.fit(values, linear_truth(values))["rmse"]

    assert error(100) < error(10) / 3 < error(1) / 9
    stored = EstimatorSettings.migrated({"form": form})
    assert error(100, **stored) == pytest.approx(error(1, **stored), rel=0.05)


@each_form
def test_a_rare_category_is_not_shrunk(form):
    labels = np.random.default_rng(0).integers(1, 400, (2000, 1))
    labels[0] = 0
    feature = Feature.categorical("item", range(400))
    estimator = fitted([feature], labels, 10.0 * (labels == 0) - 50, form=form)
    np.testing.assert_allclose(estimator([[0], [7]]).detach(), [-40, -50], atol=0.02)


@each_form
def test_a_partial_step_moves_that_share_of_the_way_while_the_scaling_follows_the_data(form):
    estimator, x = PotentialEstimator(["x"], form=form, ridge=1e-12), np.arange(5.0)[:, None]
    estimator.fit(1000 * x - 500, 2000 * x - 1000, step=0.3)
    estimator.fit(x, 10 * x + 1, step=0.5)
    np.testing.assert_allclose(estimator(x).detach(), (0.6 * x + 10 * x + 1)[:, 0] / 2, atol=1e-4)
    np.testing.assert_allclose(estimator.last_fit.over(estimator.features)(x), 10 * x[:, 0] + 1)


def test_a_feature_that_hardly_moved_in_the_first_fit_is_fitted_as_well_later():
    estimator, x = PotentialEstimator(["x"], form="quadratic"), np.linspace(-1, 1, 500)[:, None]
    estimator.fit(1e6 * x, x)
    assert estimator.fit(x, x**2)["r2"] > 0.999


def test_kept_states_stay_in_with_the_targets_that_they_had():
    side = Feature.categorical("side", "lr")
    estimator = PotentialEstimator([side], form="linear", ridge=1e-12, kept_states=3)
    estimator.fit([[0], [0], [1]], [100.0, 2.0, 10.0])
    estimator.fit([[1]], [20.0])
    assert estimator([[0], [1]]).tolist() == pytest.approx([2, 15])


def test_the_papers_fifty_steps_of_adam_move_each_weight_by_at_most_a_half():
    side = Feature.categorical("side", "lr")
    estimator = PotentialEstimator([side], form="linear", solver="gradient")
    for expected in 0.5, 1.0:
        estimator.fit([[0], [1]], [1000.0, -1000.0])
        np.testing.assert_allclose(estimator.potential().linear, [expected, -expected], atol=1e-3)


@pytest.mark.parametrize(("name", "form"), [("linear", Linear), ("quadratic", Quadratic)])
def test_merging_repeated_states_leaves_the_gradient_steps_as_they_were(name, form):
    rng = np.random.default_rng(0)
    values = mixed_values(40)[rng.integers(40, size=500)]
    targets = linear_truth(values) - 100 + rng.normal(size=500)
    # Inside another module it is a custom form, which autograd fits to every row.
    forms = name, lambda features: nn.Sequential(form(features))
    merged, plain = (fitted(MIXED, values, targets, form=x, solver="gradient") for x in forms)
    assert merged.form.weights.abs().max() > 0.1
    torch.testing.assert_close(merged.form.weights, plain.form[0].weights, atol=1e-9, rtol=0)


def test_the_gradient_solver_keeps_the_scaling_of_its_first_fit():
    estimator = PotentialEstimator(["x"], form="linear", solver="gradient")
    estimator.fit([[1.0], [3.0]], [0.0, 1.0])
    estimator.fit([[100.0], [300.0]], [0.0, 1.0])
    (feature,) = estimator.potential().features
    assert (feature.center, feature.scale) == (2, 1)


def test_the_gradient_solver_alone_still_means_the_papers_quadratic():
    assert PotentialEstimator(MIXED, solver="gradient").potential().form == "quadratic"
    with pytest.raises(InputError, match="gradient solver needs"):
        PotentialEstimator(MIXED, form="additive", solver="gradient")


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


@each_form
def test_it_fits_validates_tests_predicts_and_reloads_under_a_stock_trainer(form, tmp_path):
    def loader(seed, level=0):
        values = mixed_values(300, seed) * [1, 1 - seed / 2, 1 - seed / 2] + [0, 500 * seed, 0]
        tensors = torch.tensor(values), torch.tensor(linear_truth(values) + level)
        return DataLoader(TensorDataset(*tensors), batch_size=64)

    estimator = PotentialEstimator(MIXED, form=form, ridge=1e-9)
    trainer, held_out = quiet_trainer(tmp_path, max_epochs=1), loader(1)
    trainer.fit(estimator, loader(0), held_out)
    assert trainer.callback_metrics["r2"] == pytest.approx(1)
    assert trainer.callback_metrics["val_r2"] == pytest.approx(1)
    trainer.save_checkpoint(tmp_path / "e.ckpt")
    loaded = PotentialEstimator.load_from_checkpoint(tmp_path / "e.ckpt", weights_only=True)
    assert loaded.features == MIXED and loaded.settings == estimator.settings
    for stage, run in ("val", trainer.validate), ("test", trainer.test):
        [scores] = run(loaded, loader(1, level=3), verbose=False)
        assert scores[f"{stage}_rmse"] == pytest.approx(3, abs=1e-3)
    predicted = torch.cat(trainer.predict(loaded, held_out))
    np.testing.assert_allclose(predicted, held_out.dataset.tensors[1], atol=1e-3)


@each_form
def test_gradients_reach_the_input(form):
    values = mixed_values(300)
    estimator = fitted(MIXED, values, linear_truth(values), form=form, ridge=1e-9)
    inputs = torch.tensor([[1, 1003.0, 0.001]], requires_grad=True)
    output = estimator(inputs)
    output.backward()
    assert output.dtype == torch.float32
    np.testing.assert_allclose(inputs.grad[0, 1:], [0.1, -200], rtol=1e-3)


@each_form
def test_a_parents_optimiser_can_train_it(form):
    estimator, x = PotentialEstimator(["x"], form=form), torch.linspace(-2, 2, 50)[:, None]
    optimizer = torch.optim.Adam(estimator.parameters(), lr=0.1)
    for _ in range(150):
        optimizer.zero_grad()
        nn.functional.mse_loss(estimator(x), x[:, 0]).backward()
        optimizer.step()
    np.testing.assert_allclose(estimator.over(estimator.features)(x.numpy()), x[:, 0], atol=0.02)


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
