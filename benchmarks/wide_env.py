"""An environment that costs almost nothing itself, with as many features as are asked for."""

import gymnasium as gym
import numpy as np


class Wide(gym.Env):
    def __init__(self, features=20):
        self.observation_space = gym.spaces.Box(0, 1, (features,))
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        reward = float(self.state[action])
        return self.observe(), reward, self.np_random.random() < 0.02, False, {}

    def observe(self):
        self.state = self.np_random.random(self.observation_space.shape, np.float32)
        return self.state
