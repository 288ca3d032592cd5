"""Whole episodes as feature values, from the replay or played afresh."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vrail_pl.envs.reading import Reader
from vrail_pl.envs.task import States
from vrail_pl.evaluation import Step
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.buffer_kernels import LEFT, TERMINAL


class Trajectory(NamedTuple):
    values: np.ndarray  # [steps + 1, features]
    actions: np.ndarray  # [steps]
    rewards: np.ndarray  # [steps], unshaped
    terminated: bool
    last: States  # the final observation in full, for the agent to value


def episode_numbers(buffer: ReplayBuffer) -> np.ndarray:
    """A number [slots] that the states of one episode share."""
    return np.cumsum(buffer.ring.frames["status"][: len(buffer)] != LEFT)


def replayed(buffer: ReplayBuffer, most: int) -> list[Trajectory]:
    """The latest episodes in the replay, oldest first."""
    frames = buffer.ring.frames
    slots = np.roll(np.arange(len(buffer)), -buffer.newest - 1)
    bounds = [0, *(np.flatnonzero(frames["status"][slots] != LEFT) + 1)]
    # The oldest may have lost its start, and the newest may have been cut off by the step cap.
    if len(bounds) > 2 and len(buffer) == buffer.capacity:
        del bounds[0]
    if len(bounds) > 2 and frames["status"][buffer.newest] != TERMINAL:
        del bounds[-1]
    episodes = (slots[start:end] for start, end in pairwise(bounds[-most - 1 :]))
    return [
        Trajectory(
            buffer.ring.values[episode],
            frames["action"][episode[:-1]],
            frames["reward"][episode[:-1]].astype(float),
            bool(frames["status"][episode[-1]] == TERMINAL),
            buffer.states(episode[-1:]),
        )
        for episode in episodes
        if len(episode) > 1
    ]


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
