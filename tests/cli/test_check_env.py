import re

import pytest
from running import TOYS


def facts(said):
    return dict(re.findall(r"^\W (\S.*?) +\W (\S.*?) *\W$", said, re.MULTILINE))


def test_it_reports_on_taxi(command):
    status, said = command("check-env", "Taxi-v4")
    found = facts(said)
    assert status == 0
    assert "passenger (R, G, Y, B, in_taxi)" in found.pop("Features")
    assert found.pop("Speed").endswith("microseconds a step")
    assert found == {
        "Observation space": "Discrete(500)",
        "Action space": "Discrete(6): 6 actions",
        "Potential sees": "4 features in 19 columns",
        "Action masks": "used",
        "Time limit": "200 steps",
        "Several copies": "would not help: a step is quick beside learning from it",
        "Seed repeats": "yes",
        "Exact evaluation": "yes",
    }


def test_it_notices_an_ignored_seed_and_a_missing_time_limit(command):
    found = facts(command("check-env", f"{TOYS}:GloballyRandom")[1])
    assert found["Seed repeats"].startswith("no")
    assert "cut off at 25,000" in found["Time limit"]


def test_settings_apply_and_names_stay_text(command):
    words = "--features.names", '["[red]a", "\\e"]', f"{TOYS}:Drifting", "--env.masks=true"
    assert facts(command("check-env", *words)[1])["Features"] == "2: [red]a, \\x1b"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([f"{TOYS}:Spoiled", "--env.kwargs={after: 500, reward: .nan}"], "reward nan"),
        ([f"{TOYS}:Wide", "--potential.form=quadratic"], "quadratic potential over 2,000 columns"),
        ([f"{TOYS}:Wide", "--potential.form=none", "--data.capacity=1e8", "--steps=1e8"], "GiB"),
        ([], "environment"),
    ],
)
def test_it_fails_where_training_would(words, message, command):
    status, said = command("check-env", *words)
    assert (status, message in said) == (2, True)


def test_one_cell_stands_for_a_grid(command):
    pytest.importorskip("minigrid")
    found = facts(
        command("check-env", "minigrid:MiniGrid-Empty-5x5-v0", "--potential.form=none")[1]
    )
    assert found["Grids"] == "image (7, 7, 3)"
    assert found["Features"].count("image[") == 3


def test_the_replay_is_sized_by_the_budget(command):
    words = f"{TOYS}:Wide", "--potential.form=none", "--data.capacity=1e8", "--steps=1000"
    assert command("check-env", *words)[0] == 0


def test_the_environment_may_come_from_a_config_or_a_flag(command, home):
    (home / "pole.yaml").write_text("env: {id: CartPole-v1, max_episode_steps: 30}")
    assert facts(command("check-env", "--config", "pole.yaml")[1])["Time limit"] == "30 steps"
    assert facts(command("check-env", "--env", "CartPole-v1")[1])["Time limit"] == "500 steps"
