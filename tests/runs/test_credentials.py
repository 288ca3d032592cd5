"""Credentials reach the user's code, and no file, page or message."""

import traceback
import zipfile

import pytest
from running import QUICK_FLAGS, quick_fit

from vrail_pl import InputError, fit, load_run
from vrail_pl._utils.credentials import HIDDEN
from vrail_pl.config.arguments import from_plain, to_plain

KEY = "pl3ase-keep-me-out"
SIMULATOR = f"""
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Remote(CartPoleEnv):
    def __init__(self, api_key, lasts=10**6):
        super().__init__()
        assert api_key == {KEY[::-1]!r}[::-1]
        self.api_key, self.lasts = api_key, lasts

    def step(self, action):
        self.lasts -= 1
        if self.lasts < 0:
            raise ConnectionError(f"401 for /step?k={{self.api_key}}")
        return super().step(action)

def Signed(env, headers):
    return env
"""
WRAPPER = f"[{{class_path: 'remote.py:Signed', init_args: {{headers: {{Authorization: {KEY}}}}}}}]"


@pytest.fixture(autouse=True)
def simulator(home):
    (home / "remote.py").write_text(SIMULATOR)


def files_with_the_key(folder):
    def content(path):
        if not zipfile.is_zipfile(path):
            return path.read_bytes()
        with zipfile.ZipFile(path) as packed:
            return b"".join(map(packed.read, packed.namelist()))

    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if KEY.encode() in content(path)]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"apiKey": "abc"}, {"apiKey": HIDDEN}),
        ({"db": {"password": 1234, "port": 5}}, {"db": {"password": HIDDEN, "port": 5}}),
        ({"auth": ("me", "pw")}, {"auth": {"<tuple>": [HIDDEN, HIDDEN]}}),
        ({"HF_TOKEN": "abc"}, {"HF_TOKEN": HIDDEN}),
        ({"key": "9f8e7d6c5b4a39281706"}, {"key": HIDDEN}),
        (
            {"url": "pg://me:p@ss@db/x?token=abc&n=2"},
            {"url": f"pg://me:{HIDDEN}@db/x?token={HIDDEN}&n=2"},
        ),
        ({"argv": ["--api-key", "abc", "--n", "2"]}, {"argv": ["--api-key", HIDDEN, "--n", "2"]}),
        ({"x": "Bearer abcdefgh1"}, {"x": f"Bearer {HIDDEN}"}),
        ({"x": "sk-" + "a" * 30}, {"x": HIDDEN}),
    ],
)
def test_credentials_are_known_by_name_or_form(given, stored):
    assert to_plain(given) == stored == to_plain(stored)
    with pytest.raises(InputError, match="is a credential, so it was not stored"):
        from_plain(stored, "env.kwargs")


def test_a_games_keys_tokens_and_secrets_are_ordinary_arguments():
    given = {
        **{"key": "image", "key_pos": [1, 2], "has_key": True, "filter_keys": ["a", "b"]},
        **{"secret": 7, "tokens": ["X", "O"], "pad_token": "<pad>", "max_tokens": 5},
        **{"password_file": "pw.txt", "api_key": None, "url": "http://host:80/a?n=2"},
        "token": "${MY_TOKEN}",
    }
    assert to_plain(given) == given


def test_a_run_stores_none_and_asks_for_it_again(command, home):
    code = ["--env=remote.py:Remote", "--env.kwargs.api_key", KEY, "--env.wrappers", WRAPPER]
    logs = [
        "--wandb.mode=offline",
        "--trainer.logger",
        "[{class_path: 'pytorch_lightning.loggers:CSVLogger', init_args: {save_dir: run}}]",
    ]
    assert command("fit", *code, *QUICK_FLAGS, *logs, "--cycles=1", "--out=run")[0] == 0
    status, said = command("fit", "--resume", "--out=run", "--cycles=2", "--trust-code")
    assert (status, "env.kwargs.api_key is a credential" in said) == (2, True)
    assert command("fit", "--resume", "--out=run", "--cycles=2", "--trust-code", *code)[0] == 0
    assert command("evaluate", "run", "--episodes=1", *code)[0] == 0
    assert command("explain", "run", "--trust-code")[0] == 0
    assert KEY not in command("fit", *code, "--print_config")[1]
    assert files_with_the_key(home / "run") == []


def test_a_config_can_name_a_variable_even_after_a_start_with_the_key(home, monkeypatch):
    quick_fit("run", {"id": "remote.py:Remote", "kwargs": {"api_key": KEY}}, cycles=1)
    named = {"env.kwargs.api_key": "${SIM_KEY}", "out": "run", "resume": True, "trust_code": True}
    with pytest.raises(InputError, match="variable SIM_KEY, which is not set"):
        fit(cycles=2, **named)
    monkeypatch.setenv("SIM_KEY", KEY)
    fit(cycles=2, **named)
    with load_run("run", trust_code=True).evaluator() as evaluator:
        assert evaluator.env.unwrapped.api_key == KEY
    assert files_with_the_key(home / "run") == []


@pytest.mark.parametrize(
    "env",
    [
        {"id": "CartPole-v1", "kwargs": {"api_key": KEY}},  # Gymnasium quotes the arguments.
        {"id": "remote.py:Remote", "kwargs": {"api_key": KEY, "lasts": 20}},
        {"id": "remote.py:Remote", "kwargs": [{"api_key": KEY}]},
    ],
)
def test_errors_do_not_show_it(env):
    with pytest.raises((InputError, ConnectionError)) as raised:
        quick_fit("run", env)
    shown = "".join(traceback.format_exception(raised.value))
    assert HIDDEN in shown and KEY not in shown


def test_a_yaml_error_does_not_quote_it(command, home):
    (home / "c.yaml").write_text(f"env:\n  kwargs:\n    api_key: {KEY}\n    api_key: {KEY}\n")
    status, said = command("fit", "--config=c.yaml")
    assert (status, "duplicate" in said, KEY in said) == (2, True, False)


def test_a_study_hands_it_to_its_workers_and_stores_none(command, home):
    (home / "c.yaml").write_text(f"env: {{id: 'remote.py:Remote', kwargs: {{api_key: {KEY}}}}}")
    words = ["study", "c.yaml", "--grid=env.kwargs.lasts=20,9999", "--seeds=0", "--jobs=1"]
    status, said = command(*words, *QUICK_FLAGS, "--cycles=1", "--out=study")
    assert (status, KEY in said) == (1, False)
    assert f"401 for /step?k={HIDDEN}" in (home / "study/results.csv").read_text()
    assert len(list(home.glob("study/*/*/summary.json"))) == 1
    assert files_with_the_key(home / "study") == []
