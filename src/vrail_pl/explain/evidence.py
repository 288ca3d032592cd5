"""An explanation's input: states, what an agent makes of them, and their episodes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

GROUPS = 25
_FEWEST_EPISODES = 10
_MOST_STATES, _MOST_VALUES = 25_000, 2_000_000


class Visits(NamedTuple):
    """States that an agent acted in."""

    values: np.ndarray  # float32 [n, features]
    worth: np.ndarray  # [n]: the agent's value of each state, or NaN where it is not known
    scores: np.ndarray  # [n, actions]: its value or logit of each action; -inf where masked
    episodes: np.ndarray  # [n]: a number that the states of one episode share

    @classmethod
    def joined(cls, parts: Sequence["Visits"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, chosen: np.ndarray) -> Self:
        return type(self)(*(column[chosen] for column in self))

    def sample(self, most: int | None = None) -> Self:
        """At most `most` of the states, and no more than a fit can afford. The order stays."""
        states, features = self.values.shape
        most = min(most or states, affordable_states(features))
        if states <= most:
            return self
        return self.rows(np.sort(np.random.default_rng(0).choice(states, most, replace=False)))

    def groups(self) -> np.ndarray:
        """A number below `GROUPS` for each state. The states of a group are left out together.

        Neighbouring states resemble each other, so a group is made of whole episodes, or of long
        stretches where there are too few of those.
        """
        episodes = np.unique(self.episodes, return_inverse=True)[1]
        if episodes.max() + 1 < _FEWEST_EPISODES:
            episodes = np.arange(len(episodes)) * min(2 * GROUPS, len(episodes)) // len(episodes)
        return episodes % GROUPS


class Episode(NamedTuple):
    """One episode, or the part of one that is known."""

    values: np.ndarray  # [steps + 1, features]
    actions: np.ndarray  # [steps]
    rewards: np.ndarray  # [steps], in the environment's own units
    terminated: bool
    cut_off: bool = False  # by a limit of ours, so that its return is incomplete
    seed: int | None = None  # of its reset

    def returns(self, gamma: float) -> np.ndarray:
        """The discounted return [steps] after each state. Past a time limit, the mean reward."""
        tail = 0.0 if self.terminated or gamma == 1 else self.rewards.mean() / (1 - gamma)
        backwards = accumulate(
            self.rewards[::-1].tolist(), lambda x, r: r + gamma * x, initial=tail
        )
        return np.array(list(backwards))[:0:-1]


def affordable_states(features: int) -> int:
    return min(_MOST_STATES, max(1000, _MOST_VALUES // features))
