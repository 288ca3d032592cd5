import csv
import json
import random

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from running import files_in, outcome, quick_fit

from vrail_pl import InputError, Potential, load_run

TAXI = {"id": "Taxi-v4", "max_episode_steps": 20, "masks": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return quick_fit(tmp_path_factory.mktemp("run"), TAXI, loop={"window": 2, "thresholds": [-999]})


def test_the_folder_holds_what_is_documented(run):
    assert set(files_in(run.folder)) == {
        *("config.yaml", "episodes.csv", "summary.json", "potential.json", "last.ckpt", "best.ckpt")
    }
    rows = list(csv.DictReader((run.folder / "episodes.csv").read_text().splitlines()))
    assert list(rows[0]) == ["episode", "env_steps", "return", "length", "epsilon"]
    assert [int(row["episode"]) for row in rows] == list(range(1, 13))
    assert [int(row["env_steps"]) for row in rows] == list(range(20, 241, 20))
    # Unshaped: twenty steps at -1, and 9 less for each illegal one.
    assert all((float(row["return"]) + 20) % 9 == 0 for row in rows)
    summary = json.loads((run.folder / "summary.json").read_text())
    assert (summary["env_steps"], summary["updates"]) == (240, 240 - 30)
    assert summary["crossings"] == {"-999": 2}
    assert summary["versions"]["torch"].startswith(torch.__version__.split("+")[0])


def test_a_loaded_run_agrees_with_itself_and_its_potential_file(run):
    loaded = load_run(run.folder)
    potential = Potential.load(run.folder / "potential.json").over(run.task.features)
    for state in 1, 123, 478:
        assert loaded.act(state) == loaded.q_values(state).argmax() == run.act(state)
        assert loaded.potential(state) == potential.at(loaded.reader.read(state)) != 0


def test_the_seed_alone_decides_the_run(tmp_path):
    for name, seed in ("first", 0), ("other", 1), ("again", 0):
        random.random(), np.random.rand(), torch.rand(1)
        quick_fit(tmp_path / name, seed=seed)
    first, other, again = (outcome(tmp_path / name) for name in ("first", "other", "again"))
    assert first == again
    assert all(first[name] != other[name] for name in first)


def test_the_callers_process_is_left_as_it_was(tmp_path, capfd, recwarn):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state()
        return (
            repr(generators),
            torch.get_num_threads(),
            torch.are_deterministic_algorithms_enabled(),
        )

    before = state()
    quick_fit(tmp_path, threads=2, trainer={"deterministic": True})
    assert state() == before
    assert capfd.readouterr() == ("", "")
    assert [str(warning.message) for warning in recwarn] == []


def test_an_existing_run_is_never_overwritten(run):
    before = files_in(run.folder)
    with pytest.raises(InputError, match="Add --resume"):
        quick_fit(run.folder)
    assert files_in(run.folder) == before


def test_each_run_gets_a_new_folder_and_a_refused_one_leaves_none(home):
    folders = {quick_fit(None, steps=10).folder for _ in range(2)}
    with pytest.raises(InputError, match=r"agent\.network"):
        quick_fit(None, agent={"network": torch.nn.Linear(1, 1)})
    assert {x.relative_to(home) for x in home.glob("runs/CartPole-v1-*")} == folders
    assert len(folders) == 2


def test_a_config_may_add_lightnings_callbacks_and_loggers(home):
    stopping = {"monitor": "greedy_return", "min_delta": 1000, "patience": 1, "mode": "max"}
    trainer = {
        "callbacks": [{"class_path": pl.callbacks.EarlyStopping, "init_args": stopping}],
        "logger": [
            {"class_path": "pytorch_lightning.loggers:CSVLogger", "init_args": {"save_dir": "logs"}}
        ],
    }
    assert quick_fit("run", cycles=9, trainer=trainer).summary["cycles"] == 2
    assert "greedy_return" in next(home.glob("logs/**/metrics.csv")).read_text()
    with pytest.raises(InputError, match="not a Lightning Callback"):
        quick_fit("other", trainer={"callbacks": ["builtins:dict"]})


def test_a_frozen_potential_moves_to_a_variant_and_stays_frozen(run, tmp_path):
    file = run.folder / "potential.json"
    variant = {**TAXI, "id": "vrail/WallTaxi-v0"}
    shaped = quick_fit(tmp_path / "shaped", variant, potential=file)
    plain = quick_fit(tmp_path / "plain", variant, potential={"form": "none"})
    assert (shaped.folder / "potential.json").read_bytes() == file.read_bytes()
    observation = shaped.evaluator().env.unwrapped.observation_of(123)
    assert shaped.potential(observation) == run.potential(123)
    assert plain.potential(observation) == 0
    assert outcome(shaped.folder)["last.ckpt"] != outcome(plain.folder)["last.ckpt"]


def test_a_potential_from_a_file_guides_unless_told_not_to(run, tmp_path):
    def guidance(name, **settings):
        trained = quick_fit(tmp_path / name, TAXI, steps=5, **settings)
        return trained.agent.settings.guidance or 0

    file = run.folder / "potential.json"
    assert guidance("file", potential=file) == 0.3
    assert guidance("off", potential=file, agent={"guidance": 0}) == 0
    assert guidance("constant", potential={"form": "constant", "value": 1}) == 0
    assert guidance("init", potential=file, init=run.folder) == 0.3


def test_the_tabular_agent_refuses_a_networks_settings(tmp_path):
    with pytest.raises(
        InputError, match=r"unexpected keyword argument '(batch_size|updates_per_step|warmup_steps)"
    ):
        quick_fit(tmp_path, TAXI, agent={"class_path": "vrail_pl:TabularAgent"}, steps=1)


def test_a_potential_for_another_task_is_refused_with_the_names(run, tmp_path):
    with pytest.raises(InputError, match=r"row \(is 0, 1, 2, 3, 4 .*passenger \(missing\)"):
        quick_fit(tmp_path / "run", "FrozenLake-v1", potential=run.folder / "potential.json")
    assert not (tmp_path / "run").exists()
