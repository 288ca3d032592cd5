import json
import socket
import subprocess
import sys
import time

import pytest

from vrail_pl import Potential, load_run
from vrail_pl.cli import main
from vrail_pl.study.running import run_study
from vrail_pl.study.tuning.running import tune

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """The address of a real scheduler with two worker processes, each in a folder of its own."""
    processes = []

    def start(name, *words):
        (tmp_path / name).mkdir()
        command = [sys.executable, "-m", *words, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=tmp_path / name))

    try:
        card = tmp_path / "scheduler.json"
        start("scheduler", "distributed.cli.dask_scheduler", "--port=0", f"--scheduler-file={card}")
        while not (card.exists() and card.read_text().strip().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.05)
        address = json.loads(card.read_text())["address"]
        for name in "worker_a", "worker_b":
            # With two threads, two runs could meet in one process.
            options = ["--no-nanny", "--nthreads=2", f"--local-directory={tmp_path / name}"]
            start(name, "distributed.cli.dask_worker", address, *options)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.usefixtures("in_process")
def test_a_cluster_that_loses_a_worker_gives_the_local_results(walk, cluster, tmp_path, learned):
    address, workers = cluster
    fault, log, frozen = tmp_path / "fault", tmp_path / "log", tmp_path / "frozen.json"
    Potential.flat(3.0, 0.99).save(frozen)
    options = {"seeds": range(3), "grid": {"potential.file": [None, "frozen.json"]}}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        run_study([walk], out="local", jobs=1, **options)
        fault.write_text("die")
        watched = {"env.kwargs": {"fault": str(fault), "log": str(log)}}
        study = run_study([walk], out="remote", scheduler=address, settings=watched, **options)

    assert not study.failed and len(study.rows) == 6
    assert learned(tmp_path / "remote") == learned(tmp_path / "local")
    assert [worker.poll() for worker in workers].count(None) == 1
    # Workers ran their own copies of the environment, yet the runs name the user's files.
    copies = [line.split(maxsplit=1)[1] for line in log.read_text().splitlines()]
    assert len(copies) > 6 and all(x.startswith(str(tmp_path / "worker_")) for x in copies)
    folder = tmp_path / "remote/walk,potential.file=frozen.json/seed_0"
    config = load_run(folder).config
    assert (config.env.id, config.potential.file) == (f"{walk.parent}/walk.py:Walk", str(frozen))
    assert str(frozen) in (folder / "config.yaml").read_text()

    # Tuning resumes a trial on whichever worker is free, so its folder has to travel there.
    options = {"trials": 1, "confirm_seeds": 4, "space": {"agent.gamma": [0.5, 0.6]}}
    tuning = tune(walk, out=tmp_path / "tuning", scheduler=address, **options, **watched)
    summary = json.loads((tmp_path / "tuning/trials/0/summary.json").read_text())
    assert summary["env_steps"] == tuning.steps and all(tuning.confirmation.tuned)

    fault.write_text("raise")
    study = run_study([walk], seeds=[0], out=tmp_path / "bad", scheduler=address, settings=watched)
    assert "the wheels came off" in study.failed[0]["error"]


def test_a_scheduler_that_does_not_answer_is_bad_input(walk, tmp_path, capsys):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert main(["study", str(walk), "--out", str(tmp_path), "--scheduler", address]) == 2
    assert f"Cannot reach a Dask scheduler at '{address}'" in capsys.readouterr().err
