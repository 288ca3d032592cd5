"""Runs that name users' code: found again from anywhere, and imported only when trusted."""

import importlib
import re
import shutil
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from running import QUICK_FLAGS, TOYS, outcome, quick_fit

from vrail_pl import InputError, fit, load_run
from vrail_pl.config import references
from vrail_pl.config.loading import resolve_config
from vrail_pl.runs.checkpoints import read_checkpoint, write_checkpoint

REGISTERING = "\ngym.register('Mine-v0', __name__ + ':Matching')\n"
PAYING = """
import gymnasium as gym
from pay import PAY

def make():
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: PAY)
"""
TRAP = "open('sprung', 'w').close()\nThing = None\n"


def forget_modules_in(folder):
    """As a new process would have."""
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(folder))]
    for name, module in list(sys.modules.items()):
        if name.split(".")[0] in ("my_env", "mine") or "my_env" in str(
            vars(module).get("__file__")
        ):
            del sys.modules[name]
    gym.registry.pop("Mine-v0", None)


@pytest.fixture
def project(home, monkeypatch):
    folder = home / "mon projet é"
    (folder / "mine").mkdir(parents=True)
    for name in "my_env.py", "mine/envs.py":
        (folder / name).write_text(TOYS.read_text(encoding="utf-8") + REGISTERING, encoding="utf-8")
    (folder / "mine/__init__.py").touch()
    monkeypatch.chdir(folder)
    yield folder
    forget_modules_in(home)


@pytest.mark.filterwarnings("error:.*Overriding environment")
@pytest.mark.parametrize(
    "env", ["my_env.py:Matching", "my_env.py:Mine-v0", "my_env:Mine-v0", "mine.envs:Mine-v0"]
)
def test_a_run_resumes_and_evaluates_from_another_directory(env, project, command, monkeypatch):
    assert command("fit", "--env", env, "--cycles=1", "--out=../run", *QUICK_FLAGS)[0] == 0
    monkeypatch.chdir("..")
    for words in ["fit", "--resume", "--out=run", "--cycles=2"], ["evaluate", "run"]:
        forget_modules_in(project)
        status, said = command(*words)
        assert (status, "--trust-code" in said, "Mine-v0" in gym.registry) == (2, True, False)
        assert command(*words, "--trust-code")[0] == 0
    forget_modules_in(project)
    shutil.rmtree(project)
    assert load_run("run").act(-1) in (10, 11, 12)


def test_naming_the_code_again_is_trust_even_if_it_has_moved(project, command):
    quick_fit("run", "my_env.py:Matching", cycles=1)
    forget_modules_in(project)
    shutil.move("my_env.py", "mine")
    again = "--env=mine/my_env.py:Matching"
    assert command("evaluate", "run", again)[0] == 0
    assert command("fit", "--resume", "--out=run", "--cycles=2", again)[0] == 0


@pytest.mark.parametrize("module", ["my_env", "mine.envs"])
def test_a_class_passed_from_python_is_found_again(module, project, monkeypatch):
    sys.path.insert(0, str(project))
    quick_fit("../run", importlib.import_module(module).Matching, cycles=1)
    forget_modules_in(project)
    monkeypatch.chdir("..")
    assert fit(out="run", resume=True, cycles=2, trust_code=True).summary["cycles"] == 2


@pytest.fixture
def paying(home):
    """A project whose environment imports its reward from a neighbour, and has a run in it."""
    (folder := home / "original").mkdir()
    (folder / "pay.py").write_text("PAY = 1.0")
    (folder / "paying.py").write_text(PAYING)
    quick_fit("original/runs/a", "original/paying.py:make", cycles=1)
    return folder


def as_version_1(run):
    """It did not say where it was written."""
    config = run / "config.yaml"
    config.write_text(re.sub("saved_in: .*", "", config.read_text()))
    for path in run.glob("*.ckpt"):
        header = (checkpoint := read_checkpoint(path))["vrail"]
        header["config"] = re.sub(', "saved_in": "[^"]*"', "", header["config"])
        write_checkpoint(checkpoint, path)


def pay_in(run):
    with load_run(run, trust_code=True).evaluator() as evaluator:
        evaluator.env.reset()
        return evaluator.env.step(0)[1]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_copied_or_moved_project_runs_its_own_code(carry, version, paying, home):
    if version == 1:
        as_version_1(paying / "runs/a")
    carry(paying, copy := home / "deeper/down")
    (copy / "pay.py").write_text("PAY = 100.0")
    assert pay_in(copy / "runs/a") == 100
    resumed = fit(out=copy / "runs/a", resume=True, cycles=2, trust_code=True)
    assert resumed.config.env.id == f"{copy}/paying.py:make"
    if paying.exists():
        assert pay_in(paying / "runs/a") == 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_that_moves_alone_keeps_its_code(version, paying, home):
    if version == 1:
        as_version_1(paying / "runs/a")
    (home / "paying.py").write_text(TRAP)  # A namesake in a folder above the run.
    assert pay_in(shutil.move(paying / "runs/a", home / "archived")) == 1


