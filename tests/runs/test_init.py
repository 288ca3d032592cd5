"""Starting a run from another run's agent."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from running import QUICK, QUICK_FLAGS, TESTS, outcome, quick_fit
from scripted import QUIET, scripted_fit

from vrail_pl import InputError, fit, load_run
from vrail_pl.agents.evaluation import Played
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.training.moments import Moment
from vrail_pl.training.race import race, ranked


class AtTheStart(LoopCallback):
    def __init__(self, states=None):
        self.states = states

    def on_train_start(self, *_):
        agent = self.loop.agent
        self.q_values = self.states and agent.q_values(self.states)
        self.replay, self.tries = len(self.data.buffer), int(agent.counts.tries.sum())
        self.clock = agent.counters.steps


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return quick_fit(tmp_path_factory.mktemp("source"), steps=600, agent={"hidden": [24, 24]})


@pytest.mark.parametrize(
    "change",
    [
        {"agent": {"learning_rate": 1e-4}},
        {"env": {"kwargs": {"sutton_barto_reward": True}}},
        {"env": "CartPole-v0"},
        {"potential": {"form": "none"}},
        {"potential": {"form": "linear"}},
    ],
)
def test_init_starts_with_the_sources_values_and_settings(change, source, tmp_path):
    states = source.replay.states(source.replay.left_slots())
    start, expected = AtTheStart(states), source.agent.q_values(states)
    run = fit(QUICK, init=source.folder, steps=50, out=tmp_path, callbacks=[start], **change)
    assert (run.config.agent.hidden, run.summary["env_steps"]) == ((24, 24), 50)
    assert (start.q_values.argmax(1) == expected.argmax(1)).mean() > 0.99
    assert np.abs(start.q_values - expected).mean() < 0.05 * np.abs(expected).mean()


def test_init_never_hands_over_worse_than_it_began_with(tmp_path):
    scripted_fit(tmp_path / "source", 50, good=(50, 50))
    run = fit(QUIET, init=tmp_path / "source", steps=700, out=tmp_path / "run", trust_code=True)
    assert (run.moment["env_steps"], run.summary["greedy_return"]["mean"]) == (0, 10)
    assert run.potential(0) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("leads", "is_replaced"),
    [([0] * 9, False), ([3, -2, 4, -2, 1], False), ([3, 1, 4, 0, 1], True)],
    ids=["a tie", "a lead that may be luck", "a clear lead"],
)
def test_only_a_clear_lead_replaces_the_initial_policy(leads, is_replaced):
    initial, trained = Moment(0, 0, {}, returns=[0] * len(leads)), Moment(1, 9, {}, returns=leads)
    assert ranked([trained, initial])[0] is (trained if is_replaced else initial)


def test_a_bad_first_episode_does_not_put_the_initial_policy_out():
    def play(moment, episode, left):
        is_initial = moment.env_steps == 0
        return Played(float(is_initial == (episode > 0)), min(10, left), cut_off=left < 10)

    assert race([Moment(0, step, {}) for step in range(6)], play, 180).env_steps == 0


class Corridor(gym.Env):
    """Its class attributes stand for edits to its code, which no setting shows."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)
    prize, slip, ends = 1.0, 0.1, True

    def __init__(self, label=""):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 0
        return 0, {}

    def step(self, action):
        self.cell += int(action and self.np_random.random() > self.slip)
        self.time, arrived = self.time + 1, self.cell == 5
        return (
            self.cell,
            self.prize * arrived,
            arrived and self.ends,
            arrived or self.time == 12,
            {},
        )


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    return quick_fit(tmp_path_factory.mktemp("corridor"), Corridor, steps=1000)


@pytest.mark.parametrize(
    ("edit", "change", "is_carried"),
    [
        ({}, {"agent": {"gamma": 0.9}, "seed": 5}, True),
        ({"prize": 2.0}, {}, False),
        ({"slip": 0.3}, {}, False),
        ({"ends": False}, {}, False),
        ({}, {"env.kwargs": {"label": "other"}}, False),
        ({}, {"data": {"capacity": 100}}, False),
    ],
)
def test_the_replay_is_carried_over_only_if_it_still_holds(
    edit, change, is_carried, corridor, tmp_path, monkeypatch
):
    for name, value in edit.items():
        monkeypatch.setattr(Corridor, name, value)
    settings = {"init": corridor.folder, "steps": 60, "trust_code": True, **change}
    run = fit(QUICK, out=tmp_path, callbacks=[start := AtTheStart()], **settings)
    assert start.replay == len(corridor.replay) * is_carried
    # Otherwise every action is worth trying again, and there is too little to learn from yet.
    assert (start.tries > 0, run.summary["updates"] > 0) == (is_carried, is_carried)
    assert len(run.replay) > start.replay


@pytest.mark.parametrize("steps", [24, 25])
def test_the_replay_is_carried_over_however_its_last_episode_ended(steps, tmp_path):
    env = {"id": "MountainCar-v0", "max_episode_steps": 8}
    first = quick_fit(tmp_path / "first", env, steps=steps)
    second = fit(QUICK, init=first.folder, steps=20, seed=1, out=tmp_path / "second")
    third = fit(QUICK, init=second.folder, steps=10, out=tmp_path / "third")
    assert len(third.replay.rewards()) == steps + 30


def test_the_replay_of_several_copies_is_carried_over(tmp_path):
    first = quick_fit(tmp_path / "first", steps=600, envs=2)
    second = fit(QUICK, init=first.folder, steps=100, envs=2, out=tmp_path / "second")
    assert len(second.replay.rewards()) == 700


def test_a_changed_environment_winds_the_learning_rate_back_but_not_epsilon(tmp_path):
    old = quick_fit(tmp_path / "old", Corridor, steps=6000, agent={"updates_per_step": 0.01})
    assert old.agent.counters.steps > 4096
    env, start = {"id": Corridor, "kwargs": {"label": "other"}}, AtTheStart()
    new = fit(QUICK, init=old.folder, env=env, steps=50, out=tmp_path / "new", callbacks=[start])
    assert (start.clock, new.episodes[0].epsilon) == (4096, old.episodes[-1].epsilon)


@pytest.mark.parametrize("name", ["cartpole", "taxi"])
def test_a_source_of_version_1_keeps_its_schedules_and_replay(name, tmp_path):
    old, start = load_run(TESTS / "fixtures/version_1" / name), AtTheStart()
    run = fit(QUIET, init=old.folder, steps=50, out=tmp_path, callbacks=[start])
    assert (start.clock, start.replay) == (old.summary["env_steps"], len(old.replay))
    assert run.summary["updates"] > 0


def test_a_run_that_began_with_init_resumes_without_its_source(source, command, home):
    shutil.copytree(source.folder, "source")
    for out, steps in ("whole", 200), ("parts", 90):
        words = "--init=source", f"--out={out}", f"--steps={steps}", *QUICK_FLAGS
        assert command("fit", *words)[0] == 0
    shutil.rmtree("source")
    assert command("fit", "--resume", "--out=parts", "--steps=200")[0] == 0
    assert outcome(home / "parts") == outcome(home / "whole")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent": {"hidden": [8]}}, r"settings that changed \(agent.hidden\)"),
        ({"env": "Acrobot-v1"}, "other features or actions"),
        ({"init": "nowhere"}, "no run to start from"),
    ],
)
def test_init_refuses_what_the_agent_cannot_fit(change, message, source, home):
    with pytest.raises(InputError, match=message):
        fit(QUICK, steps=50, out="run", **{"init": source.folder} | change)
    assert not list(home.glob("run/*"))
