"""A run hands over its best policy, with the potential and the figures of that same moment."""

import numpy as np
import pytest
import torch
from scripted import QUIET, Echo, Scripted, scripted_fit
from torch import nn

from vrail_pl import InputError, Potential, fit, load_run
from vrail_pl.agents.evaluation import Played, Returns
from vrail_pl.replay.collector import Episode
from vrail_pl.training.allowance import allowance
from vrail_pl.training.moments import Moment
from vrail_pl.training.race import race, ranked
from vrail_pl.training.verdict import judge


@pytest.fixture(autouse=True)
def fresh_counts(monkeypatch):
    monkeypatch.setattr(Echo, "steps", 0)
    monkeypatch.setattr(Echo, "fails_at", None)


@pytest.mark.parametrize(
    ("good", "step"),
    [
        pytest.param((0, 10**9), 5230, id="a tie goes to the final moment"),
        pytest.param((5100, 10**9), 5230, id="the steps after the last cycle count"),
        pytest.param((4400, 4600), 4500, id="a recent policy that was never evaluated"),
        pytest.param((0, 600), 500, id="an evaluated one from before a collapse"),
    ],
)
def test_every_part_describes_the_best_moment(good, step, tmp_path):
    trained = scripted_fit(tmp_path, 5230, good)
    for run in trained, load_run(tmp_path, trust_code=True):
        assert run.moment == run.summary["policy"]
        assert run.moment["env_steps"] == step
        assert [run.act(0), run.act(1)] == [0, 1]
        assert run.potential(0) == pytest.approx(step / 100) == run.q_values(0).max()
        assert run.summary["greedy_return"]["mean"] == 10
    stored = Potential.load(tmp_path / "potential.json")
    assert (stored.source["env_steps"], stored.source["return"]) == (step, 10)
    last = load_run(tmp_path, best=False, trust_code=True)
    assert last.moment["env_steps"] == 5230
    assert last.potential(0) == pytest.approx(52.3)


def test_without_evaluations_the_last_policy_is_handed_over(tmp_path):
    run = scripted_fit(tmp_path, 2000, (0, 1500), evaluation={"every_cycles": None})
    assert (run.moment["env_steps"], run.summary["greedy_return"]["mean"]) == (2000, 0)
    assert run.summary["verdict"]["outcome"] == "not_learned"


