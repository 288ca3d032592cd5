"""Simulators that are slow, allow one copy, never end, or remember earlier episodes."""

import signal
import time
import warnings

import gymnasium as gym
import numpy as np
import pytest
from running import QUICK_FLAGS, outcome, quick_fit
from scripted import QUIET, Echo, Scripted, scripted_fit

from vrail_pl import InputError, fit, load_run
from vrail_pl._utils.errors import Interrupted
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.config.loading import resolve_config
from vrail_pl.replay.collector import InexactResumeWarning
from vrail_pl.runs.checkpoints import read_checkpoint
from vrail_pl.runs.preflight import open_checked


class Watched(Echo):
    """Calls `on_step` with the number of each step, and lists its openings and closings."""

    events, on_step = [], None

    def __init__(self, length=10):
        self.length, self.taken = length, 0
        self.events.append("open")

    def step(self, action):
        self.taken += 1
        if Watched.on_step:
            Watched.on_step(self.taken)
        return super().step(action)

    def close(self):
        self.events.append("close")


ENDLESS = {"id": Watched, "kwargs": {"length": 10**9}}


@pytest.fixture(autouse=True)
def unwatched(monkeypatch):
    monkeypatch.setattr(Watched, "events", [])
    monkeypatch.setattr(Watched, "on_step", None)


def interrupt_at(step):
    Watched.on_step = lambda taken: taken == step and signal.raise_signal(signal.SIGINT)


def test_one_copy_serves_the_checks_training_and_evaluation(tmp_path):
    assert quick_fit(tmp_path, Watched).summary["evaluations"]
    assert Watched.events == ["open", "close"]


@pytest.mark.parametrize(
    "fault",
    [
        {"potential": "missing.json"},
        {"agent": {"class_path": "builtins:len"}},
        {"trainer": {"callbacks": ["builtins:dict"]}},
        {"out": "/dev/null/run"},
    ],
)
def test_the_copy_is_closed_after_a_refusal(fault, tmp_path):
    with pytest.raises(InputError):
        fit(QUIET, env=Watched, **{"out": tmp_path} | fault)
    assert Watched.events == ["open", "close"]


def test_one_long_episode_is_refitted_and_stopped_where_it_is(tmp_path):
    interrupt_at(2346)  # The checks took one step.
    with pytest.raises(Interrupted):
        scripted_fit(tmp_path / "parts", 3100, env=ENDLESS)
    assert Watched.events == ["open", "close"]
    assert load_run(tmp_path / "parts", trust_code=True).moment == {"cycle": 2, "env_steps": 2345}
    Watched.on_step = None
    fit(out=tmp_path / "parts", resume=True, trust_code=True)
    scripted_fit(tmp_path / "whole", 3100, env=ENDLESS)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_a_slow_episode_is_saved_as_it_goes_and_the_clock_changes_nothing(tmp_path):
    saved = set()

    def slowly(taken):
        time.sleep(0.02)
        if (tmp_path / "slow/last.ckpt").exists():
            saved.add(read_checkpoint(tmp_path / "slow/last.ckpt")["env_steps"])

    scripted_fit(tmp_path / "fast", 20, env=ENDLESS)
    Watched.on_step = slowly
    scripted_fit(tmp_path / "slow", 20, env=ENDLESS, checkpoint_seconds=0.05)
    assert min(saved) < 20
    assert outcome(tmp_path / "slow") == outcome(tmp_path / "fast")


def test_an_agent_that_cannot_pause_anywhere_keeps_its_episodes_whole(tmp_path):
    starts = []

    class Episodic(Scripted):
        can_pause_anywhere = False

        def play(self, collector):
            starts.append(collector.episode_steps)
            return super().play(collector)

    env = {"id": Watched, "kwargs": {"length": 1200}}
    agent = {"class_path": Episodic}
    fit(QUIET, env=env, agent=agent, steps=3000, out=tmp_path, checkpoint_seconds=1e-6)
    assert starts == [0, 0, 0]


def test_a_callback_can_act_at_exact_steps_without_changing_the_run(tmp_path):
    seen = []

    class Judge(LoopCallback):
        every_steps = 77

        def on_steps(self):
            seen.append(self.loop.agent.steps.item())

    scripted_fit(tmp_path / "judged", 1100, callbacks=[Judge()])
    scripted_fit(tmp_path / "alone", 1100)
    assert seen == list(range(77, 1100, 77))
    assert outcome(tmp_path / "judged") == outcome(tmp_path / "alone")


