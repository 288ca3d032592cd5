"""Real offline runs, read back."""

import csv
import json
import os
import re
from unittest.mock import MagicMock

import pytest
import wandb
from explaining import taxi_run
from running import TESTS, TOYS, outcome, quick_fit
from wandb_files import read_back

from vrail_pl.report.dashboard import build_dashboard

AUTO, OFFLINE = {"mode": "auto"}, {"mode": "offline"}


@pytest.fixture(scope="module")
def taxi():
    return read_back(taxi_run().folder)


def test_every_taxi_episode_is_logged_against_each_axis(taxi):
    with (taxi_run().folder / "episodes.csv").open() as file:
        episodes = list(csv.DictReader(file))
    rows = [row for row in taxi.rows if "train/return" in row]
    for column in episodes[0]:
        name = column if column in ("episode", "env_steps") else f"train/{column}"
        assert [row[name] for row in rows] == [float(episode[column]) for episode in episodes]
    assert rows[-1]["cycle"] == 12
    assert rows[-1]["train/moving_average"] == pytest.approx(
        sum(taxi.series("train/return")[-50:]) / 50
    )
    assert (taxi.axes["train/*"], taxi.axes["fit/*"]) == ("episode", "cycle")
    assert taxi.exit.exit_code == 0


def test_crossings_fits_and_weights_are_logged(taxi):
    run = taxi_run()
    for level, episode in run.summary["crossings"].items():
        assert taxi.series(f"crossing/{level}") == [episode]
    assert taxi.series("eval/greedy_return") == [x["mean"] for x in run.summary["evaluations"]]
    weights = taxi.series("weights/row=1 & passenger=in_taxi")
    assert len(weights) == len(taxi.series("fit/r2")) == 12
    exported = run.exported_potential
    assert weights[exported.source["cycle"] - 1] == pytest.approx(exported.quadratic[1, 14], 0.1)


def test_the_pictures_are_those_of_the_run_folder_and_the_table_holds_the_effects(taxi):
    assert len(taxi.series("plots/weights")) == 4
    for name in (
        "weights",
        "curves",
        "effects",
        "interactions",
        "effects_by_cycle",
        "learning_curve",
    ):
        logged = taxi.files / taxi.series(f"plots/{name}")[-1]["path"]
        assert logged.read_bytes() == (taxi_run().folder / f"plots/{name}.png").read_bytes()
    assert any((taxi.files.parent / "artifacts" / "staging").iterdir())  # Not in the user's home.
    table = json.loads((taxi.files / taxi.series("effects_table")[0]["path"]).read_text())
    values = {name: value for name, _, value, *_ in table["data"]}
    assert next(iter(values)) == "passenger"
    expected = taxi_run().effects()["passenger=in_taxi"]
    assert values["passenger=in_taxi"] == pytest.approx(expected, rel=0.1)


def test_every_metric_is_documented(taxi):
    page = (TESTS.parent / "docs" / "wandb.md").read_text(encoding="utf-8")
    patterns = [re.sub("<.*>", ".+", name) for name in re.findall(r"`([\w/<>]+)`", page)]
    assert {x for x in taxi.names if not any(re.fullmatch(p, x) for p in patterns)} == set()


def test_the_dashboard_names_only_what_is_logged(taxi):
    dashboard = build_dashboard("someone", "project", taxi_run().config.loop.thresholds)
    assert [x.name for x in dashboard.sections] == [
        "Learning",
        "Results",
        "Crossings",
        "Attribution",
    ]
    for panel in (panel for section in dashboard.sections for panel in section.panels):
        fields = vars(panel)
        named = {x for key in ("y", "metrics", "media_keys") for x in fields.get(key, [])}
        named |= {fields[key] for key in ("x", "table_name") if key in fields}
        assert named and named <= taxi.names
        assert any(re.match(fields.get("metric_regex") or "", name) for name in taxi.names)


def test_logging_changes_neither_the_run_nor_the_environment(tmp_path, capsys):
    env, before = f"{TOYS}:GloballyRandom", dict(os.environ)
    quick_fit(tmp_path / "bare", env)
    quick_fit(tmp_path / "logged", env, wandb=AUTO, plots=2)
    assert outcome(tmp_path / "bare") == outcome(tmp_path / "logged")
    assert dict(os.environ) == before
    assert not (tmp_path / "bare" / "wandb").exists()
    [line] = capsys.readouterr().err.splitlines()
    assert line.endswith(f"wandb sync {read_back(tmp_path / 'logged').files.parent}")


def test_wandb_settings_make_a_run_of_its_own_beside_the_users(tmp_path):
    quiet = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}
    with wandb.init(dir=tmp_path, mode="offline", settings={**quiet, "console": "off"}) as own:
        quick_fit(tmp_path / "run", wandb={**OFFLINE, "group": "study", "project": "ours"})
        assert wandb.run is own
        own.log({"mine": 1})
    assert read_back(tmp_path).names > {"mine", "train/return"}
    ours = read_back(tmp_path / "run").run
    assert (ours.project, ours.run_group, ours.display_name) == ("ours", "study", "run")


def test_short_episodes_are_thinned_to_ten_a_rollout(tmp_path):
    quick_fit(tmp_path, f"{TOYS}:Matching", cycles=1, wandb=OFFLINE)
    rows = [row for row in read_back(tmp_path).rows if "train/return" in row]
    assert [row["episode"] for row in rows] == list(range(5, 101, 5))


def test_a_failed_run_is_closed_as_failed(tmp_path):
    env = {"id": f"{TOYS}:Spoiled", "kwargs": {"after": 120}}
    with pytest.raises(Exception, match="fell over"):
        quick_fit(tmp_path, env, wandb=OFFLINE)
    assert read_back(tmp_path).exit.exit_code == 1


def test_a_fault_in_logging_costs_one_warning_and_not_the_run(tmp_path, capsys, monkeypatch):
    broken = MagicMock(offline=True, dir="x/files", **{"log.side_effect": OSError("disk full")})
    monkeypatch.setattr(wandb, "init", lambda **_: broken)
    assert quick_fit(tmp_path / "run", wandb=AUTO).summary["cycles"] == 2
    syncing, fault = capsys.readouterr().err.splitlines()
    assert "wandb sync" in syncing
    assert "disk full" in fault
    broken.finish.assert_called_once()
