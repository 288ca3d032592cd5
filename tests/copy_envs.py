"""Environments for several copies. Workers import this file, so it imports little."""

import os
import random
import signal
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Diary(gym.Env):
    """Shows its episode's tag, its step and the last action, and pays all three.

    It draws from a global generator, takes a random time, and refuses a masked action.
    """

    observation_space = spaces.Dict(
        facts=spaces.Box(0, 1 << 20, (4,)), picture=spaces.Box(0, 255, (8, 8), np.uint8)
    )
    action_space = spaces.Discrete(3)

    def __init__(self, longest=9):
        self.longest = longest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tag, self.steps = seed % (1 << 16), 0
        self.length = 1 + self.tag % self.longest
        return self.observe(0)

    def step(self, action):
        assert action != self.steps % 3
        time.sleep(os.urandom(1)[0] * 1e-6)
        self.steps += 1
        is_over, (observation, info) = self.steps == self.length, self.observe(action)
        ends = is_over and self.tag % 2 == 0, is_over and self.tag % 2 == 1
        return observation, self.tag + self.steps + action / 16, *ends, info

    def observe(self, action):
        facts = np.array([self.tag, self.steps, action, random.random()], np.float32)
        picture = np.full((8, 8), 100 + self.steps, np.uint8)
        return {"facts": facts, "picture": picture}, {"action_mask": np.arange(3) != self.steps % 3}


class Troubled(gym.Env):
    """In a worker it warns, and at its 40th step does what the file `orders` then says.

    It notes in `folder` that it was made, has begun to hang, and was closed.
    """

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, folder, parent=None):
        self.folder, self.steps = Path(folder), 0
        self.is_worker = os.getppid() == parent if parent else os.getpid() != os.getpgid(0)
        self.note("made")
        if self.orders() == "no licence":
            raise OSError("no licence is free")

    def note(self, event):
        if self.is_worker:
            (self.folder / f"{event}.{os.getpid()}").touch()

    def orders(self):
        file = self.folder / "orders"
        return file.read_text() if self.is_worker and file.exists() else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1), {}

    def step(self, action):
        self.steps += 1
        reward = float(action)
        match self.orders() if self.steps == 40 else None:
            case "raise":
                warnings.warn("the simulator is wobbling", stacklevel=1)
                raise KeyError("the simulator fell over")
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "nan":
                reward = np.nan
            case "hang":
                self.note("hanging")
                time.sleep(60)
        return self.np_random.uniform(-1, 1, 1), reward, self.np_random.random() < 0.1, False, {}

    def close(self):
        self.note("closed")


class Waiting(Diary):
    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


class Unrepeatable(Diary):
    def observe(self, action):
        observation, info = super().observe(action)
        observation["facts"][3] = int.from_bytes(os.urandom(2))
        return observation, info
