"""The command, whose plots and W&B logging go through a second process."""

import subprocess
import sys

from running import QUICK_FLAGS, quick_fit
from wandb_files import read_back

SCRIPT = """
import sys
from vrail_pl.callbacks import background
from vrail_pl.cli import main

background._cores = lambda: 2
assert main(sys.argv[1:]) == 0
assert not {"wandb", "scipy.signal"} & set(sys.modules)
from scipy.signal import lfilter
"""


def test_it_logs_and_draws_what_one_process_does(tmp_path):
    flags = ["--env=CartPole-v1", "--cycles=3", "--plots=3", "--wandb.mode=offline"]
    own = [x for x in QUICK_FLAGS if not x.startswith(("--plots", "--wandb"))]
    words = [sys.executable, "-c", SCRIPT, "fit", *own, *flags, "--out", tmp_path / "two"]
    said = subprocess.run(words, check=True, capture_output=True, text=True).stderr
    assert [line[:22] for line in said.splitlines()] == ["W&B is logging offline"]
    quick_fit(tmp_path / "one", cycles=3, plots=3, wandb={"mode": "offline"})

    def outputs(folder):
        logged = read_back(folder)
        rows = [{k: x for k, x in row.items() if not k.startswith("_")} for row in logged.rows]
        pictures = {path.name: path.read_bytes() for path in (folder / "plots").iterdir()}
        numbers = [{k: x for k, x in row.items() if k != "effects_table"} for row in rows]
        return numbers, logged.names, logged.exit.exit_code, pictures

    assert outputs(tmp_path / "two") == outputs(tmp_path / "one")
    assert {"plots/curves", "effects_table", "video"} < read_back(tmp_path / "two").names


def test_the_second_process_needs_no_torch():
    script = """
import sys
from vrail_pl.callbacks import background, plot_writer
from vrail_pl.report import bars, heatmap, lines, panels
sys.exit(" ".join({"torch", "numba", "scipy"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
