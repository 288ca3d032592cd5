"""The modules in someone else's Lightning project, under either package."""

import csv
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
import torch
from pytorch_lightning.utilities import rank_zero_only
from running import quick_fit
from scripted import Echo, Scripted
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from vrail_pl import (
    BiLevelLoop,
    DQNAgent,
    InputError,
    Potential,
    PotentialEstimator,
    ReplayDataModule,
)
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.budget import Budget
from vrail_pl.callbacks.evaluation import GreedyEvaluation

pytestmark = pytest.mark.filterwarnings("ignore:.*(LeafSpec|ckpt_path|intended way)")
SMALL = {
    "warmup_steps": 30,
    "batch_size": 16,
    "updates_per_step": 1,
    "hidden": [16],
    "curiosity": 0,
}


@pytest.fixture(params=["pytorch_lightning", "lightning.pytorch"])
def package(request, home):
    return import_module(request.param)


def trainer_of(package, **arguments):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return package.Trainer(**{"accelerator": "cpu", "max_epochs": 3} | quiet | arguments)


def cartpole():
    return ReplayDataModule("CartPole-v1", rollout_steps=100, capacity=2000)


def learned_loop(task):
    return BiLevelLoop(DQNAgent(task, **SMALL), PotentialEstimator(task.potential_features))


def test_callbacks_watch_the_greedy_return_of_the_weights_that_they_save(package):
    data = ReplayDataModule(Echo, rollout_steps=100)
    loop = BiLevelLoop(Scripted(data.task, good=(200, 200)))
    best = package.callbacks.ModelCheckpoint(monitor="eval/greedy_return", mode="max")
    stop = package.callbacks.EarlyStopping("greedy_return", mode="max", patience=2)
    trainer_of(package, max_epochs=9, callbacks=[best, stop]).fit(loop, datamodule=data)
    assert (data.progress.cycles, best.best_model_score) == (4, 10)
    with pytest.raises(InputError, match=r"Scripted is not one of .* agent="):
        BiLevelLoop.load_from_checkpoint(best.best_model_path)
    agent = Scripted(data.task, good=(200, 200))
    loaded = BiLevelLoop.load_from_checkpoint(best.best_model_path, agent=agent)
    for module, expected in (loaded, 10), (loop, 0):
        [validated] = trainer_of(package).validate(module, data, verbose=False)
        [tested] = trainer_of(package).test(module, data, verbose=False)
        assert validated["eval/greedy_return"] == tested["test/greedy_return"] == expected


def test_validation_leaves_training_as_it_is(package):
    """The budget of the first call ends inside an episode, which validation then disturbs."""
    runs = []
    for validates in False, True:
        data = cartpole()
        loop = learned_loop(data.task)
        for steps in 150, 300:
            arguments = {"limit_val_batches": int(validates), "max_epochs": -1}
            trainer = trainer_of(package, callbacks=[Budget(steps=steps)], **arguments)
            trainer.fit(loop, data)
            if validates:
                trainer.test(loop, data, verbose=False)
        runs.append(data.episodes)
    assert runs[0] == runs[1]


def test_an_agent_alone_trains_validates_and_loads(package):
    data = cartpole()
    agent, trainer = DQNAgent(data.task, **SMALL), trainer_of(package)
    trainer.fit(agent, datamodule=data)
    assert {"return", "loss", "train/return", "greedy_return"} <= set(trainer.callback_metrics)
    loaded = DQNAgent.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    states = data.sample_states()
    np.testing.assert_array_equal(loaded.q_values(states), agent.q_values(states))


def test_the_estimator_and_our_callbacks_run_under_it(package):
    x = torch.linspace(0, 1, 50)[:, None]
    trainer = trainer_of(package, max_epochs=1)
    trainer.fit(PotentialEstimator(["x"]), DataLoader(TensorDataset(x, 3 * x[:, 0]), 25))
    assert trainer.callback_metrics["r2"] > 0.99
    data, evaluation = cartpole(), GreedyEvaluation()
    trainer_of(package, callbacks=[evaluation]).fit(learned_loop(data.task), data)
    assert evaluation.results["greedy_return"]["mean"] > 5


@pytest.mark.parametrize("potential", [None, {"form": "linear"}, Potential.flat(2.5, 0.99)])
def test_a_checkpoint_alone_rebuilds_the_loop(potential, package):
    data, trainer = cartpole(), trainer_of(package)
    loop = BiLevelLoop(SMALL | {"gamma": 0.9}, potential, window=7)
    trainer.fit(loop, data)
    path, states = trainer.checkpoint_callback.best_model_path, data.sample_states()
    assert torch.load(path, weights_only=True)
    loaded = BiLevelLoop.load_from_checkpoint(path)
    assert (loaded.settings.window, loaded.agent.gamma) == (7, 0.9)
    assert loaded.potential().to_json() == loop.potential().to_json()
    np.testing.assert_array_equal(loaded.agent.q_values(states), loop.agent.q_values(states))


