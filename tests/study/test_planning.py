import pytest

from vrail_pl import InputError
from vrail_pl.study.planning import checked_seeds, parse_grid, plan_configs, plan_job


def test_seeds_are_ranges_and_lists():
    assert checked_seeds("0-2,7, 9-10") == [0, 1, 2, 7, 9, 10]


@pytest.mark.parametrize(
    ("seeds", "cause"),
    [
        ("", "should look like"),
        ("-1", "should look like"),
        ("5-3", "backwards"),
        ("0-3,2", "Seed 2 is listed twice"),
        ("0-4000000000", "the limit is"),
        ("4294967296", "seed"),
        ([], "at least one"),
        ([0, 1.5, 2], "whole numbers"),
    ],
)
def test_bad_seeds_are_refused(seeds, cause):
    with pytest.raises(InputError, match=cause):
        checked_seeds(seeds)


def test_a_grid_crosses_its_axes_and_names_each_point():
    grid = parse_grid(["agent.hidden=[8],[16,16]", "env=Taxi-v4,vrail/SparseTaxi-v0"])
    planned = plan_configs(["paper/dqn"], {"cycles": 3}, grid)
    assert {name: (x.agent.hidden, x.env.id, x.cycles) for name, (x, *_) in planned.items()} == {
        "dqn,agent.hidden=[8],env=Taxi-v4": ((8,), "Taxi-v4", 3),
        "dqn,agent.hidden=[8],env=vrail_SparseTaxi-v0": ((8,), "vrail/SparseTaxi-v0", 3),
        "dqn,agent.hidden=[16,16],env=Taxi-v4": ((16, 16), "Taxi-v4", 3),
        "dqn,agent.hidden=[16,16],env=vrail_SparseTaxi-v0": ((16, 16), "vrail/SparseTaxi-v0", 3),
    }


@pytest.mark.parametrize(
    ("configs", "settings", "axes", "cause"),
    [
        (["dqn", "paper/dqn"], {}, [], "share the folder dqn"),
        (["dqn"], {}, ["cycles=1,1"], "share the folder"),
        (["dqn"], {}, ["cycles"], "should look like"),
        (["dqn"], {}, ["cycles=1", "cycles=2"], "twice"),
        (["dqn"], {}, ["agent.n_stp=1,2"], "Did you mean agent.n_step"),
        (["dqn"], {"cycles": 1}, ["cycles=1,2"], "both in the grid"),
        (["dqn"], {"seed": 1}, [], "--seeds"),
        (["dqn"], {}, ["env.kwargs.api_key=abc,def"], "cannot have credentials"),
        ({"bare": {}}, {}, [], "no environment"),
        ({"..": "dqn"}, {}, [], "cannot name a folder"),
        (["dqn"], {"env": lambda: None}, [], "cannot import env.id"),
    ],
)
def test_bad_plans_are_refused(configs, settings, axes, cause):
    with pytest.raises(InputError, match=cause):
        plan_configs(configs, settings, parse_grid(axes))


def test_a_job_has_its_seed_its_potential_and_its_wandb_group(tmp_path):
    [plan] = plan_configs(["dqn"], {"potential": tmp_path / "{seed}.json"}, {}).values()
    job = plan_job(tmp_path / "trial", "dqn", plan, 7)
    assert job.folder == tmp_path / "trial/dqn/seed_7"
    assert (job.config.seed, job.config.potential.file) == (7, str(tmp_path / "7.json"))
    assert (job.config.wandb.group, job.config.wandb.job_type) == ("trial", "dqn")
