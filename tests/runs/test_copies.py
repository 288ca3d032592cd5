"""Training on several copies of the environment, in real worker processes."""

import copy
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import psutil
import pytest
from copy_envs import Diary, Unrepeatable
from running import QUICK, QUICK_FLAGS, TESTS, outcome, quick_fit
from training import play, quiet_trainer, weights

from vrail_pl import DQNAgent, InputError, ReplayDataModule, TabularAgent, fit
from vrail_pl.agents.evaluation import Evaluator
from vrail_pl.agents.protocol import greedy_policy
from vrail_pl.envs.copies import Copies
from vrail_pl.replay.buffer_kernels import TERMINAL
from vrail_pl.replay.collector import InexactResumeWarning
from vrail_pl.study.paper.bonuses import TanhBonusAgent
from vrail_pl.training.moments import Moment
from vrail_pl.training.race import race
from vrail_pl.training.race_on_copies import RaceOnCopies

ENVS = TESTS / "copy_envs.py"
TROUBLED = f"{ENVS}:Troubled"
POLE = "gymnasium.envs.classic_control.cartpole:CartPoleEnv"


def new_agent(data):
    return DQNAgent(data.task, warmup_steps=20, batch_size=4, updates_per_step=0.1, persistence=0.5)


def column(data, name):
    return [feature.name for feature in data.task.features].index(name)


@pytest.fixture(scope="module")
def diaries():
    """Three copies, with masks, an image, a history and a feature function."""
    features = {"history": 2, "function": lambda obs: {"twice": 2 * obs["facts"][1]}}
    data = ReplayDataModule(Diary, envs=3, features=features, capacity=100, rollout_steps=30)
    with closing(data):
        yield data, copy.deepcopy(data.state_dict())


@pytest.fixture
def data(diaries):
    data, unplayed = diaries
    data.load_state_dict(unplayed)
    return data