def test_a_runs_checkpoints_rebuild_the_loop_but_import_nothing(home):
    run = quick_fit("run")
    states = run.reader.read_all([[0.0, 0.1, 0.0, 0.1]])
    loaded = BiLevelLoop.load_from_checkpoint("run/best.ckpt")
    np.testing.assert_array_equal(loaded.agent.q_values(states), run.agent.q_values(states))
    (home / "trap.py").write_text("open('sprung', 'w').close()")
    checkpoint = torch.load("run/last.ckpt")
    checkpoint["hyper_parameters"]["potential"] |= {"form": "trap.py:form"}
    torch.save(checkpoint, "trap.ckpt")
    with pytest.raises(InputError, match="names code to import"):
        BiLevelLoop.load_from_checkpoint("trap.ckpt")
    assert not (home / "sprung").exists()


def test_loading_is_right_at_any_depth(package):
    data = cartpole()
    trained, loaded = (nn.Sequential(nn.ModuleList([learned_loop(data.task)])) for _ in range(2))
    trainer_of(package).fit(trained[0][0], data)
    loaded.load_state_dict(trained.state_dict())
    values = [parent[0][0].agent.q_values(data.sample_states()) for parent in (trained, loaded)]
    np.testing.assert_array_equal(*values)


def test_a_stock_lightning_cli_trains_resumes_and_tests(package, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py"])
    make_cli = import_module(f"{package.__name__}.cli").LightningCLI
    words = [
        *("--data.env=CartPole-v1", "--data.rollout_steps=100", "--trainer.accelerator=cpu"),
        *("--trainer.enable_progress_bar=false", "--trainer.logger=false"),
    ]
    model = [f"--model.agent={SMALL}", "--model.agent.gamma=0.9", "--model.potential.form=linear"]
    first = make_cli(
        BiLevelLoop, ReplayDataModule, args=["fit", *words, *model, "--trainer.max_epochs=2"]
    )
    assert (first.model.agent.gamma, first.model.potential().form) == (0.9, "linear")
    words.append(f"--ckpt_path={first.trainer.checkpoint_callback.best_model_path}")
    more = {"save_config_callback": None}
    tested = make_cli(BiLevelLoop, ReplayDataModule, args=["test", *words], **more)
    assert tested.trainer.callback_metrics["greedy_return"] > 5
    resumed = make_cli(
        BiLevelLoop, ReplayDataModule, args=["fit", *words, "--trainer.max_epochs=3"], **more
    )
    assert resumed.datamodule.progress.cycles == 3
    assert resumed.datamodule.episodes[:5] == first.datamodule.episodes[:5]


def test_every_logger_gets_every_row_against_environment_steps(package, monkeypatch):
    """As a Slurm task of rank 3, which is a run of its own."""
    monkeypatch.setattr(rank_zero_only, "rank", 3)
    rows = []

    class Listener(LoopCallback):
        def on_metrics(self, row):
            rows.append(row)

    loggers = [
        {"class_path": f"{package.__name__}.loggers:{name}Logger", "init_args": {"save_dir": name}}
        for name in ("CSV", "TensorBoard")
    ]
    quick_fit("run", cycles=3, trainer={"logger": loggers}, callbacks=[Listener()])
    assert rank_zero_only.rank == 3
    with open("CSV/lightning_logs/version_0/metrics.csv") as file:
        table = list(csv.DictReader(file))
    board = EventAccumulator("TensorBoard/lightning_logs/version_0").Reload()
    for name in "train/return", "train/loss", "fit/r2", "eval/greedy_return":
        expected = np.array([(row["env_steps"], row[name]) for row in rows if name in row])
        assert len(expected) >= 3
        in_table = [(int(row["step"]), float(row[name])) for row in table if row[name]]
        np.testing.assert_allclose(in_table, expected)
        np.testing.assert_allclose([(x.step, x.value) for x in board.Scalars(name)], expected, 1e-6)


@pytest.mark.parametrize("call", ["fit", "validate", "test"])
def test_a_trainer_without_data_is_told_what_to_pass(call, package):
    for module in DQNAgent(cartpole().task), BiLevelLoop():
        with pytest.raises(InputError, match="ReplayDataModule"):
            getattr(trainer_of(package), call)(module)


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_another_precision_is_refused_with_the_remedy(precision, package):
    with pytest.raises(InputError, match='Use precision="32-true"'):
        trainer_of(package, precision=precision).fit(BiLevelLoop(), cartpole())


def test_mps_is_refused_with_the_remedy(package):
    trainer = trainer_of(package)
    trainer.strategy._root_device = torch.device("mps")
    loop = BiLevelLoop()
    loop.trainer = trainer
    with pytest.raises(InputError, match='Use accelerator="cpu"'):
        loop.setup("fit")


def test_lightning_may_be_imported_after_the_modules():
    script = (
        "from vrail_pl import BiLevelLoop\n"
        "import lightning\n"
        "assert isinstance(BiLevelLoop(), lightning.LightningModule)\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
