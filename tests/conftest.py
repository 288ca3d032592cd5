import os
import sys

import pytest
from hypothesis import settings

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["SDL_VIDEODRIVER"] = "dummy"

# The same examples every time, and no deadline, since the first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty working directory, whose modules are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if str(vars(sys.modules[name]).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def command(home, capsys, monkeypatch):
    """Runs `vrail-pl` in this process. Returns its exit status and all that it printed."""
    from vrail_pl.cli import main

    monkeypatch.setenv("COLUMNS", "400")

    def run(*words):
        status = main(list(map(str, words)))
        return status, "".join(capsys.readouterr())

    return run
