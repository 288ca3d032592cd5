"""Adding to a study after its runs, its folder or our defaults have changed."""

import csv
import json
import shutil

import pytest
from running import TESTS

from vrail_pl import InputError, Potential, fit, load_run
from vrail_pl.config import loading
from vrail_pl.study import planning, report
from vrail_pl.study.manifest import learning_settings
from vrail_pl.study.results import Study
from vrail_pl.study.running import run_study

pytestmark = pytest.mark.usefixtures("in_process")
VERSION_1 = TESTS / "fixtures/version_1/study"


@pytest.fixture(autouse=True)
def without_pages(monkeypatch):
    monkeypatch.setattr(report, "study_page", lambda _: "")


@pytest.fixture
def project(walk, home):
    """A project with a study of one seed in it."""
    shutil.copytree(walk.parent, home / "project")
    run_study(["project/walk.yaml"], seeds=[0], out="project/runs/study")
    return home / "project"


def test_a_version_1_study_opens_whole():
    rows = list(csv.DictReader(Study.load(VERSION_1).to_csv().splitlines()))
    released = list(csv.DictReader((VERSION_1 / "results.csv").read_text().splitlines()))
    assert [{key: row[key] for key in released[0]} for row in rows] == released


def test_a_version_1_study_takes_more_seeds_with_its_own_settings(home, capsys):
    shutil.copytree(VERSION_1, "study")
    plain = {"env": "FrozenLake-v1", "steps": 650, "wandb.mode": "disabled"}
    study = run_study({"plain": plain}, seeds=range(3), out="study")
    assert "plain keeps the settings that it was made with" in capsys.readouterr().err
    assert [len(group.rows) for group in study.groups.values()] == [3, 2]
    old, new = (learning_settings(load_run(f"study/plain/seed_{n}").config) for n in (0, 2))
    assert new == old
    assert (new["agent.hidden"], new["agent.epsilon_half_life_steps"]) == ([16], 8000)
    with pytest.raises(InputError, match=r"steps \(650 to 700\). To add to it, give --steps=650"):
        run_study({"plain": plain | {"steps": 700}}, seeds=[3], out="study")


def test_a_shipped_config_may_change_but_another_may_not_take_its_place(walk, home, monkeypatch):
    shipped = shutil.copytree(walk.parent, home / "shipped")
    for module in loading, planning:
        monkeypatch.setattr(module, "SHIPPED", shipped)
    run_study(["walk"], seeds=[0], out="study")
    changed = walk.read_text().replace("batch_size: 8", "batch_size: 4")
    for name in "walk.yaml", "other.yaml":
        (shipped / name).write_text(changed)
    run_study(["walk"], seeds=[1], out="study")
    assert load_run("study/walk/seed_1").config.agent.batch_size == 8
    with pytest.raises(InputError, match=r"agent.batch_size \(8 to 4\)"):
        run_study({"walk": "other"}, seeds=[2], out="study")


@pytest.mark.parametrize("edit", [", batch_size: 4", ""], ids=["changed", "withdrawn"])
def test_an_edit_to_the_users_settings_is_refused_with_the_way_on(edit, project, command):
    before = (project / "runs/study/study.json").read_text()
    config = project / "walk.yaml"
    config.write_text(config.read_text().replace(", batch_size: 8", edit))
    words = ["study", config, "--seeds=1", "--out", project / "runs/study"]
    status, said = command(*words)
    assert (status, "give --agent.batch_size=8." in said) == (2, True)
    assert (project / "runs/study/study.json").read_text() == before
    assert command(*words, "--agent.batch_size=8")[0] == 0


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_study_goes_on_in_a_moved_or_copied_project(carry, version, project, home):
    if version == 1:
        path = project / "runs/study/study.json"
        [(name, entry)] = json.loads(path.read_text())["configs"].items()
        stored = {"format_version": 1, "configs": {name: {"settings": entry["settings"]}}}
        path.write_text(json.dumps(stored))
    carry(project, home / "elsewhere")
    with (home / "elsewhere/walk.py").open("a") as file:
        file.write("ARRIVAL = 100.0\n")
    study = run_study(["elsewhere/walk.yaml"], seeds=[0, 1], out="elsewhere/runs/study")
    assert (study.groups["walk"].column("recent_return") > 10).tolist() == [False, True]


def test_runs_that_a_frozen_potential_guides_are_pooled(walk, home):
    Potential.flat(1.0, 0.99).save(home / "frozen.json")
    settings = {"potential": "frozen.json", "agent.guidance": 0.3}
    study = run_study([walk], seeds=[0], out="study", settings=settings)
    assert [row["status"] for row in study.rows] == ["done"]


def test_other_code_of_the_same_name_is_refused(project, home):
    other = shutil.copytree(project, home / "other")
    with (other / "walk.py").open("a") as file:
        file.write("ARRIVAL = 100.0\n")
    with pytest.raises(InputError, match=r"other settings: env\.id"):
        run_study([other / "walk.yaml"], seeds=[1], out=project / "runs/study")


@pytest.mark.parametrize("has_finished", [True, False])
def test_an_extended_seed_is_neither_pooled_nor_touched(has_finished, project, command):
    out = project / "runs/study"
    fit(out=out / "walk/seed_0", resume=True, cycles=3, trust_code=True)
    if not has_finished:
        (out / "walk/seed_0/summary.json").unlink()
    checkpoint = (out / "walk/seed_0/last.ckpt").read_bytes()
    status, said = command("study", project / "walk.yaml", "--seeds=0-1", "--out", out)
    assert status == 0 and "walk/seed_0 is left out, since it was continued with cycles 3" in said
    rows = csv.DictReader((out / "results.csv").read_text().splitlines())
    assert [(row["seed"], row["status"]) for row in rows] == [("1", "done"), ("0", "extended")]
    assert [row["seed"] for row in Study.load(out).rows] == [1]
    assert (out / "walk/seed_0/last.ckpt").read_bytes() == checkpoint
