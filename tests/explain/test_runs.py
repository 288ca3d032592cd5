"""Explaining real runs, from Python and with the command."""

import csv
import shutil

import numpy as np
import pytest
import torch
from explaining import AWKWARD_NAMES, taxi_run
from gymnasium import spaces
from running import QUICK_FLAGS, TESTS, TOYS, quick_fit
from toy_envs import Sampled

from vrail_pl import InputError, TabularAgent, load_run
from vrail_pl.config import references
from vrail_pl.runs.explaining import explain_run

benchmark = references.import_module(str(TESTS.parent / "benchmarks" / "explain.py"))


def rows_of(folder):
    with (folder / "effects.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_sums_to_potential(run, observation):
    account = run.explain(observation)
    total = account.baseline + sum(account.contributions.values())
    assert total == pytest.approx(run.potential(observation), abs=1e-9)
    return account


def test_taxi_values_the_passenger():
    explanation = explain_run(taxi_run())
    assert explanation.doubts == []
    assert next(iter(taxi_run().effects())) == "passenger=in_taxi"
    assert explanation.subgoals[0].name == "passenger → in_taxi"
    assert explanation.states == 400
    assert not explanation.effects.is_extrapolated.any()
    assert min(explanation.quality) > 0.7
    assert explanation.history.cycles == list(range(1, 13))
    assert len(explanation.story.frames) == len(explanation.story.contributions)


def test_a_batch_equals_its_states_one_by_one():
    run = taxi_run()
    batch = run.explain_batch(np.arange(500)).contributions
    for state in 1, 77, 498:
        single = assert_sums_to_potential(run, state).contributions
        assert single == pytest.approx({name: shares[state] for name, shares in batch.items()})
    assert run.explain_batch([]).contributions["row"].shape == (0,)
    with pytest.raises(InputError, match="inside their space"):
        run.explain_batch([3, 500])


def test_planted_effects_are_recovered(tmp_path):
    run = benchmark.fit_planted(tmp_path, 0, cycles=20, data={"rollouts_per_cycle": 1})
    planted, irrelevant = benchmark.planted_errors(run.effects())
    assert planted < 0.1
    assert irrelevant < 0.05


def test_the_command_writes_the_page_and_every_effect(command, home):
    folder = shutil.copytree(taxi_run().folder, home / "run")
    status, printed = command("explain", folder)
    assert status == 0
    assert "passenger → in_taxi" in printed
    assert {row["effect"]: float(row["value"]) for row in rows_of(folder)} == taxi_run().effects()
    unvisited = {row["effect"] for row in rows_of(folder) if row["states"] == "0"}
    assert unvisited == {f"passenger={stop} & destination={stop}" for stop in "RGYB"}
    assert (folder / "explanation.html").stat().st_size < 6e6


def test_an_agent_that_has_not_learned_is_said_first_and_names_stay_text(command, home):
    quick_fit(home / "run", features={"names": AWKWARD_NAMES})
    status, printed = command("explain", "run")
    assert status == 0
    assert printed.startswith("The agent has not learned")
    assert "[/red]\\x1b[2J" in printed
    assert "\x1b" not in printed
    assert "'=SUM(A1)" in {row["effect"] for row in rows_of(home / "run")}


def test_a_study_is_explained_config_by_config(command, home):
    (home / "shaped.yaml").write_text("{env: CartPole-v1, potential: {form: linear}}")
    (home / "plain.yaml").write_text("{env: CartPole-v1, potential: {form: none}}")
    study = "study", "shaped.yaml", "plain.yaml", "--seeds=0-2", "--out=study", "--jobs=1"
    assert command(*study, "--cycles=2", *QUICK_FLAGS)[0] == 0
    (home / "study/shaped/seed_1/summary.json").unlink()
    status, printed = command("explain", "study")
    assert status == 0
    assert "plain is left out" in printed
    assert "unfinished runs, left out: 1" in printed
    seeds = [load_run(f"study/shaped/seed_{seed}").effects() for seed in (0, 2)]
    for row in rows_of(home / "study"):
        assert row["config"] == "shaped"
        assert float(row["value"]) == pytest.approx(np.mean([x[row["effect"]] for x in seeds]))
        assert float(row["low"]) < float(row["value"]) < float(row["high"])


@pytest.mark.parametrize("potential", [{"form": "none"}, {"form": "constant", "value": 3.0}])
def test_a_flat_potential_has_a_baseline_and_nothing_else(potential, command, home):
    run = quick_fit(home / "run", potential=potential)
    assert assert_sums_to_potential(run, np.zeros(4)).contributions == run.effects() == {}
    status, printed = command("explain", "run")
    assert status == 2
    assert "nothing to explain" in printed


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
    assert "--trust-code" in printed


class Cubic(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.ones(4))

    def forward(self, x):
        return x @ self.weights + x[:, 0] * x[:, 1] * x[:, 2]


def images():
    return Sampled(spaces.Box(0, 255, (8, 8, 1), np.uint8))


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"features": {"potential": ["pole_angle"]}}, ["pole_angle"]),
        ({"potential": {"form": Cubic}}, ["pole_angular_velocity", "(remainder)"]),
        ({"env": images}, ["obs[6:8,6:8,0]"]),
        ({"env": f"{TOYS}:Gates"}, ["obs"]),
        ({"env": f"{TOYS}:Matching", "potential": {"form": "linear"}}, ["obs"]),
    ],
)
def test_every_kind_of_run_is_explained(settings, names, tmp_path):
    run = quick_fit(tmp_path, **settings)
    observation, _ = run.evaluator().env.reset(seed=0)
    assert list(assert_sums_to_potential(run, observation).contributions)[-len(names) :] == names
    story = explain_run(run).story
    first = run.potential_function(story.episode.values[:1])[0]
    assert story.contributions[0].sum() == pytest.approx(first)


def test_a_tabular_agent_under_a_frozen_potential(tmp_path):
    settings = {"cycles": 1, "plots": 0, "wandb": {"mode": "disabled"}}
    potential = taxi_run().folder / "potential.json"
    agent = {"class_path": TabularAgent}
    run = benchmark.fit(env="Taxi-v4", out=tmp_path, agent=agent, potential=potential, **settings)
    explanation = explain_run(run, story=False)
    assert "frozen" in explanation.notes[0]
    assert explanation.effects.margins is None
    assert next(iter(run.effects())) == "passenger=in_taxi"


def test_replayed_episodes_are_whole_after_the_replay_wraps(tmp_path):
    run = quick_fit(tmp_path, f"{TOYS}:Drifting", steps=333, data={"capacity": 150})
    with (tmp_path / "episodes.csv").open() as file:
        lengths = [int(row["length"]) for row in csv.DictReader(file)]
    found = [len(episode.rewards) for episode in run.replay.trajectories(1000)]
    assert len(found) > 1
    assert found == lengths[-len(found) :]
