"""Every release opens and resumes the run folders of earlier ones, on any processor."""

import json
import shutil

import numpy as np
import pytest
from running import TESTS

from vrail_pl import InputError, Potential, fit, load_run
from vrail_pl.agents.protocol import agent_values
from vrail_pl.training.loop import FORMAT_VERSION

FIXTURES = TESTS / "fixtures"
FOLDERS = sorted(path.parent for path in FIXTURES.glob("version_*/*/last.ckpt"))
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda x: f"{x.parent.name}/{x.name}")


def test_every_format_version_has_a_fixture():
    assert {x.parent.name for x in FOLDERS} == {f"version_{n + 1}" for n in range(FORMAT_VERSION)}


@each_folder
def test_it_gives_the_answers_that_it_gave(folder):
    run = load_run(folder)
    from_file = Potential.load(folder / "potential.json").over(run.task.features)
    for answer in json.loads((folder / "answers.json").read_text()):
        observation = answer["obs"]
        np.testing.assert_allclose(run.q_values(observation), answer["q_values"], 1e-4, 1e-4)
        assert run.potential(observation) == pytest.approx(answer["potential"])
        assert from_file.at(run.reader.read(observation)) == pytest.approx(answer["potential"])


@pytest.mark.parametrize("name", ["cartpole", "taxi"])
def test_a_best_checkpoint_of_version_1_gets_the_potential_of_its_own_values(name):
    best = load_run(FIXTURES / "version_1" / name, best=True)
    states = best.replay.states(best.replay.left_slots())
    values = agent_values(best.agent, states)
    fitted, trailing = best.potential_function, best.loop.potential_function()
    errors = [np.abs(potential(states.values) - values).mean() for potential in (fitted, trailing)]
    assert errors[0] < 0.3 * errors[1]
    assert best.exported_potential.source["env_steps"] == best.moment["env_steps"]


@each_folder
def test_it_resumes_from_where_it_stopped(folder, tmp_path):
    """Later episodes are not compared: other processors round differently."""
    before = json.loads((folder / "summary.json").read_text())
    copy = shutil.copytree(folder, tmp_path / "run")
    after = fit(out=copy, resume=True, steps=before["env_steps"] + 350).summary
    assert (copy / "episodes.csv").read_text().startswith((folder / "episodes.csv").read_text())
    assert after["env_steps"] == before["env_steps"] + 350
    assert after["updates"] > before["updates"]
    assert after["cycles"] > before["cycles"]
    assert after["evaluations"][: before["cycles"]] == before["evaluations"]


def test_a_setting_that_is_newer_than_the_run_cannot_change_on_resuming(tmp_path):
    folder = FOLDERS[0]
    assert "guidance" not in (folder / "config.yaml").read_text()
    copy = shutil.copytree(folder, tmp_path / "run")
    with pytest.raises(InputError, match=r"guidance_half_life_steps \(4000 to 7\)"):
        fit(out=copy, resume=True, agent={"guidance_half_life_steps": 7})
