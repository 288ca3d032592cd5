import csv

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from training import Corridor, corridor_values, modules, quiet_trainer, weights

from vrail_pl import BiLevelLoop, Potential, PotentialEstimator, TabularAgent
from vrail_pl.callbacks.evaluation import GreedyEvaluation

SHORT_CYCLES = {"rollouts_per_cycle": 2, "rollout_steps": 150}


def corridor_loop(tabular=False, **settings):
    data, agent = modules(Corridor, data=SHORT_CYCLES, gamma=0.9, n_step=1, target_sync_steps=20)
    if tabular:
        agent = TabularAgent(data.task, gamma=0.9)
    return data, BiLevelLoop(agent, PotentialEstimator(data.task.features, ridge=1e-6), **settings)


@pytest.mark.parametrize("tabular", [False, True])
def test_the_potential_settles_on_the_unshaped_value(tmp_path, tabular):
    data, loop = corridor_loop(tabular)
    quiet_trainer(tmp_path, max_epochs=25).fit(loop, datamodule=data)
    states = data.buffer.reader.read_all(range(4))
    np.testing.assert_allclose(
        loop.potential_function()(states.values), corridor_values(0.9), atol=0.1
    )
    np.testing.assert_allclose(loop.agent.q_values(states)[:, 1], corridor_values(0.9), atol=0.1)


@pytest.mark.parametrize("every_cycles", [1, 5, None])
def test_the_exported_potential_is_the_fit_and_does_not_trail_it(tmp_path, every_cycles):
    data, loop = corridor_loop(tabular=True, step=0.3)
    evaluation = GreedyEvaluation(every_cycles=every_cycles, episodes=1)
    quiet_trainer(tmp_path, max_epochs=1, callbacks=[evaluation]).fit(loop, datamodule=data)
    states, values = data.buffer.reader.read_all(range(4)).values, corridor_values(0.9)
    exported = Potential.from_json(evaluation.exported_potential)
    np.testing.assert_allclose(exported.over(data.task.features)(states), values, atol=0.01)
    np.testing.assert_allclose(loop.potential_function()(states), 0.3 * values, atol=0.01)
    assert exported.gamma == 0.9
    assert exported.source["return"] == 7


def test_the_papers_fit_to_the_shaped_value_settles_on_half_of_it(tmp_path):
    data, loop = corridor_loop(tabular=True, fit_value="shaped", step=0.3)
    quiet_trainer(tmp_path, max_epochs=15).fit(loop, datamodule=data)
    potential = loop.potential_function()(data.buffer.reader.read_all(range(4)).values)
    np.testing.assert_allclose(potential, corridor_values(0.9) / 2, atol=0.05)


def test_early_stopping_and_loggers_follow_the_cycles(tmp_path):
    data, loop = corridor_loop()
    stopper = EarlyStopping("greedy_return", mode="max", patience=2, min_delta=1e9)
    logger = CSVLogger(tmp_path)
    callbacks = [GreedyEvaluation(steps=50), stopper]
    quiet_trainer(tmp_path, max_epochs=50, callbacks=callbacks, logger=logger).fit(loop, data)
    with open(f"{logger.log_dir}/metrics.csv") as file:
        rows = list(csv.DictReader(file))
    fits = [row for row in rows if row["fit/r2"]]
    assert data.progress.cycles == 3
    assert [row["epoch"] for row in fits] == ["0", "1", "2"]
    average = np.mean([episode.total_reward for episode in data.episodes[-50:]])
    assert float([x for x in rows if x["train/return"]][-1]["moving_average"]) == pytest.approx(
        average
    )
    assert float(fits[-1]["fit_r2"]) > 0.9


@pytest.mark.parametrize("tabular", [False, True])
@pytest.mark.parametrize("saved_after", [4, 5, 6])
def test_a_stock_checkpoint_resumes_bit_for_bit(tmp_path, saved_after, tabular):
    data, loop = corridor_loop(tabular)
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer = quiet_trainer(tmp_path, max_epochs=3, callbacks=[saver], enable_checkpointing=True)
    trainer.fit(loop, datamodule=data)

    resumed_data, resumed = corridor_loop(tabular)
    path = tmp_path / f"step={saved_after}.ckpt"
    quiet_trainer(tmp_path, max_epochs=3).fit(
        resumed, resumed_data, ckpt_path=path, weights_only=True
    )
    assert resumed_data.episodes == data.episodes
    assert torch.equal(weights(resumed), weights(loop))
    assert resumed.updates == loop.updates


def test_a_fit_made_before_any_reward_does_not_set_the_unit(tmp_path):
    data, agent = modules(lambda: Corridor(scale=0.0), data=SHORT_CYCLES, warmup_steps=500)
    loop = BiLevelLoop(agent, PotentialEstimator(data.task.features))
    quiet_trainer(tmp_path, max_epochs=3).fit(loop, datamodule=data)
    assert loop.estimator.fits == 3
    assert agent.unit == 0