class Level(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.level = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return self.level.expand(len(x))


def test_a_custom_form_hands_over_its_fit_and_not_the_trailing_potential(tmp_path):
    potential = {"form": Level, "epochs": 300, "learning_rate": 0.3}
    run = scripted_fit(tmp_path, 700, potential=potential)
    assert run.potential(0) == pytest.approx(7, abs=0.01)


def test_a_failed_extension_keeps_the_policy_and_the_steps(tmp_path):
    scripted_fit(tmp_path, 1230, good=(1200, 1300))
    potential = (tmp_path / "potential.json").read_bytes()
    Echo.fails_at = Echo.steps + 1100
    with pytest.raises(ConnectionError):
        fit(out=tmp_path, resume=True, steps=9000, trust_code=True, checkpoint_seconds=0)
    assert load_run(tmp_path, trust_code=True).moment["env_steps"] == 1230
    assert load_run(tmp_path, trust_code=True, best=False).moment["env_steps"] == 2000
    assert (tmp_path / "potential.json").read_bytes() == potential


def test_an_unfinished_run_does_not_cling_to_an_outdated_evaluation(tmp_path):
    Echo.fails_at = 2900
    with pytest.raises(ConnectionError):
        scripted_fit(tmp_path, 9000, checkpoint_seconds=0)
    assert load_run(tmp_path, trust_code=True).moment["env_steps"] >= 1500


@pytest.mark.parametrize("length", [1, 10, 400, 10**9])
@pytest.mark.parametrize("steps", [1, 100, 3000])
def test_evaluation_adds_at_most_half_of_the_steps(steps, length, tmp_path, monkeypatch):
    monkeypatch.setattr(Echo, "length", length)
    summary = scripted_fit(tmp_path, steps).summary
    # The checks before training take one step.
    assert Echo.steps - steps - 1 == summary["evaluation_steps"] <= steps / 2
    if greedy := summary["greedy_return"]:
        assert greedy["cut_off"] == (greedy["mean"] < length)


def test_cycles_lengthen_as_the_run_grows_unless_they_are_stated(tmp_path):
    grown = scripted_fit(tmp_path / "grown", 22_000).summary["cycles"]
    stated = scripted_fit(tmp_path / "stated", 22_000, data={"rollouts_per_cycle": 1}).summary
    assert (grown, stated["cycles"]) == (38 + 2, 43)  # The last step ends the run before its refit.


def test_a_long_run_spends_about_a_tenth_on_evaluation():
    assert allowance(200_000) / 200_000 == pytest.approx(0.1, abs=0.01)


def test_an_own_agent_gets_the_settings_that_the_config_states(tmp_path):
    class Sink(Scripted):
        def __init__(self, task, **settings):
            super().__init__(task, gamma=settings.get("gamma", 0.5))

    for agent in Scripted, Sink:
        out = tmp_path / agent.__name__
        run = fit(QUIET, env=Echo, agent={"class_path": agent, "gamma": 0.99}, steps=9, out=out)
        assert run.agent.gamma == 0.99
    twice = {"class_path": Scripted, "gamma": 0.7, "init_args": {"gamma": 0.8}}
    with pytest.raises(InputError, match=r"agent\.gamma is set in agent\.init_args too"):
        fit(QUIET, env=Echo, agent=twice, out=tmp_path / "twice")


def test_an_own_agent_of_version_1_keeps_its_own_defaults(tmp_path):
    scripted_fit(tmp_path, 9)
    checkpoint = torch.load(tmp_path / "last.ckpt")
    checkpoint["vrail"]["agent_settings"] = []  # What the migration finds in an unchanged config.
    torch.save(checkpoint, tmp_path / "last.ckpt")
    assert fit(out=tmp_path, resume=True, steps=20, trust_code=True).agent.gamma == 0.5


def moment(step, returns=()):
    return Moment(0, step, {}, returns=list(returns))


def test_an_earlier_policy_must_lead_clearly():
    steady, failing = moment(1, [8] * 50), moment(2, [8] * 49 + [-200])
    lucky, later = moment(3, [9, 1, 9, 1.5]), moment(4, [1, 9, 1, 9])
    assert ranked([steady, failing]) == [steady, failing]
    assert ranked([lucky, later]) == [later, lucky]


@pytest.mark.parametrize("steps", [0, 15, 100, 5000])
def test_the_race_keeps_to_its_steps_and_finds_the_best_through_noise(steps):
    rng, taken = np.random.default_rng(0), []
    candidates = [moment(step) for step in (6, 1, 5, 4, 3, 2)]

    def play(candidate, episode, left):
        taken.append(min(10, left))
        return Played(rng.normal(candidate.env_steps == 3), taken[-1], cut_off=left < 10)

    winner = race(candidates, play, steps)
    assert sum(taken) <= steps
    assert winner.env_steps == {0: 6, 15: 6, 5000: 3}.get(steps, winner.env_steps)


@pytest.mark.parametrize(
    ("greedy", "facts", "outcome"),
    [
        (Returns(480, 470, 490, 9), {"threshold": 475}, "solved"),
        (Returns(300, 250, 350, 9), {"threshold": 475}, "learned"),
        (Returns(300, None, None, 1), {}, "learned"),
        (Returns(25, 15, 35, 9), {}, "unclear"),
        (Returns(9, 8, 10, 9), {}, "not_learned"),
        (Returns(500, None, None, 1, cut_off=1), {"threshold": 475}, "unclear"),
        (None, {"threshold": 80, "exact": 79.3, "optimum": 79.3}, "solved"),
        (None, {}, "unclear"),
    ],
)
def test_the_verdict(greedy, facts, outcome):
    verdict = judge(greedy, Returns(22, 18, 26, 20), [], steps=1000, **facts)
    assert verdict["outcome"] == outcome
    needs_advice = outcome != "solved" and (outcome != "learned" or "threshold" in facts)
    assert bool(verdict["advice"]) == needs_advice


def test_two_random_episodes_are_enough_for_a_clear_lead_but_not_a_slight_one():
    random = Returns.of([0.0, 0.3])
    for returns, outcome in ([0.95, 0.97] * 30, "learned"), ([0.35] * 60, "unclear"):
        assert judge(Returns.of(returns), random, [], steps=1000)["outcome"] == outcome


@pytest.mark.parametrize(("limit", "threshold"), [(120, -110), (20, None)])
def test_gymnasiums_threshold_counts_unless_chance_reaches_it(limit, threshold, tmp_path):
    env = {"id": "MountainCar-v0", "max_episode_steps": limit}
    verdict = scripted_fit(tmp_path, 3000, env=env).summary["verdict"]
    assert (verdict["outcome"], verdict["threshold"]) == ("not_learned", threshold)
    assert verdict["random_return"]["mean"] == -limit
    assert verdict["advice"][0].startswith(f"Every training episode returned -{limit}")


def test_one_lucky_random_episode_does_not_undo_what_was_learned():
    training = [Episode(n, 100 * n, float(n % 3 == 0), 100, 0.1) for n in range(1, 30)]
    greedy, lucky = Returns.of([1] * 24 + [0], cut_off=1), Returns.of([1])
    assert judge(greedy, lucky, training, steps=3000, threshold=0.8)["outcome"] == "solved"
    verdict = judge(greedy, lucky, training, steps=3000)
    assert verdict["outcome"] == "unclear"
    assert verdict["text"].endswith("Random play earns 1, in only 1 episode.")


def test_an_episode_that_was_cut_off_before_its_costs_does_not_solve_the_task():
    training = [Episode(1, 200, -200.0, 200, 0.1)]
    greedy, random = Returns.of([-120, -120, -5], cut_off=1), Returns.of([-200] * 5)
    assert judge(greedy, random, training, steps=3000, threshold=-110)["outcome"] == "learned"
