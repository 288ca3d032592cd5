import io
from itertools import count

import pytest
from rich.console import Console
from running import quick_fit

from vrail_pl.callbacks import progress

SHOWN = {"enable_progress_bar": True}


@pytest.fixture(autouse=True)
def a_minute_a_batch(monkeypatch):
    """Three batches make a cycle, so a cycle takes three minutes."""
    batches, clock = count(1), [0.0]
    ended = progress.ProgressDisplay.on_train_batch_end

    def tick(*arguments):
        clock[0] = 60.0 * next(batches)
        ended(*arguments)

    monkeypatch.setattr(progress.ProgressDisplay, "on_train_batch_end", tick)
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])


def test_plain_lines_where_there_is_no_terminal(tmp_path, capsys):
    quick_fit(tmp_path, cycles=3, trainer=SHOWN)
    printed = capsys.readouterr().err
    lines = printed.splitlines()
    assert "\x1b" not in printed
    assert lines[0].startswith("cycle 1/3 | RL stage | ")  # A slow cycle is not silent.
    assert lines[2].startswith("cycle 1/3 | fit R2 ")
    assert lines[2].endswith("| 6:00 left")


def test_a_resumed_run_does_not_count_its_head_start_as_speed(tmp_path, capsys):
    quick_fit(tmp_path, cycles=8)
    quick_fit(tmp_path, cycles=10, resume=True, trainer=SHOWN)
    line = capsys.readouterr().err.splitlines()[2]
    assert line.startswith("cycle 9/10")
    assert line.endswith("| 3:00 left")


def test_a_terminal_gets_a_bar_and_its_cursor_back(tmp_path, monkeypatch):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, force_interactive=True, width=100)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "Console", lambda **_: console)
    quick_fit(tmp_path, cycles=3, trainer=SHOWN)
    drawn = screen.getvalue()
    assert "cycle 3/3 | DL stage" in drawn
    assert "1:00 left" in drawn
    assert drawn.rfind("\x1b[?25h") > drawn.rfind("\x1b[?25l")
