"""What each kind of extra reward does to Taxi's optimal policy, by value iteration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vrail_pl.config.env import EnvSettings
from vrail_pl.envs.exact import transition_table
from vrail_pl.envs.playing import Player
from vrail_pl.features import feature as named
from vrail_pl.features.reading import Reader
from vrail_pl.shaping.formula import shaped_reward
from vrail_pl.shaping.potential import Potential
from vrail_pl.study.paper.bonuses import BONUSES

GAMMA = 0.99


class Optimum(NamedTuple):
    """Of the policy that is optimal for the changed reward."""

    true_return: float
    changed_states: int  # where its action is not optimal for the true reward


class TaxiOptima:
    """w is the least-squares fit to V*: the best that a linear estimator could learn."""

    def __init__(self) -> None:
        with Player(EnvSettings(id="Taxi-v4", masks=False)) as player:
            table, task = transition_table(player.env), player.task
        assert table is not None
        self.table, self.reachable = table, table.reachable()
        self.values = Reader(task, None).read_all(table.observations).values
        self.optimal_q = table.optimal_q(GAMMA)
        counts = named.category_counts(task.features)
        x = named.encode(self.values, counts, *named.scaling_of(task.features))
        optimal = self.optimal_q.max(axis=1)[self.reachable]
        w = np.linalg.lstsq(x[self.reachable], optimal, rcond=None)[0]  # NumPy 1 needs rcond.
        self.linear = Potential(task.features, 0.0, w).over(task.features)

    def with_bonus(self, kind: str, alpha: float) -> Optimum:
        bonus = BONUSES[kind](self.linear)(self.values)
        return self._optimum(self.table.reward + alpha * bonus[self.table.successor])

    def with_potential(self, alpha: float) -> Optimum:
        """The control: the global bonus's own function, used as a potential."""
        table, potential = self.table, alpha * BONUSES["global"](self.linear)(self.values)
        here, after = potential[:, None, None], potential[table.successor]
        return self._optimum(shaped_reward(table.reward, GAMMA, here, after, table.terminal))

    def _optimum(self, reward: np.ndarray) -> Optimum:
        policy = replace(self.table, reward=reward).optimal_q(GAMMA).argmax(axis=1)
        regret = self.optimal_q.max(axis=1) - self.optimal_q[np.arange(len(policy)), policy]
        return Optimum(
            self.table.expected_return(policy), int((regret[self.reachable] > 1e-6).sum())
        )