@pytest.mark.parametrize("step", [1 + 100 + 15, 1 + 200 + 40 + 60 + 15], ids=["periodic", "final"])
def test_ctrl_c_in_an_evaluation_gives_the_results_so_far_and_loses_nothing(step, tmp_path):
    settings = {"evaluation": {"final_episodes": 50}}
    interrupt_at(step)
    with pytest.raises(Interrupted) as stop:
        quick_fit(tmp_path / "parts", Watched, **settings)
    assert stop.value.__notes__[0].startswith("The greedy return so far: ")
    assert not (tmp_path / "parts/summary.json").exists()
    Watched.on_step = None
    fit(out=tmp_path / "parts", resume=True, trust_code=True)
    quick_fit(tmp_path / "whole", Watched, **settings)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_ctrl_c_stops_the_evaluate_command_with_the_results_so_far(command):
    scripted_fit("run", 20, env=Watched)
    interrupt_at(35)
    status, said = command("evaluate", "run", "--trust-code")
    assert (status, "10 to 10, 3 episodes, none cut off" in said) == (130, True)
    assert Watched.events == ["open", "close"] * 2


class DayByDay(Echo):
    """Each episode is the next day of a data set, whatever the seed."""

    day = 0

    def reset(self, *, seed=None, options=None):
        self.day += 1
        return super().reset(seed=self.day)


@pytest.mark.parametrize("steps", [100, 108])
def test_a_resume_that_cannot_be_exact_says_so(steps, tmp_path):
    quick_fit(tmp_path / "days", DayByDay, steps=steps)
    with pytest.warns(InexactResumeWarning, match="cannot be resumed exactly"):
        assert quick_fit(tmp_path / "days", DayByDay, steps=150, resume=True).summary
    quick_fit(tmp_path / "seeded", Echo, steps=steps)
    with warnings.catch_warnings(action="error", category=InexactResumeWarning):
        quick_fit(tmp_path / "seeded", Echo, steps=150, resume=True)


@pytest.mark.filterwarnings("default::UserWarning")
def test_the_command_says_so_in_one_line(command):
    words = "fit", f"--env={__file__}:DayByDay", "--out=run", "--resume", *QUICK_FLAGS
    command(*words, "--steps=100")
    assert "\nwarning: The environment did not repeat" in command(*words, "--steps=150")[1]


class Worried(Echo):
    def __init__(self):
        gym.logger.warn("The tank is low.")


@pytest.mark.filterwarnings("default::UserWarning")
def test_gymnasiums_warnings_are_shown_without_their_colour_codes(command):
    printed = command("check-env", f"{__file__}:Worried")[1]
    assert "warning: The tank is low." in printed.splitlines()


def test_wrapper_statistics_are_resumed_and_loaded(tmp_path):
    wrappers = ["gymnasium.wrappers:NormalizeObservation", clipped]
    env = {"id": "CartPole-v1", "wrappers": wrappers}
    quick_fit(tmp_path / "whole", env, steps=300)
    quick_fit(tmp_path / "parts", env, steps=133)
    run = quick_fit(tmp_path / "parts", env, steps=300, resume=True)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    with run.evaluator() as evaluator:
        statistics = evaluator.env.get_wrapper_attr("obs_rms")
        count = statistics.count
        assert count > run.moment["env_steps"]
        assert evaluator.play(2, first_episode=1 << 32)._asdict() == run.summary["greedy_return"]
        assert statistics.count == count


def clipped(env):
    return gym.wrappers.TransformObservation(env, lambda x: x.clip(-5, 5), env.observation_space)


class Screen(Echo):
    observation_space = gym.spaces.Box(0, 255, (210, 160, 3), np.uint8)

    def reset(self, **arguments):
        return np.zeros((210, 160, 3), np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}


def test_replay_is_sized_by_the_budget():
    open_checked(resolve_config({"env": Screen, "steps": 1100})).close()
    with pytest.raises(InputError, match="GiB"):
        open_checked(resolve_config({"env": Screen, "steps": 10**6, "data.capacity": 10**6}))


class Moody(Echo):
    """The second action is allowed at random, which the observation does not show."""

    def action_masks(self):
        return [True, bool(self.np_random.integers(2))]


def test_act_does_not_guess_a_mask_that_varied(tmp_path):
    run = quick_fit(tmp_path, Moody)
    with pytest.raises(InputError, match="mask varied"):
        run.act(1)
    assert run.act(1, [True, False]) == 0
