import csv
import os
import shutil
import signal
import threading
import time

import pytest

from vrail_pl import Potential, fit
from vrail_pl.cli import main
from vrail_pl.study import report
from vrail_pl.study.running import run_study


def study(config, out, *more, seeds="0-2"):
    return main(["study", str(config), "--out", str(out), "--seeds", seeds, *map(str, more)])


def results(out, *columns):
    with (out / "results.csv").open() as file:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def finished(walk, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    assert study(walk, out, "--jobs", 1) == 0
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


@pytest.fixture(autouse=True)
def without_plots(finished, monkeypatch):
    """Drawing a report takes longer than these studies do, so only the first has one."""
    monkeypatch.setattr(report, "study_page", lambda _: "")


def test_a_study_leaves_runs_results_and_a_report(finished):
    assert results(finished, "config", "seed", "status") == [("walk", x, "done") for x in "012"]
    assert (finished / "walk/seed_2/last.ckpt").exists()
    assert "Converged" in (finished / "report.html").read_text(encoding="utf-8")


def test_a_run_is_the_same_with_any_number_of_jobs_and_alone(walk, finished, tmp_path, learned):
    run_study([walk], seeds=[2, 1, 0], out=tmp_path / "two", jobs=2)
    fit(walk, seed=2, out=tmp_path / "alone/walk/seed_2", plots=0)
    expected = learned(finished)
    assert len(set(expected.values())) == 6
    assert learned(tmp_path / "two") == expected
    assert learned(tmp_path / "alone") == {k: v for k, v in expected.items() if "seed_2" in k}


def test_running_again_does_only_what_is_missing(in_process, walk, finished, copy, learned):
    shutil.rmtree(copy / "walk/seed_1")
    kept = copy / "walk/seed_0/summary.json"
    written = kept.stat().st_mtime_ns
    assert study(walk, copy, seeds="0,1,3") == 0
    assert kept.stat().st_mtime_ns == written
    assert learned(copy).items() > learned(finished).items()
    assert results(copy, "seed") == [(x,) for x in "0123"]


def test_a_folder_that_no_study_made_is_refused(walk, tmp_path, capsys):
    (tmp_path / "results.csv").write_text("mine")
    assert study(walk, tmp_path) == 2
    assert "already holds results.csv" in capsys.readouterr().err
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["frozen.json", "{seed}.json"])
def test_a_frozen_potential_is_compared_by_content(in_process, walk, tmp_path, capsys, name):
    file, out = tmp_path / name.format(seed=4), tmp_path / "out"
    Potential.flat(1.0, 0.99).save(file)
    assert study(walk, out, "--potential", tmp_path / name, seeds="4") == 0
    assert Potential.load(out / "walk/seed_4/potential.json").constant == 1
    Potential.flat(2.0, 0.99).save(file)
    assert study(walk, out, "--potential", tmp_path / name, seeds="4") == 2
    assert "other settings" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words",
    [
        ["--env", "Nowhere-v0"],
        ["--potential", "missing.json"],
        ["--jobs", "0"],
        ["--jobs", "2", "--scheduler", "tcp://127.0.0.1:1"],
        ["--agent.n_stp", "2"],
    ],
)
def test_bad_input_is_refused_before_anything_is_written(walk, tmp_path, words):
    assert study(walk, tmp_path / "out", *words) == 2
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "[red]the wheels came off"), ("die", "SIGKILL")]
)
def test_a_failed_run_is_reported_and_the_rest_go_on(walk, tmp_path, capsys, fault, cause, request):
    (tmp_path / "fault").write_text(fault)
    out, words = tmp_path / "out", ["--jobs", 1, "--grid", "env.kwargs.fault=fault,none"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        assert study(walk, out, *words, seeds="0") == 1
        assert cause in capsys.readouterr().err
        [failed, done] = results(out, "status", "error")
        assert failed[0] == "failed" and cause in failed[1] and done == ("done", "")

        (tmp_path / "fault").unlink(missing_ok=True)
        request.getfixturevalue("in_process")
        assert study(walk, out, *words, seeds="0") == 0
    assert results(out, "status") == [("done",), ("done",)]
    assert not list(out.rglob("error.txt"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_study_continues_to_the_same_results(
    walk, finished, tmp_path, learned, number, request
):
    fault, out = tmp_path / "fault", tmp_path / "out"
    fault.write_text("wait")

    def interrupt_midway():
        while fault.read_text() != "waiting":
            time.sleep(0.01)
        os.kill(os.getpid(), number)
        time.sleep(0.5)
        fault.unlink()

    threading.Thread(target=interrupt_midway, daemon=True).start()
    words = ["--jobs", 1, "--env.kwargs.fault", fault]
    assert study(walk, out, *words) == 128 + number
    assert not (out / "walk/seed_1").exists() and not list(out.rglob("error.txt"))
    assert (out / "walk/seed_0/last.ckpt").exists()
    request.getfixturevalue("in_process")
    assert study(walk, out, *words) == 0
    assert learned(out) == learned(finished)
