"""The real W&B client against a stand-in server on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import psutil
import pytest
import pytorch_lightning as pl
import wandb
from running import QUICK, QUICK_FLAGS, TESTS, TOYS, quick_fit
from wandb_server import API_KEY, USER, Server

from vrail_pl import InputError
from vrail_pl.callbacks import wandb_session
from vrail_pl.config.loading import resolve_config
from vrail_pl.config.yaml_text import parse_yaml
from vrail_pl.study import report
from vrail_pl.study.running import run_study

AUTO = {"mode": "auto"}
FLAGS = [*(x for x in QUICK_FLAGS if not x.startswith("--wandb")), "--cycles=1"]


@pytest.fixture
def server(home, monkeypatch):
    """A user who has run `wandb login` for a self-hosted server, which is keyed by its port."""
    wandb.teardown()
    with Server() as stand_in:
        (home / "netrc").write_text(f"machine {stand_in.host} login user password {API_KEY}")
        before = dict(os.environ)
        for name in [x for x in before if x.startswith("WANDB_")]:
            del os.environ[name]
        quiet = ["X_DISABLE_STATS", "X_DISABLE_META", "X_DISABLE_MACHINE_INFO", "SILENT"]
        os.environ.update(
            {f"WANDB_{name}": "true" for name in quiet},
            **{f"WANDB_{name}_DIR": str(home / name) for name in ("CONFIG", "CACHE", "DATA")},
            WANDB_BASE_URL=stand_in.url,
            WANDB_ERROR_REPORTING="false",
            WANDB_CONSOLE="off",
            NETRC=str(home / "netrc"),
        )
        monkeypatch.setattr(wandb_session, "_failed_at", {})
        monkeypatch.setattr(wandb_session, "_used_ids", set())
        yield stand_in
        wandb.teardown()
        os.environ.clear()
        os.environ.update(before)
        stand_in.shutdown()


def logged_fit(out, env="CartPole-v1", wandb=AUTO, **settings):
    return quick_fit(out, env, wandb=wandb, **{"cycles": 1, **settings})


def returns(run):
    return [row["train/return"] for row in run.rows if "train/return" in row]


def config_of(run):
    return {key: entry["value"] for key, entry in json.loads(run.fields["config"]).items()}


def test_a_run_arrives_with_its_results_and_no_credential_or_local_path(server, home):
    key = "k3y-for-the-simulator"
    wrapper = {
        "class_path": "keyed.py:Keyed",
        "init_args": {"api_key": key, "map": f"{home}/a.map"},
    }
    (home / "keyed.py").write_text("def Keyed(env, **_):\n    return env\n")
    env = {"id": "CartPole-v1", "wrappers": [wrapper]}
    trained = logged_fit(
        "run",
        env,
        wandb={**AUTO, "project": "team/mine"},
        plots=1,
        cycles=30,
        evaluation={"every_cycles": None},
    )
    [(path, run)] = server.runs.items()
    assert path.startswith("team/mine/") and run.exit_code == 0 and returns(run)
    assert run.summary["final/greedy_return"] == trained.summary["greedy_return"]["mean"]
    assert config_of(run)["env"]["wrappers"] == [
        {"class_path": "keyed.py:Keyed", "init_args": {"api_key": "<credential>", "map": "a.map"}}
    ]
    assert "potential" in [artifact["artifactTypeName"] for artifact in server.artifacts]
    assert server.uploads[run.summary["video"]["path"]].startswith(b"GIF")
    sent = b"".join(server.traffic)
    assert [x for x in (key, home, TESTS.parent, sys.prefix) if os.fsencode(x) in sent] == []


@pytest.mark.parametrize(
    ("variable", "is_logged_in", "found"),
    [(None, False, "offline"), ("offline", True, "offline"), ("disabled", True, None)],
)
def test_the_automatic_mode_stays_local(variable, is_logged_in, found, server, home):
    os.environ.update({"WANDB_MODE": variable} if variable else {})
    if not is_logged_in:
        (home / "netrc").unlink()
    logged_fit("run")
    folders = [x.name.partition("-")[0] for x in home.glob("run/wandb/*run-*")]
    assert (server.traffic, folders) == ([], [found] if found else [])


def test_online_without_credentials_is_refused(server, home):
    (home / "netrc").unlink()
    with pytest.raises(InputError, match="wandb login"):
        logged_fit("run", wandb={"mode": "online"})


def test_a_login_from_before_the_default_host_changed_counts(server, home):
    os.environ["WANDB_MODE"] = "offline"
    del os.environ["WANDB_BASE_URL"]
    assert not wandb_session.has_credentials()
    (home / "netrc").write_text(f"machine api.wandb.ai login user password {API_KEY}")
    assert wandb_session.has_credentials()


@pytest.mark.parametrize("settings", [{"project": "a:b"}, {"project": "a/b", "entity": "c"}])
def test_a_project_that_wandb_would_drop_is_refused(settings):
    with pytest.raises(InputError, match="project"):
        resolve_config({"wandb": settings})


def test_resuming_continues_the_run_in_its_project_and_a_copy_starts_another(server):
    os.environ.update(WANDB_PROJECT="first", WANDB_ENTITY="team")
    logged_fit("run")
    [(path, run)] = server.runs.items()
    del os.environ["WANDB_PROJECT"], os.environ["WANDB_ENTITY"]
    wandb.teardown()
    shutil.copytree("run", "copy")
    shutil.move("run", "moved")
    rows = len(run.rows)
    logged_fit("copy", resume=True, cycles=2)
    assert (len(server.runs), len(run.rows)) == (2, rows)
    logged_fit("moved", resume=True, cycles=2)
    assert path.startswith("team/first/") and len(server.runs) == 2 and len(run.rows) > rows


def test_a_relative_folder_keeps_its_logs_when_the_working_directory_changes(server, home):
    logged_fit("first", wandb={"mode": "offline"})
    (home / "elsewhere").mkdir()
    os.chdir("elsewhere")
    logged_fit("second", wandb={"mode": "offline"})
    [log] = home.glob("**/second/wandb/offline-run-*/*.wandb")
    assert log.is_relative_to(home / "elsewhere") and b"train/return" in log.read_bytes()


def test_a_server_that_is_down_is_waited_for_once(server, home, capsys):
    server.is_down, os.environ["WANDB_INIT_TIMEOUT"] = True, "0.5"
    for name in "ab":
        logged_fit(name)
    assert capsys.readouterr().err.count("did not connect") == 1
    assert len(list(home.glob("?/wandb/offline-run-*/*.wandb"))) == 2


def test_inside_the_users_run_it_logs_there_and_leaves_it_open(server):
    with wandb.init(config={"seed": "theirs"}) as own:
        logged_fit("run")
        logged_fit("private", seed=1, wandb={"mode": "offline"})
        assert wandb.run is own
        own.log({"mine": 1})
    [run] = server.runs.values()
    assert returns(run) and run.rows[-1]["mine"] == 1 and "final/greedy_return" in run.summary
    assert (config_of(run)["seed"], config_of(run)["vrail"]["seed"]) == ("theirs", 0)


def test_a_wandb_logger_of_the_users_gets_each_row_once(server):
    logged_fit("run", trainer={"logger": [pl.loggers.WandbLogger(project="theirs")]})
    wandb.finish()
    [run] = server.runs.values()
    episodes = [row["episode"] for row in run.rows if "train/return" in row]
    assert episodes and len(episodes) == len(set(episodes))


def test_a_sweep_over_a_function(server):
    def trial():
        if os.environ["WANDB_RUN_ID"] == "own":
            with wandb.init() as own:
                logged_fit("own", **own.config)
        else:
            for seed in 0, 1:
                logged_fit(f"bare{seed}", seed=seed)

    server.trials = [("own", {"agent.gamma": 0.5, "agent.max_grad_norm": None}), ("bare", {})]
    wandb.agent("sweep1", trial, entity=USER, project="sweeps", count=2)
    runs = {path.removeprefix(f"{USER}/sweeps/"): run for path, run in server.runs.items()}
    assert len(runs) == 3 and all(map(returns, runs.values()))
    assert config_of(runs["own"])["vrail"]["agent"]["gamma"] == 0.5
    assert runs["bare"].fields["sweep"] == "sweep1"


def test_the_shipped_sweep_under_wandbs_own_agent(server):
    server.sweep = parse_yaml((TESTS.parent / "sweeps/cartpole.yaml").read_text(), "sweep")
    chosen = {
        name: x.get("value", x.get("min") or x.get("values", [0])[0])
        for name, x in server.sweep["parameters"].items()
    }
    server.trials = [("trial1", chosen | {"steps": 300})]
    agent = [sys.executable, "-m", "wandb", "agent", "--count=1", f"{USER}/sweeps/sweep1"]
    subprocess.run(agent, check=True, timeout=120)
    run = server.runs[f"{USER}/sweeps/trial1"]
    assert run.fields["sweep"] == "sweep1" and server.sweep["metric"]["name"] in run.summary
    agent = config_of(run)["agent"]
    assert (agent["hidden"], agent["max_grad_norm"]) == ([32, 32], None)


def test_a_studys_runs_have_their_own_ids_and_job_types_that_fit(server, monkeypatch):
    monkeypatch.setattr(report, "study_page", lambda _: "")
    os.environ.update(WANDB_RUN_ID="trial1", WANDB_SWEEP_ID="sweep1")
    grid = {"env": [f"{TOYS}:Matching"], "agent.gamma": [0.5, 0.6], "agent.learning_rate": [1e-3]}
    configs = {"a_config_with_a_long_name": {**QUICK, "cycles": 1, "wandb": AUTO}}
    monkeypatch.setattr("vrail_pl.study.planning._MAX_NAME", 250)
    assert not run_study(configs, seeds=[0], grid=grid, out="study", jobs=1).failed
    assert len({run.fields["jobType"] for run in server.runs.values() if returns(run)}) == 2
    assert not any(path.endswith("trial1") for path in server.runs)
    assert TESTS.name + "_toy_envs" not in b"".join(server.traffic).decode()


def test_sigterm_to_every_process_of_the_job_ends_without_a_traceback(server):
    words = ["-m", "vrail_pl", "fit", "--env=CartPole-v1", "--out=run", *FLAGS, "--cycles=100000"]
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True) as job:
        try:
            while not Path("run/last.ckpt").exists() and job.poll() is None:
                time.sleep(0.05)
            for process in [*psutil.Process(job.pid).children(recursive=True), job]:
                process.send_signal(signal.SIGTERM)
            said = job.communicate(timeout=45)[1]
        finally:
            job.kill()
    assert (job.returncode, "Traceback" in said) == (143, False), said


def test_the_dashboard_command(server, home, command, monkeypatch):
    api = pytest.importorskip("wandb_workspaces.workspaces._api")
    upsert = MagicMock(return_value={"upsertView": {"view": {"name": "nw-abc-v", "id": "1"}}})
    monkeypatch.setattr(api, "upsert_view2", upsert)
    status, printed = command("dashboard", "--project", "team/mine")
    assert (status, "/team/mine" in printed) == (0, True)
    assert "crossing/-10" in upsert.call_args.args[0].spec.model_dump_json()

    upsert.side_effect = ConnectionError("no route")
    status, printed = command("dashboard", "--entity", "team")
    assert (status, "no route" in printed) == (2, True)

    wandb.teardown()
    (home / "netrc").unlink()
    status, printed = command("dashboard")
    assert (status, "wandb login" in printed) == (2, True)