def test_files_of_the_same_name_are_kept_apart(home):
    for name in "ab":
        (home / name).mkdir()
        (home / name / "my_env.py").write_text(f"NAME = {name!r}")
    assert [references.resolve(f"{name}/my_env.py:NAME") for name in "aba"] == list("aba")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("env.id", lambda: toy_envs.Drifting()),
        ("env.id", partial(toy_envs.Drifting, reuse=True)),
        ("env.kwargs.reuse", object()),
        ("env.wrappers", [lambda env: env]),
        (
            "env.wrappers",
            [{"class_path": gym.wrappers.TransformReward, "init_args": {"func": lambda r: -r}}],
        ),
    ],
)
def test_what_has_no_name_must_be_passed_again(key, value, home):
    quick_fit("whole", toy_envs.Drifting, **{key: value})
    quick_fit("parts", toy_envs.Drifting, cycles=1, **{key: value})
    for attempt in (
        lambda: fit(out="parts", resume=True, trust_code=True),
        lambda: fit("parts/config.yaml", out="again"),
        lambda: load_run("parts", trust_code=True).evaluator(),
    ):
        with pytest.raises(InputError, match=r"passed from Python.*Pass it again"):
            attempt()
    fit(out="parts", resume=True, trust_code=True, cycles=2, **{key: value})
    assert outcome(home / "parts") == outcome(home / "whole")


class Particular(toy_envs.Sampled):
    def __init__(self, goal, prizes, walls, limit):
        super().__init__()
        assert (goal, prizes[0], walls.shape, limit) == ((1, 2), "on", (2, 2), np.inf)


def test_config_yaml_repeats_the_run_whatever_the_arguments(home):
    given = {"goal": (1, 2), "prizes": {0: "on"}, "walls": np.eye(2), "limit": np.inf}
    quick_fit("first", {"id": Particular, "kwargs": given}, seed=5)
    fit("first/config.yaml", out="second")
    assert outcome(home / "second") == outcome(home / "first")
    assert resolve_config("second/config.yaml") == resolve_config("first/config.yaml")
    load_run("first", trust_code=True).evaluator().env.close()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    wrappers = [gym.wrappers.RecordEpisodeStatistics, "gymnasium.wrappers:OrderEnforcing"]
    env = {"id": "CartPole-v1", "wrappers": wrappers}
    return quick_fit(tmp_path_factory.mktemp("run"), env, cycles=1).folder


@pytest.fixture
def strangers(trained, home):
    shutil.copytree(trained, home, dirs_exist_ok=True)
    (home / "trap.py").write_text(TRAP)
    yield home
    assert not (home / "sprung").exists()


def test_gymnasiums_own_wrappers_need_no_trust(strangers, command):
    assert command("evaluate", ".", "--episodes=1")[0] == 0
    assert str(strangers) not in sys.path  # Or any optional import could find the folder's files.


@pytest.mark.parametrize(
    "line",
    [
        "env.id: trap:Thing",
        "env: trap.py:Thing",
        "env.wrappers: [trap.py:Thing]",
        "env.wrappers: !!set {trap.py:Thing}",
        "env.wrappers: [{class_path: 'gymnasium.wrappers:RecordVideo'}]",
        "features.function: trap.py:Thing",
        "agent.class_path: vrail_pl:ReplayDataModule",
        "agent: {class_path: 'vrail_pl:TabularAgent', init_args: {network: 'trap.py:Thing'}}",
        "agent.network: trap.py:Thing",
        "potential.form: trap.py:Thing",
        "trainer.callbacks: [trap.py:Thing]",
        "trainer.logger: [{class_path: 'trap.py:Thing'}]",
    ],
)
@pytest.mark.parametrize("file", ["config.yaml", "base.yaml"])
def test_a_stored_config_cannot_import_code(line, file, strangers, command):
    (strangers / "config.yaml").write_text("extends: base.yaml")
    (strangers / file).write_text(line)
    status, said = command("fit", "--resume", "--out=.")
    assert (status, "--trust-code" in said) == (2, True)


@pytest.mark.parametrize("key", ["id", "function", "network", "class_path", "form"])
def test_a_checkpoint_cannot_import_code(key, strangers, command):
    for path in strangers.glob("*.ckpt"):
        header = (checkpoint := read_checkpoint(path))["vrail"]
        header["config"] = re.sub(f'"{key}": [^,]+', f'"{key}": "trap.py:Thing"', header["config"])
        write_checkpoint(checkpoint, path)
    status, said = command("evaluate", ".")
    assert (status, "--trust-code" in said) == (2, True)
