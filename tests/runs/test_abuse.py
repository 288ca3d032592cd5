"""Things that go wrong around a run: each gets a clear message, and nothing is lost."""

import os
import resource
import shutil
import signal
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import pytorch_lightning as pl
import torch
from running import QUICK_FLAGS, TOYS, files_in, kills, outcome, quick_fit

from vrail_pl import InputError, fit, load_run
from vrail_pl._utils.errors import TrainingError
from vrail_pl._utils.files import replacing
from vrail_pl.runs.checkpoints import read_checkpoint

NOBODY = 65534


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return quick_fit(tmp_path_factory.mktemp("run")).folder


@pytest.fixture
def folder(finished, home):
    return Path(shutil.copytree(finished, "run"))


def test_a_write_that_fails_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "file") as partial:
        partial.write_text("half")
        raise ZeroDivisionError
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.parametrize("room", [100, 20_000])
def test_a_full_disk(room, folder, command):
    checkpoint = (folder / "last.ckpt").read_bytes()
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status, said = command("fit", "--resume", "--out=run", "--cycles=3")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert said.startswith(f"error: run/{'config.yaml' if room == 100 else 'last.ckpt'}: File too")
    assert (folder / "last.ckpt").read_bytes() == checkpoint
    assert not list(folder.glob(".*.partial"))
    fit(out="run", resume=True, cycles=3)
    assert outcome(folder) == outcome(quick_fit("whole", cycles=3).folder)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_read_only_folder_can_be_opened_but_not_trained_in(finished, command):
    def as_another_user():
        os.chdir(public)
        if os.getuid() == 0:  # Root may write anywhere.
            os.setuid(NOBODY)
        for words in ["--resume", "--out=run"], ["--out=run/new"], []:
            status, said = command("fit", "--env=CartPole-v1", *words)
            if status != 2 or "Cannot write to run" not in said:
                return 1
        return command("evaluate", "run", "--episodes=1")[0]

    with TemporaryDirectory() as public:  # Only their owner can enter pytest's folders.
        folder = shutil.copytree(finished, Path(public, "run"))
        # These import the modules first, which the other user may have no right to read.
        assert command("fit", "--resume", "--out", folder)[0] == command("evaluate", folder)[0] == 0
        for path in folder, folder.parent:
            path.chmod(0o555)
        assert kills.exit_status(kills.fork(as_another_user)) == 0


def test_two_runs_aimed_at_one_folder(home, command):
    class Intruder(pl.Callback):
        def on_train_epoch_end(self, *_):
            words = "fit", "--env=CartPole-v1", "--out=run"
            self.heard = command(*words), command(*words, "--resume")

    quick_fit("run", callbacks=[intruder := Intruder()])
    fresh, resumed = intruder.heard
    assert fresh[0] == 2
    assert resumed == (2, "error: Another run is writing to run.\n")
    assert outcome(home / "run") == outcome(quick_fit("alone").folder)


def test_trouble_with_logging_does_not_end_training(finished, home, command, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("no quota")

    monkeypatch.setattr("wandb.init", refuse)
    words = "--env=CartPole-v1", "--cycles=2", "--out=run", *QUICK_FLAGS, "--wandb.mode=offline"
    status, said = command("fit", *words)
    assert (status, said.count("training goes on: RuntimeError: no quota")) == (0, 1)
    assert outcome(home / "run") == outcome(finished)


def test_an_environment_that_raises_in_mid_episode(command):
    words = f"--env={TOYS}:Spoiled", "--cycles=2", "--out=my run", *QUICK_FLAGS
    status, said = command("fit", *words, "--env.kwargs.after=0")
    assert (status, "intact" in said) == (1, False)
    status, said = command("fit", *words, "--env.kwargs.after=150")
    lines = said.splitlines()
    assert (status, len(lines)) == (1, 6)
    assert lines[1].startswith(f'  File "{TOYS}", line ')
    assert lines[3:] == [
        "KeyError: 'the simulator fell over'",
        "The checkpoint my run/last.ckpt is intact.",
        "To continue: vrail-pl fit --resume --out 'my run' --trust-code",
    ]
    assert load_run("my run").summary is None


@pytest.mark.parametrize("backend", ["compiled", "autograd"])
def test_a_loss_that_is_not_finite(backend, command):
    words = "--agent.learning_rate=1e30", "--agent.warmup_steps=150", f"--agent.backend={backend}"
    status, said = command("fit", "--env=CartPole-v1", "--out=run", *QUICK_FLAGS, *words)
    assert status == 1
    assert said.startswith("error: The loss became")
    assert said.endswith("The checkpoint run/last.ckpt is intact.\n")
    assert all(x.isfinite().all() for x in load_run("run").loop.parameters())


def test_weights_that_are_not_finite_are_never_saved(folder):
    class Spoiler(pl.Callback):
        def on_train_batch_end(self, trainer, loop, *_):
            next(loop.parameters()).data.fill_(torch.nan)

    before = files_in(folder)["last.ckpt"]
    with pytest.raises(TrainingError, match="finite"):
        fit(out=folder, resume=True, cycles=3, callbacks=[Spoiler()])
    assert files_in(folder)["last.ckpt"] == before


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def flip_a_weight(path):
    tensors = filter(torch.is_tensor, read_checkpoint(path)["state_dict"].values())
    weights = max(tensors, key=lambda x: len(x.unique())).numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes([weights[0] ^ 1]) + weights[1:]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "is damaged"),
        (flip_a_weight, "is damaged"),
        (lambda path: torch.save({"vrail": Trap()}, path), "is not a vrail-pl checkpoint"),
        (lambda path: torch.save({"state_dict": {}}, path), "is not a vrail-pl checkpoint"),
        (lambda path: torch.save({"vrail": {"format_version": 99}}, path), "version 99.*Upgrade"),
        (lambda path: torch.save({"vrail": {"format_version": 1}}, path), "Trainer of your own"),
    ],
)
def test_bad_checkpoints_are_refused_by_name(damage, message, folder):
    damage(folder / "last.ckpt")
    before = files_in(folder)
    for attempt in (
        lambda: load_run(folder, best=False),
        lambda: fit(out=folder, resume=True, cycles=3),
    ):
        with pytest.raises(InputError, match=rf"run/last\.ckpt .*{message}"):
            attempt()
    assert files_in(folder) == before
    assert not Path("sprung").exists()
