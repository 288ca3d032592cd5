"""Small tasks with known answers, and short ways to train on them."""

import gymnasium as gym
import numpy as np
import pytorch_lightning as pl
import torch

from vrail_pl import DQNAgent, ReplayDataModule


class Corridor(gym.Env):
    """Action 1 moves right and action 0 stays. A step costs 1; the last cell pays 10 and ends."""

    def __init__(self, length=5, scale=1.0):
        self.length, self.scale = length, scale
        self.observation_space = gym.spaces.Discrete(length)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        self.cell += int(action)
        arrived = self.cell == self.length - 1
        return self.cell, self.scale * (10.0 if arrived else -1.0), arrived, False, {}


class Treadmill(gym.Env):
    """Pays 1 on every step and never ends, but is cut off after three."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 1.0, False, self.steps == 3, {}


def corridor_values(gamma, length=5):
    """V* of each cell but the last."""
    values = [10.0]
    while len(values) < length - 1:
        values.insert(0, -1 + gamma * values[0])
    return np.array(values)


def modules(env, *, seed=0, data=None, **settings):
    datamodule = ReplayDataModule(env, seed=seed, **{"rollout_steps": 200, **(data or {})})
    return datamodule, DQNAgent(datamodule.task, seed=seed, **{"warmup_steps": 50, **settings})


def play(data, agent, steps):
    data.collector.max_steps = data.progress.steps + steps
    while not data.collector.out_of_steps:
        agent.play(data.collector)


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def quiet_trainer(folder, **arguments):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return pl.Trainer(
        accelerator="cpu", default_root_dir=folder, enable_model_summary=False, **quiet | arguments
    )