def test_no_transition_crosses_episodes_or_copies(data):
    """Not even where training goes on after a failure in the middle of a step."""
    agent = new_agent(data)
    play(data, agent, 220)
    with patch.object(Copies, "receive", side_effect=OSError), pytest.raises(OSError):
        play(data, agent, 1)
    play(data, agent, 30)
    buffer, slots = data.buffer, data.buffer.left_slots()
    frames = buffer.ring.frames[slots]
    before, after = buffer.states(slots), buffer.states(frames["successor"])
    tag, step, action = (column(data, f"facts[{n}]") for n in range(3))
    tags, steps = after.values[:, tag], after.values[:, step]
    assert len(slots) > 70
    assert (before.values[:, tag] == tags).all()
    assert (before.values[:, step] + 1 == steps).all()
    assert (after.values[:, action] == frames["action"]).all()
    assert (frames["reward"] == tags + steps + frames["action"] / 16).all()
    terminated = buffer.ring.frames["status"][frames["successor"]] == TERMINAL
    assert (terminated == ((steps == 1 + tags % 9) & (tags % 2 == 0))).all()

    assert (after.values[:, column(data, "facts[1][t-1]")] == steps - 1).all()
    assert (after.values[:, column(data, "twice")] == 2 * steps).all()
    assert (after.images[0][:, :, 0, 0] == np.c_[100 + steps, 99 + steps]).all()
    assert (before.masks == (np.arange(3) != (steps[:, None] - 1) % 3)).all()

    numbered = set(zip(buffer.episode_numbers(slots), tags, strict=True))
    assert len(numbered) == len(set(tags)) == len(set(buffer.episode_numbers(slots)))
    assert np.mean(np.diff(buffer.rewards() // 1) == 1) > 0.6
    for episode in buffer.trajectories(100):
        length = 1 + int(episode.values[0, tag]) % 9
        assert episode.values[:, step].tolist() == list(range(length + 1))


def test_each_episode_has_a_seed_and_a_return_of_its_own(data):
    play(data, new_agent(data), 100)
    tags = [int(x.total_reward / x.length - (x.length + 1) / 2) for x in data.episodes]
    assert [1 + tag % 9 for tag in tags] == [episode.length for episode in data.episodes]
    assert len(set(tags)) == len(tags) > 10
    assert data.progress.steps == 100


def test_a_run_repeats_and_resumes_from_every_step(data, diaries):
    whole = new_agent(data)
    play(data, whole, 70)
    expected = list(data.episodes), data.buffer.ring.values[: len(data.buffer)].tolist()

    data.load_state_dict(diaries[1])
    agent = new_agent(data)
    for _ in range(70):
        play(data, agent, 1)
        data.buffer.reader.values.fill(0)
        data.load_state_dict(copy.deepcopy(data.state_dict()))
    assert (data.episodes, data.buffer.ring.values[: len(data.buffer)].tolist()) == expected
    assert weights(agent).equal(weights(whole))


@pytest.mark.parametrize(
    "limits",
    [{}, {"steps": 12}, {"total_limit": 17}, {"episode_limit": 3}, {"total_limit": 2}],
    ids=str,
)
def test_copies_evaluate_to_the_results_of_one(data, limits):
    agent = new_agent(data)
    alone, together = Evaluator(agent, data.player), Evaluator(agent, data.player)
    together.copies = data.collector.lend_copies()
    assert together.episodes(8, **limits) == alone.episodes(8, **limits)
    assert together.steps_taken == alone.steps_taken


def test_a_race_on_copies_has_the_returns_of_one_on_one_copy(data):
    agent = new_agent(data)
    candidates = []
    for number in range(4):
        play(data, agent, 30)
        state = copy.deepcopy(agent.state_dict())
        state["values.average." + list(agent.policy_network.state_dict())[-1]][number % 3] += 9
        candidates.append(Moment(0, number, state))
    alone, together = Evaluator(agent, data.player), Evaluator(agent, data.player)
    together.copies = data.collector.lend_copies()

    def policy_of(moment):
        agent.load_state_dict(moment.state_dict)
        return greedy_policy(copy.deepcopy(agent), data.player.reader)

    def play_alone(moment, number, limit):
        return alone.episodes(1, None, 7 + number, episode_limit=limit, policy=policy_of(moment))[0]

    others = copy.deepcopy(candidates)
    race(others, play_alone, 150)
    race(candidates, RaceOnCopies(together, candidates, policy_of, 7).play, 150)
    assert [x.returns for x in candidates] == [x.returns for x in others]
    assert len({tuple(x.returns[:3]) for x in candidates}) > 1
    assert together.steps_taken == alone.steps_taken == 150


def test_copies_that_do_not_repeat_warn_once_and_start_new_episodes():
    with closing(ReplayDataModule(Unrepeatable, envs=2)) as data:
        agent = new_agent(data)
        play(data, agent, 11)
        data.load_state_dict(copy.deepcopy(data.state_dict()))
        with pytest.warns(InexactResumeWarning) as warned:
            play(data, agent, 30)
    slots, tag = data.buffer.left_slots(), column(data, "facts[0]")
    successors = data.buffer.ring.frames["successor"][slots]
    assert (data.buffer.values(slots)[:, tag] == data.buffer.values(successors)[:, tag]).all()
    assert (len(warned), len(slots)) == (1, 41)


def test_wrappers_statistics_resume_exactly_and_are_handed_over(tmp_path, monkeypatch):
    """The id is known only to this process, as one that a script registers is."""
    monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", POLE))
    rounded = {"func": np.round, "observation_space": None}
    env = {
        "id": "Own-v0",
        "wrappers": [
            {"class_path": "gymnasium.wrappers:NormalizeObservation"},
            {"class_path": "gymnasium.wrappers:TransformObservation", "init_args": rounded},
        ],
    }
    settings = {"envs": 2, "agent.backend": "autograd", "agent.updates_per_step": 0.1}
    run = quick_fit(tmp_path / "whole", env, steps=500, **settings)
    quick_fit(tmp_path / "parts", env, steps=171, **settings)
    quick_fit(tmp_path / "parts", env, steps=500, resume=True, **settings)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    with run.evaluator() as evaluator:
        assert evaluator.env.get_wrapper_attr("obs_rms").count > 20
        assert evaluator.play(2, first_episode=1 << 32)._asdict() == run.summary["greedy_return"]
    with pytest.raises(InputError, match=r"envs \(2 to 3\)"):
        quick_fit(tmp_path / "parts", env, steps=600, resume=True, **settings | {"envs": 3})


def noted(folder, event):
    return {int(file.suffix[1:]) for file in folder.glob(f"{event}.*")}


def are_gone(processes):
    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def troubled(folder, out="run", steps=200):
    return [
        *("fit", "--env", TROUBLED, f"--env.kwargs.folder={folder}", "--envs", "2"),
        *("--steps", str(steps), "--out", str(folder / out), "--resume", *QUICK_FLAGS),
    ]


@pytest.mark.parametrize(
    ("orders", "status", "said"),
    [
        ("raise", 1, ["warning: the simulator is wobbling", "copy_envs.py", "fell over'"]),
        ("crash", 1, ["of the environment died of signal 9"]),
        ("nan", 2, ["of the environment: The environment gave the reward nan"]),
    ],
)
@pytest.mark.filterwarnings("default")
def test_a_copy_that_fails_ends_the_run_with_its_cause(orders, status, said, command, home):
    (home / "orders").write_text(orders)
    found, printed = command(*troubled(home), f"--env.kwargs.parent={os.getpid()}")
    assert found == status
    assert all(text in printed for text in [*said, "last.ckpt is intact", "--resume"]), printed
    assert "worker.py" not in printed
    assert len(noted(home, "made")) == 2
    assert are_gone(noted(home, "made"))
    assert orders == "crash" or noted(home, "closed") == noted(home, "made")


def test_copies_that_cannot_be_made_leave_the_folder_free(command, home):
    (home / "orders").write_text("no licence")
    status, printed = command(*troubled(home), f"--env.kwargs.parent={os.getpid()}")
    assert (status, "no licence is free" in printed) == (2, True)
    assert not list(home.glob("run/[!.]*"))
    assert are_gone(noted(home, "made"))


def test_check_env_tries_the_copies_that_fit_would_make(command, home):
    (home / "orders").write_text("no licence")
    words = "check-env", TROUBLED, f"--env.kwargs.folder={home}"
    assert command(*words, f"--env.kwargs.parent={os.getpid()}", "--envs", 2)[0] == 2


@pytest.mark.parametrize(
    ("env", "advice"),
    [("CartPole-v1", "would not help"), (f"{ENVS}:Waiting", "mostly waits: try --envs")],
)
def test_check_env_says_when_copies_would_help(env, advice, command, monkeypatch):
    monkeypatch.setattr("vrail_pl.envs.checking._MOST_STEPS", 20)
    assert advice in command("check-env", env)[1]


def in_new_session(words):
    words = [sys.executable, "-m", "vrail_pl", *words]
    return subprocess.Popen(words, stderr=subprocess.PIPE, text=True, start_new_session=True)


def test_a_signal_to_the_whole_job_saves_and_closes_every_copy(tmp_path):
    with in_new_session(troubled(tmp_path, steps=10**7)) as process:
        wait_until((tmp_path / "run" / "last.ckpt").exists)
        os.killpg(process.pid, signal.SIGTERM)
        os.killpg(process.pid, signal.SIGTERM)
        printed = process.communicate()[1]
    assert (process.returncode, "Traceback" in printed) == (143, False), printed
    assert len(noted(tmp_path, "closed")) == 2


def test_no_worker_outlives_a_killed_run_even_if_it_hangs(tmp_path):
    (tmp_path / "orders").write_text("hang")
    with in_new_session(troubled(tmp_path)) as process:
        wait_until(lambda: noted(tmp_path, "hanging"))
        process.kill()
        started = time.monotonic()
        wait_until(lambda: are_gone(noted(tmp_path, "made")))
    assert time.monotonic() - started < 50


def test_lightning_trains_and_validates_with_copies(tmp_path):
    with closing(ReplayDataModule("CartPole-v1", envs=2, rollout_steps=60)) as data:
        agent, trainer = new_agent(data), quiet_trainer(tmp_path, max_epochs=2)
        trainer.fit(agent, datamodule=data)
        assert data.progress.steps >= 120
        assert trainer.callback_metrics["greedy_return"] >= 8
        trainer.save_checkpoint(tmp_path / "two.ckpt")
    with pytest.raises(InputError, match="a run with envs=2"):
        alone = ReplayDataModule("CartPole-v1")
        quiet_trainer(tmp_path).fit(new_agent(alone), alone, ckpt_path=tmp_path / "two.ckpt")


@pytest.mark.parametrize("kind", [TabularAgent, TanhBonusAgent])
def test_agents_that_play_one_episode_at_a_time_are_refused(kind, tmp_path):
    settings = {"agent": {"class_path": kind}, "potential": {"form": "linear"}}
    with pytest.raises(InputError, match=f"{kind.__name__} plays one episode at a time"):
        fit(QUICK | settings, env="Taxi-v4", envs=2, out=tmp_path)
    assert not list(tmp_path.glob("[!.]*"))


def test_an_agent_that_bypasses_the_trainer_is_refused_too():
    data = ReplayDataModule("Taxi-v4", envs=2)
    with pytest.raises(InputError, match="one episode at a time"):
        TabularAgent(data.task).play(data.collector)


def test_what_cannot_be_copied_is_refused(tmp_path):
    with pytest.raises(InputError, match="already made"):
        quick_fit(tmp_path, gym.make("CartPole-v1"), envs=2)
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be pickled"):
        quick_fit(tmp_path, lambda: lock and gym.make("CartPole-v1"), envs=2)
    with pytest.raises(InputError, match="too small for 9 copies"):
        ReplayDataModule("CartPole-v1", envs=9, capacity=16)
