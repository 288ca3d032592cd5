"""Whole episodes as feature values, from the replay or played afresh."""

from collections.abc import Iterable, Sequence

import numpy as np

from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States, Trajectory
from vrail_pl.training.evaluation import Step


def played(steps: Iterable[Step], reader: Reader) -> Trajectory:
    """Record an episode of `Evaluator.steps`, whose reader this is."""
    taken, values = zip(*((step, reader.values.copy()) for step in steps), strict=True)
    last = reader.current()
    return Trajectory(
        np.array(values),
        np.array([step.action for step in taken[1:]]),
        np.array([step.reward for step in taken[1:]]),
        bool(taken[-1].terminated),
        States(values[-1][None], tuple(map(np.copy, last.images)), reader.mask[None].copy()),
    )


def successful(episodes: Sequence[Trajectory], worst_return: float) -> list[Trajectory]:
    """The better half, less any that earned nothing and did no better than the run's worst."""
    if not episodes:
        return []
    returns = np.array([episode.rewards.sum() for episode in episodes])
    # The replay holds rewards in single precision.
    beats_worst = (returns > worst_return) & ~np.isclose(returns, worst_return, rtol=1e-5, atol=0)
    is_good = (returns >= np.median(returns)) & (beats_worst | (returns > 0))
    return [episode for episode, good in zip(episodes, is_good, strict=True) if good]
