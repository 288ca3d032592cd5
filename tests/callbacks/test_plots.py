import numpy as np
import pytest
import torch
from explaining import categories, taxi_run
from PIL import Image
from running import quick_fit

from vrail_pl import Feature, Potential
from vrail_pl.callbacks.effects import main_effects
from vrail_pl.explain.attribution import parts_of
from vrail_pl.report import plots


def stems(folder):
    return {path.stem for path in (folder / "plots").glob("*")}


def test_the_weights_are_drawn_four_times_and_the_rest_once():
    folder = taxi_run().folder
    assert stems(folder) == {
        *(f"weights-cycle-{cycle:04}" for cycle in (3, 6, 9)),
        *("weights", "effects", "curves", "interactions", "effects_by_cycle", "learning_curve"),
    }
    for path in (folder / "plots").iterdir():
        with Image.open(path) as image:
            # Axes and text are grey, so colour is data. The middle leaves out a legend or scale.
            pixels = np.array(image.convert("RGB"), int)[:, : image.width * 2 // 3]
        assert (np.ptp(pixels, axis=2) > 40).sum() > 200, path.name


@pytest.mark.parametrize(
    ("form", "times", "expected"),
    [
        ("linear", 1, {"weights", "effects", "curves", "effects_by_cycle", "learning_curve"}),
        ("additive", 4, {"effects", "curves", "effects_by_cycle", "learning_curve"}),
        ("none", 4, {"effects", "curves", "learning_curve"}),
        ("quadratic", 0, set()),
    ],
)
def test_only_what_the_run_has_is_drawn(form, times, expected, tmp_path, capsys):
    quick_fit(tmp_path, potential={"form": form}, plots=times)
    assert stems(tmp_path) - {"interactions"} == expected
    assert capsys.readouterr().err == ""


def test_a_fault_in_plotting_costs_one_line_and_not_the_run(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(plots, "weights_plot", lambda *_: 1 / 0)
    assert quick_fit(tmp_path, cycles=4, plots=4).summary["cycles"] == 4
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("warning: Plotting stopped")
    assert "ZeroDivisionError" in line


def test_the_history_of_effects_survives_a_resume(tmp_path):
    quick_fit(tmp_path / "parts", cycles=2)
    parts, whole = (
        quick_fit(tmp_path / name, cycles=4, resume=True).callback_state("EffectHistory")
        for name in ("parts", "whole")
    )
    assert parts["cycles"] == [1, 2, 3, 4]
    assert torch.equal(parts["effects"], whole["effects"])


@pytest.mark.parametrize("weights", [[0, 0, 0, 2, 0, -1, 3], [1, 0, 0, 0, 0, 0, 0], [0] * 7])
def test_leaving_out_features_without_weights_changes_no_effect(weights):
    features = (*categories(a=2), Feature(name="x"), Feature(name="y"), *categories(b=3))
    values = np.random.default_rng(0).integers([2, 9, 9, 3], size=(50, 4)).astype(np.float32)
    potential = Potential(features, 1.0, np.array(weights, float))
    found = main_effects(potential, values[:, ::-1], features[::-1])
    np.testing.assert_allclose(found, parts_of(potential, values).main_effects(), atol=1e-12)
