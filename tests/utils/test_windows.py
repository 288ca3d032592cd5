"""What differs on Windows, with its refusals imitated."""

import sys
from pathlib import Path

import pytest

from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.text import command_line


@pytest.fixture
def refusals(monkeypatch):
    """How many more times each file name is found open in another program."""
    counts, replace = {}, Path.replace

    def refusing(self, target):
        if counts.get(target.name):
            counts[target.name] -= 1
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", refusing)
    return counts


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_csv_that_is_open_in_a_spreadsheet_catches_up_once_it_is_closed(refusals, tmp_path):
    write_atomically(tmp_path / "episodes.csv", "1")
    refusals["episodes.csv"] = 1
    with pytest.warns(UserWarning, match="open elsewhere"):
        write_atomically(tmp_path / "episodes.csv", "2")
    assert contents(tmp_path) == {"episodes.csv": "1", "episodes.new.csv": "2"}
    write_atomically(tmp_path / "episodes.csv", "3")
    assert contents(tmp_path) == {"episodes.csv": "3"}


def test_a_checkpoint_waits_for_a_brief_reader(refusals, tmp_path):
    refusals["last.ckpt"] = 2
    write_atomically(tmp_path / "last.ckpt", "1")
    assert contents(tmp_path) == {"last.ckpt": "1"}


@pytest.mark.parametrize(
    ("platform", "line"),
    [("linux", r"fit 'runs\a' 'R&D it'" + "\"'\"'s'"), ("win32", r'fit runs\a "R&D it' + "'s\"")],
)
def test_commands_are_quoted_for_the_systems_shell(platform, line, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert command_line("fit", r"runs\a", "R&D it's") == line
