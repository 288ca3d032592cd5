"""Small tasks that each stress one thing an agent must do. All can be named in `--env`."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def numbers(count):
    return spaces.Box(-np.inf, np.inf, (count,), np.float64)


class Task(gym.Env):
    """A subclass has `begin`, `advance` (the reward, and whether it has ended) and `observe`."""

    limit = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return np.array(self.observe()), {}

    def step(self, action):
        self.time += 1
        reward, ended = self.advance(action)
        return np.array(self.observe()), float(reward), ended, self.time == self.limit, {}


def moved(place, action, side):
    """Actions 0 to 3 go up, down, left and right, and stop at the edge."""
    row, column = place
    row, column = row + (-1, 1, 0, 0)[action], column + (0, 0, -1, 1)[action]
    return (row, column) if 0 <= row < side and 0 <= column < side else place


class DeepSea(Task):
    """After Osband et al. (2020). Only going right at every depth pays, and each try costs."""

    action_space = spaces.Discrete(2)

    def __init__(self, size=20):
        self.size, self.observation_space = size, spaces.MultiDiscrete([size + 1] * 2)
        self.rightwards = np.random.default_rng(42).integers(2, size=(size, size)).tolist()

    def begin(self):
        self.column = 0

    def advance(self, action):
        last = self.size - 1
        if action != self.rightwards[self.time - 1][self.column]:
            self.column = max(0, self.column - 1)
            return 0, self.time > last
        reward = (self.column == last) - 0.01 / self.size
        self.column = min(last, self.column + 1)
        return reward, self.time > last

    def observe(self):
        return self.time, self.column


class Workshop(Task):
    """A crafting chain: a bench, a pick and a furnace from wood, then ore. Only the ingot pays."""

    observation_space = spaces.MultiDiscrete([7, 7, 3, 2, 2, 2, 2])
    action_space = spaces.Discrete(6)
    limit = 300
    TREE, BENCH, MINE, FORGE = (0, 6), (5, 1), (6, 6), (1, 0)
    TAKE, MAKE = 4, 5

    def begin(self):
        self.place = tuple(self.np_random.integers(7, size=2).tolist())
        self.wood = self.bench = self.pick = self.ore = self.furnace = 0

    def advance(self, action):
        if action < self.TAKE:
            self.place = moved(self.place, action, 7)
        match action, self.place:
            case self.TAKE, self.TREE:
                self.wood = min(2, self.wood + 1)
            case self.TAKE, self.MINE:
                self.ore |= self.pick
            case self.MAKE, self.BENCH if self.wood and not self.pick:
                self.wood, self.bench, self.pick = self.wood - 1, 1, self.bench
            case self.MAKE, self.FORGE if self.wood and not self.furnace:
                self.wood, self.furnace = self.wood - 1, 1
            case self.MAKE, self.FORGE if self.furnace and self.ore:
                return 1, True
        return 0, False

    def observe(self):
        return *self.place, self.wood, self.bench, self.pick, self.ore, self.furnace


class Shop(Task):
    """Sixty days of stock-keeping. Orders take two days, and the cash is paid out at the end."""

    observation_space, action_space = numbers(5), spaces.Discrete(4)

    def begin(self):
        self.demands = self.np_random.poisson(5, 60).tolist()
        self.stock, self.tomorrow, self.later, self.cash = 10, 0, 0, 0.0

    def advance(self, crates):
        offered = min(30, self.stock + self.tomorrow)
        sold = min(offered, self.demands[self.time - 1])
        self.stock, self.tomorrow, self.later = offered - sold, self.later, 5 * crates
        self.cash += 5 * sold - 0.3 * self.stock - (10 * crates + 3 if crates else 0)
        return self.cash * (self.time == 60), self.time == 60

    def observe(self):
        return self.stock, self.tomorrow, self.later, self.time, self.cash


class Knapsack(Task):
    """Sixty offers, each taken or passed. What was packed is paid at the end."""

    observation_space, action_space = numbers(5), spaces.Discrete(2)

    def begin(self):
        self.offers, self.room, self.packed = self.np_random.random((61, 2)).tolist(), 8.0, 0.0

    def advance(self, takes):
        worth, weight = self.offers[self.time - 1]
        if takes and weight <= self.room:
            self.room, self.packed = self.room - weight, self.packed + worth
        return self.packed * (self.time == 60), self.time == 60

    def observe(self):
        return *self.offers[self.time], self.room, self.time, self.packed


class Battery(Task):
    """Four days of buying and selling power by the hour. The profit is paid at the end."""

    observation_space, action_space = numbers(5), spaces.Discrete(3)

    def begin(self):
        hours = np.arange(97)
        self.prices = (
            10 + 5 * np.sin(hours * np.pi / 12) + self.np_random.normal(size=97)
        ).tolist()
        self.charge, self.profit = 0, 0.0

    def advance(self, action):
        bought = min(4, max(0, self.charge + action - 1)) - self.charge
        self.charge += bought
        self.profit -= bought * self.prices[self.time - 1] + 0.5 * abs(bought)
        return self.profit * (self.time == 96), self.time == 96

    def observe(self):
        return self.prices[self.time], self.time % 24, self.charge, self.time, self.profit


class Decoy(Task):
    """Deceptive: a coin near the start ends the episode for 0.1. The far corner pays 1."""

    observation_space, action_space = spaces.MultiDiscrete([12, 12]), spaces.Discrete(4)
    limit = 100

    def begin(self):
        self.place = 0, 0

    def advance(self, action):
        self.place = moved(self.place, action, 12)
        reward = {(1, 2): 0.1, (11, 11): 1}.get(self.place, 0)
        return reward, reward > 0

    def observe(self):
        return self.place


class Detour(Task):
    """Deceptive and dense: each step costs its distance from a goal that lies behind a trap."""

    observation_space, action_space = numbers(2), spaces.Discrete(4)
    limit = 100
    GOAL = 7, 13

    def begin(self):
        self.place = 7, 1

    def advance(self, action):
        row, column = moved(self.place, action, 15)
        is_wall = (column == 9 and 2 <= row <= 12) or (row in (2, 12) and 4 <= column <= 9)
        self.place = self.place if is_wall else (row, column)
        cost = math.dist(self.place, self.GOAL) * (1 + 0.01 * self.np_random.normal())
        return -cost / 100, self.place == self.GOAL

    def observe(self):
        return self.place


class NoisyKey(Task):
    """Noise: fetch a key and carry it to a chest, while every reward has a deviation of 0.05."""

    observation_space, action_space = spaces.MultiDiscrete([9, 9, 2]), spaces.Discrete(4)
    limit = 100

    def __init__(self, noise=0.05):
        self.noise = noise

    def begin(self):
        self.place, self.has_key = (4, int(self.np_random.integers(9))), 0

    def advance(self, action):
        self.place = moved(self.place, action, 9)
        self.has_key |= self.place == (0, 0)
        opened = bool(self.has_key) and self.place == (8, 8)
        return opened + self.noise * self.np_random.normal(), opened

    def observe(self):
        return *self.place, self.has_key


class Heater(Task):
    """Long episodes: 5,000 steps of holding a room near 20 degrees, as the weather drifts."""

    observation_space, action_space = numbers(3), spaces.Discrete(3)
    limit = 5000

    def begin(self):
        self.room, self.outside, self.radiator = 10.0, 5.0, 0.0
        self.gusts = self.np_random.normal(size=self.limit).tolist()

    def advance(self, power):
        self.outside += 0.01 * (5 - self.outside) + 0.4 * self.gusts[self.time - 1]
        self.radiator += 0.2 * (power - self.radiator)
        self.room += 0.05 * (self.outside - self.room) + 0.7 * self.radiator
        return (abs(self.room - 20) < 0.5) / self.limit, False

    def observe(self):
        return self.room, self.outside, self.radiator


class IdleFeatures(gym.ObservationWrapper):
    """Adds numbers that are pure noise."""

    def __init__(self, env, count):
        super().__init__(env)
        self.count = count
        self.observation_space = numbers(env.observation_space.shape[0] + count)

    def observation(self, observation):
        return np.append(observation, self.np_random.normal(size=self.count))


def idle_mountain_car():
    return IdleFeatures(gym.make("MountainCar-v0"), 4)


def idle_cart_pole():
    return IdleFeatures(gym.make("CartPole-v1"), 8)


def lottery_taxi():
    """Mixed scales: a step costs 0.01, and a delivery pays 1,000."""
    taxi = gym.make("Taxi-v4")
    return gym.wrappers.TransformReward(taxi, lambda reward: 1000 if reward > 0 else -0.01)
