import html

import pytest

from vrail_pl import Potential
from vrail_pl.agents.schedules import epsilon
from vrail_pl.cli import main
from vrail_pl.config.agent import AgentSettings
from vrail_pl.config.loading import read_tree, resolve_config, shipped_names
from vrail_pl.config.settings import DataSettings, LoopSettings
from vrail_pl.study import report, workers
from vrail_pl.study.paper import claims
from vrail_pl.study.paper.experiments import EXPERIMENTS, LABELS, departures
from vrail_pl.study.paper.verdicts import verdicts
from vrail_pl.study.paper.weights import Weights
from vrail_pl.study.results import Study


@pytest.mark.parametrize("name", ["linear", "quad"])
def test_the_configs_are_appendix_b(name):
    config = resolve_config(f"paper/{name}")
    agent, data, potential = config.agent, config.data, config.potential
    assert (config.cycles, data.rollouts_per_cycle * data.rollout_episodes) == (20, 100)
    assert (agent.gamma, agent.learning_rate, agent.batch_size) == (0.99, 1e-3, 64)
    assert (data.capacity, agent.target_sync_episodes) == (50_000, 10)
    assert (potential.epochs, potential.learning_rate) == (50, 1e-2)
    for t in 0, 100, 1999:
        assert epsilon(agent, t, 200 * t) == max(0.995**t, 0.01)


def test_the_papers_config_leaves_nothing_that_shapes_learning_to_our_defaults():
    stated = read_tree("paper/dqn")
    groups = {"agent": AgentSettings, "data": DataSettings, "loop": LoopSettings}
    unstated = {
        key for name, kind in groups.items() for key in kind.model_fields - stated[name].keys()
    }
    assert unstated == {"class_path", "init_args", "network", "backend", "learning_rate_floor"}


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory, run_here):
    out = tmp_path_factory.mktemp("paper")
    short = "--seeds 3 --steps 300 --evaluation.final_episodes 1 --evaluation.episodes 1"
    quick = "--evaluation.converged_return=-9999 --wandb.mode disabled --jobs 1"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "study_page", lambda _: "")  # It has tests of its own.
        patch.setattr(workers.LocalWorkers, "run", run_here)
        assert main(["reproduce", "--out", str(out), *short.split(), *quick.split()]) == 0
    return out


def test_one_command_runs_every_paper_config_and_shows_every_experiment(reproduced):
    study = Study.load(reproduced)
    shipped = {x.removeprefix("paper/") for x in shipped_names() if x.startswith("paper/")}
    assert shipped < study.groups.keys() == LABELS.keys()
    page = html.unescape((reproduced / "paper.html").read_text(encoding="utf-8"))
    assert all(claims.TITLES[name] in page for name in EXPERIMENTS)
    assert 'href="https://arxiv.org/abs/2506.16014"' in page
    assert "538 / 563 / 594 / 660" in page and "steps 300: every run" in page
    figures = {x.stem for x in (reproduced / "figures").glob("*.png")}
    assert figures > {"figure1", "figure3", "figure4", "figure5-linear", "figure5-quad"}


def test_the_banner_comes_from_the_runs_not_from_the_last_command(written_study):
    found = departures(Study.load(written_study(dqn=[1], linear=[1])))
    assert found["loop.window 2"] == ["dqn", "linear"]
    assert "env.id Taxi-v4" not in found


def test_each_claim_is_judged_by_the_runs(written_study):
    dqn = [*range(100, 108), None, None]
    study = written_study(
        dqn=dqn,
        quad=range(500, 510),
        dqn_walls=dqn,
        transfer=range(1, 11),
        sparse_linear=[None] * 3,
        tanh_global=[None] * 9 + [1],
    )
    assert [x.outcome for x in verdicts(Study.load(study))] == [
        *["Held", "Not run", "Not run", "Not run", "Did not hold"],
        *["Held", "Not run", "Cannot tell", "Held", "Not run"],
    ]


def test_figure_4_trains_under_its_seeds_linear_potential(reproduced):
    pretrained, frozen = (
        Potential.load(reproduced / name / "seed_3/potential.json")
        for name in ("linear", "transfer")
    )
    assert pretrained.linear.any() and (frozen.linear == pretrained.linear).all()


def test_figure_5_has_the_papers_labels(reproduced):
    weights = Weights.of(Study.load(reproduced).groups["quad"])
    assert weights.values.shape == (1, 19, 19)
    assert weights.labels[9:16] == ["col: 4", "P: R", "P: G", "P: Y", "P: B", "P: T", "D: R"]


def test_an_unknown_experiment_is_refused(tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path), "--only", "table2"]) == 2
    assert "no experiment 'table2'. There are table1" in capsys.readouterr().err
