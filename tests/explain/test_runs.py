"""Explaining real runs, from Python and with the command."""

import csv
import shutil

import numpy as np
import pytest
import torch
from explaining import AWKWARD_NAMES, taxi_run
from gymnasium import spaces
from running import QUICK_FLAGS, TESTS, TOYS, files_in, quick_fit
from toy_envs import Sampled

from vrail_pl import InputError, Potential, TabularAgent, fit, load_run

BRIEF = "--steps=2000"


def rows_of(folder):
    with (folder / "effects.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_sums_to_potential(run, observation):
    account = run.explain(observation)
    total = account.baseline + sum(account.contributions.values())
    assert total == pytest.approx(run.potential(observation), abs=1e-9)
    return account


def test_taxi_values_the_passenger():
    found = taxi_run().explanation(steps=30_000)
    assert found.learning.has_learned
    assert next(iter(taxi_run().effects())) == "passenger=in_taxi"
    assert next(iter(found.importances())) == "passenger"
    assert [subgoal.name for subgoal in found.subgoals] == ["passenger → in_taxi"]
    assert found.history[1].cycles == list(range(1, 13))
    assert len(found.story.frames) == len(found.story.episode.values)


def test_a_batch_equals_its_states_one_by_one():
    run = taxi_run()
    batch = run.explain_batch(np.arange(500)).contributions
    for state in 1, 77, 498:
        single = assert_sums_to_potential(run, state).contributions
        assert single == pytest.approx({name: shares[state] for name, shares in batch.items()})
    assert run.explain_batch([]).contributions["row"].shape == (0,)
    with pytest.raises(InputError, match="from 0 to 499"):
        run.explain_batch([3, 500])


def test_the_command_writes_the_page_and_the_table_and_leaves_the_run_alone(command, home):
    folder = shutil.copytree(
        taxi_run().folder, home / "run", ignore=shutil.ignore_patterns("plots", "wandb")
    )
    before = files_in(folder)
    status, printed = command("explain", folder, "--steps=10000")
    assert status == 0
    assert "passenger (best when in_taxi)" in printed
    found = load_run(folder).explanation(steps=10_000)
    rows = {row["effect"]: float(row["value"]) for row in rows_of(folder)}
    assert rows["passenger"] == found.importances()["passenger"]
    assert rows["passenger=in_taxi"] == found.curve("passenger")[1][4]
    found.save(folder)
    assert files_in(folder).items() > before.items()
    assert Potential.load(found.save(home / "other")[2]).form == "additive"


def test_an_agent_that_has_not_learned_is_said_first_and_names_stay_text(command, home):
    quick_fit(home / "run", "MountainCar-v0", features={"names": AWKWARD_NAMES[1::2]})
    status, printed = command("explain", "run", BRIEF)
    assert status == 0
    assert printed.splitlines()[1].startswith("Did the agent learn? Not learned")
    assert "[/red]\\x1b[2J" in printed
    assert "\x1b" not in printed
    assert "'=SUM(A1)" in {row["effect"] for row in rows_of(home / "run")}


def test_a_study_is_explained_config_by_config(command, home):
    (home / "shaped.yaml").write_text("{env: MountainCar-v0}")
    (home / "plain.yaml").write_text("{env: MountainCar-v0, potential: {form: none}}")
    study = "study", "shaped.yaml", "plain.yaml", "--seeds=0-1", "--out=study", "--jobs=1"
    assert command(*study, "--steps=600", *QUICK_FLAGS)[0] == 0
    status, printed = command("explain", "study", BRIEF)
    assert status == 0
    assert printed.count("means over 2 of the 2 runs") == 2
    mains = [row for row in rows_of(home / "study") if row["kind"] == "main"]
    assert {row["config"] for row in mains} == {"shaped", "plain"}
    assert all(float(row["low"]) < float(row["value"]) < float(row["high"]) for row in mains)


@pytest.mark.parametrize("potential", [{"form": "none"}, {"form": "constant", "value": 3.0}])
def test_a_flat_potential_has_no_parts_but_its_agent_is_explained(potential, tmp_path):
    run = quick_fit(tmp_path, potential=potential)
    assert assert_sums_to_potential(run, np.zeros(4)).contributions == run.effects() == {}
    assert run.explanation(steps=2000).curves


@pytest.mark.parametrize("folder", sorted(TESTS.glob("fixtures/version_1/*/last.ckpt")))
def test_stored_runs_are_explained(folder):
    found = load_run(folder.parent).explanation(steps=1000)
    assert "Did the agent learn?" in found.html()


@pytest.mark.parametrize(("folder", "cause"), [("missing", "no folder"), (".", "neither a run")])
def test_a_wrong_folder_is_refused(folder, cause, command):
    status, printed = command("explain", folder)
    assert status == 2
    assert cause in printed


def test_an_untrusted_environment_is_explained_without_being_imported(command, home):
    (home / "own.py").write_text(TOYS.read_text())
    quick_fit(home / "run", "own.py:Drifting")
    (home / "own.py").write_text("raise SystemExit('imported')")
    status, printed = command("explain", "run")
    assert status == 0
    assert "nothing was played" in printed and "--trust-code" in printed


class Cubic(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.ones(4))

    def forward(self, x):
        return x @ self.weights + x[:, 0] * x[:, 1] * x[:, 2]


def images():
    return Sampled(spaces.Box(0, 255, (32, 32, 1), np.uint8))


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"features": {"potential": ["pole_angle"]}}, ["pole_angle"]),
        ({"potential": {"form": Cubic}}, ["pole_angular_velocity", "(remainder)"]),
        ({"potential": {"form": "additive"}}, ["pole_angular_velocity"]),
        ({"env": images}, ["obs[24:32,24:32,0]"]),
        ({"env": f"{TOYS}:Gates"}, ["obs"]),
        ({"env": f"{TOYS}:Matching", "potential": {"form": "linear"}}, ["obs"]),
    ],
)
def test_every_kind_of_run_is_explained(settings, names, tmp_path):
    run = quick_fit(tmp_path, **settings)
    with run.evaluator() as evaluator:
        observation, _ = evaluator.env.reset(seed=0)
    assert list(assert_sums_to_potential(run, observation).contributions)[-len(names) :] == names
    assert run.effects()
    found = run.explanation(steps=1000)
    assert found.act(observation, np.ones(run.task.n_actions)) in evaluator.env.action_space
    assert "One episode" in found.html()


