"""However a run is stopped, resuming it gives the files of one that was not."""

import random
import shutil
import signal

import pytest
import pytorch_lightning as pl
import toy_envs
from running import QUICK, QUICK_FLAGS, files_in, kills, outcome, quick_fit

from vrail_pl import InputError, Potential, fit
from vrail_pl._utils.errors import Interrupted
from vrail_pl.runs.checkpoints import read_checkpoint

TAXI = {"id": "Taxi-v4", "max_episode_steps": 20}
SETUPS = {
    "compiled": {"data": {"capacity": 128}},
    "autograd": {"agent": {"backend": "autograd", "target_tau": 0.1}},
    "masked and solved": {"env": TAXI, "evaluation": {"solved_return": -1000}},
    "episodic target": {"env": TAXI, "agent": {"target_sync_episodes": 2, "updates_per_step": 0.3}},
    "gradient solver": {"potential": {"form": "quadratic", "solver": "gradient", "epochs": 3}},
    "constant": {"potential": {"form": "constant", "value": 5}},
    "guided": {
        "potential": {"form": "constant", "value": 5},
        "agent": {"guidance": 0.5, "guidance_half_life_steps": 100},
    },
    "global generators": {"env": toy_envs.GloballyRandom},
    "tabular": {"env": TAXI, "agent": {"class_path": "vrail_pl:TabularAgent"}},
}


def train(out, setup, **settings):
    if setup == "tabular":  # It takes none of the network's settings.
        return fit(QUICK | SETUPS[setup], out=out, **settings)
    return quick_fit(out, **SETUPS[setup], **settings)


class Snapshots(pl.Callback):
    """Copies the folder as a kill would leave it, between every two batches."""

    def __init__(self, folder):
        self.folder, self.copies = folder, []

    def on_train_batch_start(self, *_):
        copy = self.folder.with_name(f"copy_{len(self.copies)}")
        self.copies.append(shutil.copytree(self.folder, copy))


class Signalling(pl.Callback):
    def __init__(self, hook, call, *numbers):
        self.calls = 0

        def send(*_, **__):
            self.calls += 1
            for number in numbers * (self.calls == call):
                signal.raise_signal(number)

        setattr(self, hook, send)


@pytest.mark.parametrize("setup", SETUPS)
def test_every_checkpoint_resumes_to_the_same_result(setup, tmp_path):
    snapshots = Snapshots(tmp_path / "whole")
    train(tmp_path / "whole", setup, cycles=2, checkpoint_seconds=0, callbacks=[snapshots])
    expected = outcome(tmp_path / "whole")
    assert len(snapshots.copies) == 6
    for folder in *snapshots.copies, tmp_path / "whole":
        fit(out=folder, resume=True, trust_code=True)
        assert outcome(folder) == expected


@pytest.mark.parametrize("setup", SETUPS)
def test_a_run_extended_by_steps_equals_a_longer_one(setup, tmp_path):
    """The caps fall in the warm-up, in the first cycle, and twice in one later episode."""
    train(tmp_path / "whole", setup, steps=400)
    train(tmp_path / "parts", setup, steps=13)
    for steps in 75, 203, 204, 400:
        run = fit(out=tmp_path / "parts", resume=True, steps=steps, trust_code=True)
        assert run.summary["env_steps"] == steps
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_a_run_extended_by_cycles_equals_a_longer_one(tmp_path):
    quick_fit(tmp_path / "whole", cycles=3)
    quick_fit(tmp_path / "parts", cycles=1)
    assert fit(out=tmp_path / "parts", resume=True, cycles=3).config.cycles == 3
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return quick_fit(tmp_path_factory.mktemp("whole"), **SETUPS["masked and solved"]).folder


@pytest.mark.parametrize(
    ("hook", "call", "numbers"),
    [
        ("setup", 1, [signal.SIGINT]),
        ("on_train_start", 1, [signal.SIGTERM]),
        ("on_train_batch_start", 2, [signal.SIGINT]),
        ("on_train_batch_start", 3, [signal.SIGTERM]),
        ("on_train_batch_end", 4, [signal.SIGTERM]),
        ("on_save_checkpoint", 1, [signal.SIGTERM]),
        ("on_train_epoch_end", 1, [signal.SIGINT]),
        ("on_train_end", 1, [signal.SIGTERM]),
        ("on_train_batch_start", 5, [signal.SIGINT, signal.SIGINT]),
        ("on_train_batch_start", 5, [signal.SIGTERM, signal.SIGTERM]),
        ("on_train_batch_start", 5, [signal.SIGTERM, signal.SIGINT]),
    ],
)
def test_a_signal_in_any_phase_loses_nothing(hook, call, numbers, undisturbed, tmp_path):
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    with pytest.raises(Interrupted) as stop:
        train(tmp_path, "masked and solved", callbacks=[Signalling(hook, call, *numbers)])
    assert stop.value.exit_status == 128 + numbers[0]
    assert stop.value.__notes__ == [f"To continue: vrail-pl fit --resume --out {tmp_path}"]
    assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == handlers
    fit(out=tmp_path, resume=True)
    assert outcome(tmp_path) == outcome(undisturbed)


