import io
import re
import time

import gymnasium as gym
import numba
from rich.console import Console
from running import quick_fit

from vrail_pl._utils import progress
from vrail_pl.callbacks.base import LoopCallback

SHOWN = {"enable_progress_bar": True}


def test_plain_lines_move_on_inside_a_slow_episode(tmp_path, capsys, monkeypatch):
    class Slow(gym.Wrapper):
        def __init__(self):
            super().__init__(gym.make("MountainCar-v0"))

        def step(self, action):
            time.sleep(0.01)
            return self.env.step(action)

    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.03)
    quick_fit(tmp_path, Slow, steps=25, trainer=SHOWN, evaluation={"final_episodes": None})
    printed = capsys.readouterr().err
    assert "\x1b" not in printed
    assert len({*re.findall(r"^(\d+)/25 steps \| 0 episodes", printed, re.MULTILINE)}) > 3
    assert "evaluating" in printed


def test_a_head_start_is_not_counted_as_speed(monkeypatch, capsys):
    clock, shares = iter([0, 60]), iter([0.8, 0.85])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with progress.ProgressBar(lambda: ("work", next(shares))):
        pass
    assert capsys.readouterr().err == "work\nwork | 3:00 left\n"


def test_a_terminal_gets_a_bar_and_its_cursor_back(tmp_path, monkeypatch):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, force_interactive=True, width=120)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "Console", lambda **_: console)
    run = quick_fit(tmp_path, cycles=3, trainer=SHOWN)
    drawn, summary = screen.getvalue(), run.summary
    assert f"cycle 3/3 | {summary['env_steps']} steps | {summary['episodes']} episodes" in drawn
    assert f"greedy {summary['evaluations'][-1]['mean']:.4g}" in drawn
    assert drawn.rfind("\x1b[?25h") > drawn.rfind("\x1b[?25l")


def test_compiling_is_announced_once_and_the_last_line_is_not_repeated(tmp_path, capsys):
    class Compiling(LoopCallback):
        def on_rollout_end(self, report):
            numba.njit(lambda: 0)()

    quick_fit(tmp_path, cycles=1, trainer=SHOWN, callbacks=[Compiling()])
    assert capsys.readouterr().err.count("Compiling for this processor") == 1
    with progress.ProgressBar(lambda: ("done", 1.0)):
        pass
    assert capsys.readouterr().err == "done\n"
