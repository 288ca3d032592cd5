"""How far to trust an explanation: did the agent learn, and does the potential fit?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from vrail_pl._utils.averages import r_squared
from vrail_pl.agents.protocol import Agent, agent_values
from vrail_pl.explain.trajectories import Trajectory
from vrail_pl.shaping.potential import PotentialFunction
from vrail_pl.training.evaluation import Returns

POOR_R2 = 0.5
_MOST_TAIL_WEIGHT = 0.2
_LEAST_VARIATION = 0.02
_EPISODES_COMPARED = 100
_SHARE_OF_OPTIMUM = 0.9


class Quality(NamedTuple):
    """R² of each kind, or None where it could not be measured."""

    own_values: float | None
    held_out: float | None
    returns: float | None
    exact: float | None

    def doubts(self) -> list[str]:
        found = []
        measured = [r2 for r2 in (self.own_values, self.held_out) if r2 is not None]
        if measured and min(measured) < POOR_R2:
            found.append(
                f"The fit is poor (R² {min(measured):.2f} against the agent's own values), so "
                "these effects miss much of what the agent values."
            )
        if self.held_out is None:
            found.append("Too few distinct states were visited to test the fit on held-out ones.")
        if self.returns is not None and self.returns < 0:
            found.append(
                f"The potential predicts real returns worse than their average does (R² "
                f"{self.returns:.2f}). It shows what the agent expects, not what it gets."
            )
        return found


def returns_r2(
    potential: PotentialFunction, agent: Agent, episodes: Sequence[Trajectory]
) -> float | None:
    """R² against the discounted returns that followed each state. None if they hardly vary.

    After a time limit the agent's own value stands in for the rest, and states whose return would
    rest on that by more than a fifth are left out.
    """
    predicted, actual = [np.zeros(0)], [np.zeros(0)]
    for episode in episodes:
        tail = 0.0 if episode.terminated else agent_values(agent, episode.last)[0]
        backwards = lfilter([1], [1, -agent.gamma], [tail, *episode.rewards[::-1]])
        tail_weights = agent.gamma ** np.arange(len(episode.rewards), 0, -1)
        is_real = episode.terminated | (tail_weights <= _MOST_TAIL_WEIGHT)
        predicted.append(potential(episode.values[:-1])[is_real])
        actual.append(backwards[:0:-1][is_real])
    returns = np.concatenate(actual)
    if len(returns) < 2 or returns.std() <= _LEAST_VARIATION * abs(returns.mean()):
        return None
    return r_squared(np.concatenate(predicted), returns)


def learning_doubt(
    returns: np.ndarray, converged_return: float | None, exact: tuple[float, float] | None = None
) -> str | None:
    """Why the agent seems not to have learned, from its training `returns`.

    `exact` holds the expected returns of its greedy policy and of an optimal one.
    """
    if exact:
        reached, optimum = exact
        if optimum - reached > (1 - _SHARE_OF_OPTIMUM) * abs(optimum):
            return (
                f"The agent has not learned the task: its greedy policy earns {reached:.3g}, "
                f"where {optimum:.3g} is possible."
            )
        return None
    if len(returns) < 4:
        return "The agent has not learned the task: it has finished hardly any episodes."
    if converged_return is not None:
        recent = returns[-_EPISODES_COMPARED:].mean()
        if recent > converged_return:
            return None
        return (
            f"The agent has not learned the task: its recent return is {recent:.3g}, and "
            f"convergence needs more than {converged_return:g}."
        )
    count = max(2, min(_EPISODES_COMPARED, len(returns) // 5))
    first, last = Returns.of(returns[:count].tolist()), Returns.of(returns[-count:].tolist())
    assert first.high is not None and last.low is not None
    if last.mean - first.mean > np.hypot(first.high - first.mean, last.mean - last.low):
        return None
    return (
        f"The agent has not learned, as far as its returns show: {first.mean:.3g} in its first "
        f"{count} episodes and {last.mean:.3g} in its last {count}."
    )
