import re

import gymnasium as gym
import pytest
from PIL import Image
from running import files_in, quick_fit

LAKE = {"id": "FrozenLake-v1", "kwargs": {"desc": ["SFG"]}, "max_episode_steps": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return quick_fit(tmp_path_factory.mktemp("run"), LAKE, cycles=4)


def test_the_interval_and_the_exact_return_are_those_of_the_policy(run, command):
    table = gym.make(LAKE["id"], **LAKE["kwargs"]).unwrapped.P

    def value(state, steps):
        outcomes = table[state][run.act(state)] if steps else []
        return sum(p * (r + (not end) * value(s, steps - 1)) for p, s, r, end in outcomes)

    before = files_in(run.folder)
    status, said = command("evaluate", run.folder, "--episodes=1000")
    low, high = map(float, re.search(r"interval (\S+) to (\S+), 1000 episodes", said).groups())
    exact = float(re.search(r"Exact return\W+([\d.]+)", said)[1])
    assert status == 0
    assert 0 < exact == pytest.approx(value(0, 4), abs=1e-4)
    assert high - low == pytest.approx(2 * 1.96 * (exact * (1 - exact) / 1000) ** 0.5, rel=0.1)
    assert abs((low + high) / 2 - exact) < high - low
    assert files_in(run.folder) == before


def test_a_seed_repeats_and_the_best_checkpoint_opens(run, command):
    first, again, other = (command("evaluate", run.folder, "--seed", x) for x in (1, 1, 2))
    assert first == again != other
    assert command("evaluate", run.folder, "--best", "--seed=1") == first
    _, said = command("evaluate", run.folder, "--last", "--episodes=1")
    assert f"that of step {run.summary['env_steps']}" in said


def test_the_environments_arguments_may_change(run, command):
    _, said = command("evaluate", "--env.max_episode_steps", "1", run.folder)
    assert "0 (95% interval 0 to 0, 100 episodes, none cut off)" in said


def test_a_gif_on_request(run, command):
    assert command("evaluate", run.folder, "--episodes=1", "--gif=walk.gif")[0] == 0
    with Image.open("walk.gif") as gif:
        assert gif.format == "GIF"
        assert gif.n_frames > 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--episodes=0"], "at least 1"),
        (["--episode=5"], "Unknown argument --episode"),
        (["--agent.gamma=0.5"], "agent.gamma cannot be changed"),
        (["--env.kwargs.desc=[SG]"], "other features"),
    ],
)
def test_mistakes_are_named(words, message, run, command):
    status, said = command("evaluate", run.folder, *words)
    assert (status, message in said) == (2, True)


def test_a_folder_with_no_run_is_named(command):
    assert command("evaluate", "nowhere") == (2, "error: There is no run folder nowhere.\n")
    assert command("evaluate", ".") == (2, "error: There is no checkpoint last.ckpt.\n")
