import json
import subprocess
import sys

import pytest
from running import QUICK_FLAGS, TOYS, outcome

from vrail_pl.config.yaml_text import parse_yaml

MISTAKES = {
    "": "Give --env or --config",
    "--config qaud": "Did you mean quad?",
    "--config empty.yaml": "empty.yaml is empty",
    "--env Taxi-v2": "Taxi-v",
    "--env CartPoel-v1": "CartPole",
    "--env nowhere:Env-v0": "No module named 'nowhere'",
    "--env missing.py:Env": "There is no file",
    "--env broken.py": "broken.py:MyEnv",
    "--env broken.py:Env": "broken.py, line 2",
    "--env TOYS:Matchin": "Did you mean Matching?",
    "--env TOYS:Continuous": "DiscretizeAction",
    "--env TOYS:Textual": "mission is a Text space",
    "--env TOYS:OldStep": "old Gym interface",
    "--env TOYS:Wide --potential.form quadratic": "--potential.form linear",
    "-c quad --agent.gama 1": "Did you mean agent.gamma?",
    "-c quad --gamma 1": "Did you mean agent.gamma?",
    "-c quad --agent.gamma 2": "agent.gamma is '2'",
    "-c quad --agent.gamma": "needs a value",
    "-c quad --seed -1": "seed is '-1'",
    "-c quad --steps many": "steps is 'many'",
    "-c quad --features.potential [wheel]": "no feature wheel",
    "-c quad --potential missing.json": "missing.json",
    "-c quad --potential empty.yaml": "empty.yaml is empty",
    "-c quad --out empty.yaml": "Cannot write to empty.yaml",
    "-c quad --resume": "--resume needs --out",
    "quad": "Unexpected argument 'quad'",
}
TRY_EACH = """
import contextlib, io, json, sys
from vrail_pl.cli import main
assert not {"numpy", "pydantic", "rich"} & set(sys.modules), "--help would be slow"
found = []
for words in json.load(sys.stdin):
    with contextlib.redirect_stderr(said := io.StringIO()):
        found.append([main(["fit", "--steps=1", *words]), said.getvalue(), "torch" in sys.modules])
print(json.dumps(found))
"""


def test_mistakes_exit_with_2_and_a_few_lines_before_torch_is_imported(home):
    (home / "empty.yaml").touch()
    (home / "broken.py").write_text("a = 1\nb = a / 0\n")
    lines = [[word.replace("TOYS", str(TOYS)) for word in line.split()] for line in MISTAKES]
    printed = subprocess.check_output(
        [sys.executable, "-c", TRY_EACH], input=json.dumps(lines).encode()
    )
    for cause, (status, said, has_torch) in zip(
        MISTAKES.values(), json.loads(printed), strict=True
    ):
        assert cause in said
        assert (status, has_torch, len(said.splitlines()) <= 3) == (2, False, True), said
    assert not (home / "runs").exists()


def test_flags_and_overrides_are_laid_over_the_config(command):
    status, said = command(
        *("fit", "--agent.hidden", "[8, 8]", "--config", "quad", "--seed", "3", "--print_config"),
        *("--agent.optimism", "-1e-3", "--wandb.name=007", "--plots", "0", "--cycles", "null"),
    )
    config = parse_yaml(said, "stdout")
    assert (status, config["env"]["id"], config["wandb"]["name"]) == (0, "Taxi-v4", "007")
    assert (config["seed"], config["plots"], config["cycles"]) == (3, 0, None)
    assert (config["agent"]["hidden"], config["agent"]["optimism"]) == ([8, 8], -0.001)


def test_a_run_ends_with_its_results_and_their_place(command):
    status, said = command("fit", "--env=CartPole-v1", "--steps=120", "--out=[red]", *QUICK_FLAGS)
    assert status == 0
    assert "120 steps, 90 updates" in said
    assert said.endswith("Results are in [red]\n")


def test_a_terminal_is_never_sent_a_files_control_characters(command, home):
    (home / "c.yaml").write_text('"\\e[2J": 1')
    assert command("fit", "--config=c.yaml") == (2, "error: Unknown key \\x1b[2J.\n")


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_gives_its_exit_status(name, status, command, home):
    (home / "ringing.py").write_text(
        "import signal, pytorch_lightning as pl\n"
        "class Ring(pl.Callback):\n"
        f"    def on_train_epoch_end(self, *_): signal.raise_signal(signal.{name})\n"
    )
    words = "fit", "--env=CartPole-v1", "--cycles=2", *QUICK_FLAGS
    assert command(*words, "--out=run", "--trainer.callbacks=[ringing:Ring]") == (
        status,
        "Interrupted.\nTo continue: vrail-pl fit --resume --out run --trust-code\n",
    )
    assert command("fit", "--resume", "--out=run", "--trainer.callbacks=[]")[0] == 0
    assert command(*words, "--out=whole")[0] == 0
    assert outcome(home / "run") == outcome(home / "whole")
