"""Environments with the habits, good and bad, that users' own have."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Sampled(gym.Env):
    """Any spaces. Observations are random, a step pays 1, and an episode has five."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = spaces.Discrete(3) if observations is None else observations
        self.action_space = spaces.Discrete(2) if actions is None else actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps == 5, False, {}


class Matching(gym.Env):
    """Shows -3, -2 or -1, once. Answering 10, 11 or 12 in the same order pays 1."""

    observation_space = spaces.Discrete(3, start=-3)
    action_space = spaces.Discrete(3, start=10)

    def __init__(self, also_truncated=False):
        self.also_truncated = also_truncated

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers(-3, 0)
        return self.shown, {}

    def step(self, action):
        assert action in self.action_space
        return self.shown, float(action == self.shown + 13), True, self.also_truncated, {}


class Gates(gym.Env):
    """Three gates in a row. At gate n, action n is forbidden, and the others pay -1 and -2.

    So V* is -3, -2, -1 undiscounted: below what the untrained output of a forbidden action says.
    """

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gate = 0
        return self.gate, self.info()

    def step(self, action):
        if action == self.gate:
            raise ValueError("a forbidden action")
        reward = -float((action - self.gate) % 3)
        self.gate += 1
        return self.gate, reward, self.gate == 3, False, self.info()

    def allowed(self):
        return (np.arange(3) != self.gate) & (self.gate < 3)

    def info(self):
        return {"action_mask": self.allowed().astype(np.int8)}


class GatesByMethod(Gates):
    def action_masks(self):
        return self.allowed().tolist()

    def info(self):
        return {}


class GatesObserved(gym.ObservationWrapper):
    """The mask is part of the observation, as in PettingZoo and RLlib."""

    def __init__(self):
        super().__init__(Gates())
        self.env.info = dict
        self.observation_space = spaces.Dict(
            gate=Gates.observation_space, action_mask=spaces.MultiBinary(3)
        )

    def observation(self, observation):
        return {"gate": observation, "action_mask": self.env.allowed().astype(np.int8)}


class Counting(Sampled):
    def __init__(self):
        super().__init__()
        self.calls = []

    def reset(self, **arguments):
        self.calls.append("reset")
        return super().reset(**arguments)

    def step(self, action):
        self.calls.append("step")
        return super().step(action)

    def close(self):
        self.calls.append("close")


class Drifting(gym.Env):
    """A point that the actions push about. With `reuse`, one array and one info serve for ever."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, reuse=False):
        self.reuse = reuse
        self.point, self.mask = np.zeros(2, np.float32), np.ones(3, np.int8)
        self.shared_info = {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point[:] = self.np_random.normal(size=2)
        self.steps = 0
        return self.observe()

    def step(self, action):
        self.point += (action - 1, self.noise())
        self.steps += 1
        observation, info = self.observe()
        return observation, -abs(float(self.point[0])), False, self.steps == 7, info

    def noise(self):
        return self.np_random.normal()

    def observe(self):
        self.mask[:] = np.arange(3) != self.steps % 3
        if self.reuse:
            return self.point, self.shared_info
        return self.point.copy(), {"action_mask": self.mask.copy()}


class GloballyRandom(Drifting):
    def noise(self):
        import torch  # Not at the top: some tests check that torch is never imported.

        return random.random() + np.random.rand() + torch.rand(()).item()


class Endless(Sampled):
    def step(self, action):
        return 0, 1.0, False, False, {}


class OldStep(Sampled):
    def step(self, action):
        return 0, 1.0, False, {}


class OldReset(Sampled):
    def reset(self):
        return 0


class BareReset(Sampled):
    def reset(self, seed=None, options=None):
        return 0


class Spoiled(Drifting):
    """From its `after`th step on, it gives `observation` or `reward`, or else raises."""

    def __init__(self, after=0, observation=None, reward=None):
        super().__init__()
        self.left, self.observation, self.reward = after, observation, reward

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left >= 0:
            return observation, reward, *rest
        if self.observation is None and self.reward is None:
            raise KeyError("the simulator fell over")
        return self.observation or observation, self.reward or reward, *rest


class Continuous(Sampled):
    def __init__(self):
        super().__init__(actions=spaces.Box(-1, 1, (1,)))


class Textual(Sampled):
    def __init__(self):
        super().__init__(spaces.Dict(place=spaces.Discrete(3), mission=spaces.Text(5)))


class Wide(Sampled):
    def __init__(self):
        super().__init__(spaces.Box(-1, 1, (2000,)))