def test_a_signal_in_mid_episode_stops_at_that_step(tmp_path):
    class Ringing(toy_envs.Drifting):
        rings = True

        def noise(self):
            self.taken = getattr(self, "taken", 0) + 1
            if self.rings and self.taken == 74:
                signal.raise_signal(signal.SIGINT)
            return super().noise()

    with pytest.raises(Interrupted):
        quick_fit(tmp_path / "parts", Ringing)
    # The checks before training took one step.
    assert read_checkpoint(tmp_path / "parts/last.ckpt")["env_steps"] == 73
    Ringing.rings = False
    quick_fit(tmp_path / "parts", Ringing, resume=True)
    quick_fit(tmp_path / "whole", Ringing)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_killed_processes_resume_to_the_same_result(tmp_path):
    job = ["--env=CartPole-v1", "--cycles=3", "--checkpoint_seconds=0", *QUICK_FLAGS]
    victim = kills.Victim(job, tmp_path, random.Random(0))
    for kill in kills.Victim.inside_a_write, kills.Victim.between_files:
        assert [victim.trial(kill) for _ in range(2)] == [(True, True)] * 2
    assert all(victim.trial(kills.Victim.by_signal)[1] for _ in range(2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, r"seed \(0 to 1\)"),
        ({"agent.batch_size": 8}, r"agent.batch_size \(16 to 8\)"),
        ({"env.kwargs.is_rainy": True}, "env.kwargs"),
        ({"env": "vrail/SparseTaxi-v0"}, "env.id"),
        ({"potential.form": "linear"}, "potential.form"),
        ({"cycles": 1}, "already done 2"),
        ({"steps": 10_000}, "Raise --cycles too"),
    ],
)
def test_other_settings_are_refused_by_name(change, message, undisturbed):
    before = files_in(undisturbed)
    with pytest.raises(InputError, match=message):
        fit(out=undisturbed, resume=True, **change)
    assert files_in(undisturbed) == before


def test_a_frozen_potential_may_move_or_vanish_but_not_change(undisturbed, home):
    shutil.copy(undisturbed / "potential.json", "first.json")
    quick_fit("whole", TAXI, potential="first.json", cycles=3)
    quick_fit("parts", TAXI, potential="first.json", cycles=1)
    (home / "first.json").rename("moved.json")
    fit(out="parts", resume=True, cycles=2)
    (home / "other").mkdir()
    Potential.flat(1.0, 0.99).save("other/first.json")
    with pytest.raises(InputError, match=r"potential\.file"):
        fit(out="parts", resume=True, cycles=3, potential="other/first.json")
    fit(out="parts", resume=True, cycles=3, potential="moved.json")
    assert outcome(home / "parts") == outcome(home / "whole")


def test_results_without_their_checkpoint_are_not_overwritten(undisturbed, tmp_path):
    folder = shutil.copytree(undisturbed, tmp_path / "run", ignore=lambda *_: ["last.ckpt"])
    before = files_in(folder)
    with pytest.raises(InputError, match=r"but no last\.ckpt"):
        fit(out=folder, resume=True)
    assert files_in(folder) == before


def test_a_time_limit_that_is_used_up_is_named(undisturbed, tmp_path):
    folder = shutil.copytree(undisturbed, tmp_path / "run")
    with pytest.raises(InputError, match=r"trainer\.max_time"):
        fit(out=folder, resume=True, cycles=3, trainer={"max_time": "00:00:00:00"})
    assert fit(out=folder, resume=True, trainer={"max_time": None}).summary["cycles"] == 3


def test_there_must_be_a_run_to_resume(tmp_path):
    with pytest.raises(InputError, match="needs --out"):
        fit(resume=True)
    with pytest.raises(InputError, match="no run to resume"):
        fit(out=tmp_path, resume=True)
