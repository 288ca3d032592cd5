"""An agent whose policy and values are known at every step, and a task for it."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from vrail_pl import fit

QUIET = {"plots": 0, "wandb": {"mode": "disabled"}, "trainer": {"enable_progress_bar": False}}


class Echo(gym.Env):
    """Repeating the cue pays 1, for ten steps. It counts the steps of all its copies."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    steps, fails_at, length = 0, None, 10

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return self.cue, {}

    def step(self, action):
        Echo.steps += 1
        if Echo.steps == Echo.fails_at:
            raise ConnectionError
        reward, self.time = float(action == self.cue), self.time + 1
        self.cue = int(self.np_random.integers(2))
        return self.cue, reward, self.time == self.length, False, {}


class Scripted(nn.Module):
    """Its greedy policy is right only between two steps. Its values are its steps / 100."""

    can_pause_anywhere = True

    def __init__(self, task, *, seed=0, gamma=0.5, good=(0, 10**9)):
        super().__init__()
        self.task, self.gamma, self.good = task, gamma, good
        self.register_buffer("steps", torch.tensor(0))

    def play(self, collector):
        while collector.begin_episode():
            while collector.running:
                collector.step(0)
        self.steps.fill_(collector.progress.steps)
        return {}

    def q_values(self, states):
        is_good = self.good[0] <= self.steps <= self.good[1]
        is_chosen = (states.values[:, :1] == np.arange(self.task.n_actions)) == bool(is_good)
        return self.steps.item() / 100 - 1.0 + is_chosen

    def set_potential(self, potential, states=None):
        pass


def scripted_fit(out, steps, good=(0, 10**9), env=Echo, **settings):
    agent = {"class_path": Scripted, "init_args": {"good": list(good)}}
    return fit(QUIET, env=env, agent=agent, steps=steps, out=out, **settings)
