import json
import math
import os
import signal

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from vrail_pl import InputError, fit
from vrail_pl._utils.errors import TrainingError
from vrail_pl.config.loading import flattened, read_tree, resolve_config
from vrail_pl.study import workers
from vrail_pl.study.tuning import running, stages
from vrail_pl.study.tuning.confirmation import Confirmation
from vrail_pl.study.tuning.running import tune
from vrail_pl.study.tuning.scoring import Result
from vrail_pl.study.tuning.space import BUILT_IN, Space

RECALL = '''
import gymnasium as gym
import numpy as np


class Recall(gym.Env):
    """Pays for repeating the cue of the step before, so it takes a history to beat 5 of 10."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues = self.np_random.integers(2, size=12).tolist()
        self.cues[-1] = self.cues[-2]
        return np.float32([self.cues[-2]]), {}

    def step(self, action):
        reward = float(action == self.cues.pop())
        return np.float32([self.cues[-2]]), reward, len(self.cues) == 2, False, {}
'''
SMALL = {
    "env": "recall.py:Recall",
    "agent": {"hidden": [16], "warmup_steps": 30, "updates_per_step": 1, "average_steps": None},
    "agent.gamma": 0.1,
    "agent.learning_rate": 0.01,
    "data.rollout_steps": 100,
    "potential.form": "none",
}


def test_it_finds_that_a_task_needs_memory_and_fit_takes_the_result(in_process, command, home):
    (home / "recall.py").write_text(RECALL)
    (home / "small.yaml").write_text(json.dumps(SMALL))
    (home / "space.yaml").write_text("features: {history: [1, 2]}")
    words = "--config small.yaml --space space.yaml --trials 5 --confirm-seeds 4 --steps 900"
    status, said = command("tune", *words.split(), "--out=out")
    assert status == 0 and "Better settings: features.history 2. On 4 fresh seeds" in said
    assert "features.history" in (home / "out/tuning.html").read_text(encoding="utf-8")
    assert not list(home.glob("out/trials/*/*.ckpt"))
    run = fit("out/best.yaml", out="run", plots=0, wandb={"mode": "disabled"})
    assert run.summary["greedy_return"]["mean"] > 9


class Simulation:
    """Stands in for training, with a clock. A run's returns are `quality(config)` plus noise."""

    def __init__(self):
        self.now, self.jobs, self.steps = 0.0, [], {}
        self.quality = lambda config: 0.0
        self.seconds_a_step = 1e-3

    def attempt(self, job):
        config, steps = job.config, job.config.steps
        self.jobs.append(job)
        quality = self.quality(config)
        self.now += self.seconds_a_step * (steps - self.steps.get(job.folder, 0))
        self.steps[job.folder] = steps
        if isinstance(quality, str):
            return quality
        noise = np.random.default_rng([config.seed, *repr(config.agent).encode()]).normal()
        summary = {
            "env_steps": steps,
            "episodes": steps // 10,
            "cycles": steps // 500,
            "train_seconds": self.seconds_a_step * steps,
            "evaluations": [{"env_steps": 1, "mean": -20.0}],
            "greedy_return": {"mean": quality + noise},
            "verdict": {"outcome": "learned"},
        }
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / "summary.json").write_text(json.dumps(summary))
        return None

    def seeds(self, stage):
        return {job.config.seed for job in self.jobs if stage in job.folder.parts}


@pytest.fixture
def simulation(in_process, home, monkeypatch):
    made = Simulation()
    monkeypatch.setattr(workers, "attempt", made.attempt)
    for module in "search", "stages", "running":
        monkeypatch.setattr(f"vrail_pl.study.tuning.{module}.monotonic", lambda: made.now)
    return made


def tuned(out="out", **options):
    return tune(out=out, **{"env": "CartPole-v1", "jobs": 1, **options})


def needs_two_changes(config):
    return 5.0 * (config.features.history == 2) + 5.0 * (config.agent.gamma == 0.9)


def test_it_keeps_to_its_time_prunes_and_confirms_on_fresh_seeds(simulation, home):
    simulation.quality = needs_two_changes
    tuning = tuned(minutes=5)
    assert 200 < simulation.now <= 300
    assert tuning.changes.items() >= {"features.history": 2, "agent.gamma": 0.9}.items()
    assert dict(flattened(read_tree(tuning.best))) == {"env.id": "CartPole-v1", **tuning.changes}
    ends = [steps for folder, steps in simulation.steps.items() if "trials" in folder.parts]
    assert np.median(ends) < tuning.steps == max(ends)
    fresh = simulation.seeds("confirmation")
    assert len(fresh) >= 8 and not fresh & (
        simulation.seeds("trials") | simulation.seeds("finalists")
    )
    page = (home / "out/tuning.html").read_text(encoding="utf-8")
    ranking = sorted(BUILT_IN, key=page[page.index("Which settings mattered") :].index)
    assert set(ranking[:2]) == {"features.history", "agent.gamma"}


def test_a_winner_that_was_only_lucky_is_not_recommended(simulation):
    def flattered_by_the_search(config):
        is_fresh = config.seed >= stages._FRESH_SEEDS
        return (config.agent.gamma == 0.9) * (-1.0 if is_fresh else 9.0)

    simulation.quality = flattered_by_the_search
    tuning = tuned(trials=6, **{"agent.n_step": 2})
    assert tuning.changes == {} and tuning.conclusion.startswith("Keep the starting settings")
    assert read_tree(tuning.best) == {"env": {"id": "CartPole-v1"}, "agent": {"n_step": 2}}


def run(*returns):
    return Result(np.arange(1.0, len(returns) + 1), np.array(returns, float), 1.0, False, 1, 1)