def test_nameless_features_come_with_the_way_to_name_them(tmp_path):
    for names in None, ["near", "far"]:
        env, out = lambda: Sampled(spaces.Box(0, 1, (2,))), tmp_path / str(names)
        notes = quick_fit(out, env, features={"names": names}).explanation(steps=1000).notes
        assert ("features.names" in str(notes)) == (names is None)


def test_a_tabular_agent_under_a_frozen_potential(tmp_path):
    potential = taxi_run().folder / "potential.json"
    settings = {"cycles": 1, "plots": 0, "wandb": {"mode": "disabled"}, "potential": potential}
    run = fit(env="Taxi-v4", out=tmp_path, agent={"class_path": TabularAgent}, **settings)
    assert next(iter(run.effects())) == "passenger=in_taxi"
    assert run.explanation(steps=1000).act(328, mask=np.eye(6)[4]) == 4


def test_an_explanation_keeps_to_the_masks_that_training_saw(tmp_path):
    run = quick_fit(tmp_path, f"{TOYS}:Gates")
    found = run.explanation(steps=1000)
    with run.evaluator() as evaluator:
        observation, info = evaluator.env.reset(seed=0)
    assert info["action_mask"][found.act(observation)]


def test_replayed_episodes_are_whole_after_the_replay_wraps(tmp_path):
    run = quick_fit(tmp_path, f"{TOYS}:Drifting", steps=333, data={"capacity": 150})
    with (tmp_path / "episodes.csv").open() as file:
        lengths = [int(row["length"]) for row in csv.DictReader(file)]
    found = [len(episode.rewards) for episode in run.replay.trajectories(1000)]
    assert len(found) > 1
    assert found == lengths[-len(found) :]