def test_equal_settings_are_seldom_told_apart():
    draws = np.random.default_rng(0).normal(size=(400, 2, 8))
    found = [
        Confirmation(*([run(-9, x) for x in side] for side in draw)).is_better for draw in draws
    ]
    assert 0 < np.mean(found) < 0.04


@pytest.mark.parametrize(
    ("tuned_runs", "is_better"),
    [
        ([run(0, 100, 100, 100)] * 10, True),
        ([run(0, 100, 100, 95)] * 10, False),
        ([run(0, 100, 100, 100)] * 9 + [run(0, 100, 100, 0)], False),
        ([run(0, 100, 100, 100)] * 9 + [None], False),
    ],
    ids=["sooner", "sooner but lower", "collapses on one seed", "fails on one seed"],
)
def test_speed_does_not_excuse_a_worse_end(tuned_runs, is_better):
    assert Confirmation([run(0, 0, 0, 100)] * 10, tuned_runs).is_better == is_better


@pytest.mark.parametrize(("end", "has_speed"), [(95, True), (10, False)])
def test_the_conclusion_gives_the_speed_unless_the_start_was_stuck(end, has_speed):
    found = Confirmation([run(0, 0, 0, end)] * 10, [run(0, 100, 100, 100)] * 10).sentence()
    assert f"100 against {end}" in found and ("in 2 steps against 4" in found) == has_speed


@pytest.mark.parametrize("stage", ["pilot", "trials", "finalists", "confirmation"])
def test_it_continues_after_a_stop_in_any_stage(stage, simulation, home):
    def improving(config):
        return 3.0 * config.features.history + 20 * (config.agent.gamma < 0.95)

    def stopping(config):
        if len(simulation.seeds(stage)) == (1 if stage == "pilot" else 2):
            os.kill(os.getpid(), signal.SIGTERM)
        return improving(config)

    simulation.quality = stopping
    with pytest.raises(KeyboardInterrupt):
        tuned(trials=8)
    with (home / "out/optuna.log").open("a") as journal:
        journal.write('{"op_code": 4, "worker')  # As a kill would leave it.
    simulation.quality = improving
    first = tuned(trials=8)
    assert first.changes and len(simulation.seeds("trials")) == 8 + (stage == "trials")

    simulation.jobs.clear()
    assert tuned(trials=8).conclusion == first.conclusion and not simulation.jobs
    tuned(trials=10)
    assert len(simulation.seeds("trials")) == 2
    with pytest.raises(InputError, match=r"other values of agent\.n_step"):
        tuned(trials=10, agent={"n_step": 2})


def test_failing_trials_are_listed_but_a_failing_start_is_an_error(simulation, home):
    simulation.quality = lambda config: "<b>diverged" if config.features.history > 1 else 0.0
    assert "No trial with other settings" in tuned(trials=2).conclusion
    assert "&lt;b&gt;diverged" in (home / "out/tuning.html").read_text(encoding="utf-8")
    with pytest.raises(TrainingError, match="starting settings do not train: <b>diverged"):
        tuned("other", trials=2, features={"history": 2})


def test_the_built_in_space_is_whole_and_leaves_out_what_cannot_apply():
    config = resolve_config({"env": "CartPole-v1"})
    assert Space.built_in(config, ()).distributions.keys() == BUILT_IN.keys()
    own = resolve_config(config, {"agent.network": "mine:Network"})
    assert Space.built_in(own, ["agent.gamma"]).left_out.keys() == {"agent.gamma", "agent.hidden"}


def test_a_users_space_has_choices_and_ranges(simulation):
    space = {
        "agent": {"hidden": [[8], [8, 8]], "n_step": {"low": 1, "high": 5}},
        "agent.curiosity": {"low": 0, "high": 1},
        "agent.learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
    }
    assert list(Space.given(space, resolve_config(), ()).distributions.values()) == [
        CategoricalDistribution(["[8]", "[8, 8]"]),
        IntDistribution(1, 5),
        FloatDistribution(0, 1),
        FloatDistribution(1e-4, 1e-2, log=True),
    ]
    simulation.quality = lambda config: 20 - 10 * abs(math.log10(config.agent.learning_rate) + 2.3)
    assert 2e-3 < tuned(space=space, trials=25).changes["agent.learning_rate"] <= 1e-2
    storage = optuna.storages.JournalStorage(
        optuna.storages.journal.JournalFileBackend("out/optuna.log")
    )
    assert len(optuna.load_study(study_name=None, storage=storage).trials) == 25


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"env": "Nowhere-v0"}, "Unknown environment"),
        ({"minutes": 0}, "above 0"),
        ({"confirm_seeds": 2}, "the fewest that can tell"),
        ({"space": {"agent.gama": [0.9, 0.99]}}, "Did you mean agent.gamma"),
        ({"space": {"agent.gamma": [0.9, 2]}}, "agent.gamma is '2'"),
        ({"space": {"agent.gamma": 0.9}}, "two or more values"),
        ({"space": {"agent.gamma": {"low": 0, "high": 1, "log": True}}}, "log scale"),
        ({"space": {"steps": [1, 2]}}, "cannot be tuned"),
        ({"space": {"env.kwargs.api_key": ["a", "b"]}}, "credentials"),
        ({"space": {"agent.gamma": [0.9, 1]}, "agent.gamma": 0.5}, "both in the space"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, cause, home):
    with pytest.raises(InputError, match=cause):
        tuned(**options)
    assert not (home / "out").exists()


def test_a_folder_with_other_files_is_refused(home):
    (home / running.BEST).write_text("mine")
    with pytest.raises(InputError, match=r"already holds best\.yaml"):
        tuned(".")
