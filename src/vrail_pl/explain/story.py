"""One episode, step by step: what each feature adds to Φ and to the shaping reward."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from vrail_pl.explain.attribution import Attribution
from vrail_pl.explain.subgoals import value_label
from vrail_pl.explain.trajectories import Trajectory
from vrail_pl.shaping.formula import shaped_reward

BASELINE = "(baseline)"


class Story(NamedTuple):
    """Row t of `shaping` is the step from state t to state t + 1."""

    episode: Trajectory
    names: list[str]  # the baseline, then the features
    labels: list[list[str]]  # [states, names]: each feature's value
    contributions: np.ndarray  # [states, names]; a row sums to Φ, which is zero at termination
    shaping: np.ndarray  # [states - 1, names]; a row sums to γΦ(s′) − Φ(s)
    frames: Sequence[bytes]  # a JPEG for each state, or none

    @classmethod
    def of(
        cls,
        attribution: Attribution,
        episode: Trajectory,
        gamma: float,
        frames: Sequence[bytes] = (),
        most_states: int | None = None,
    ) -> Self:
        values = episode.values[:most_states]
        baseline = np.full(len(values), attribution.baseline)
        shares = np.column_stack([baseline, attribution.contributions(values)])
        if episode.terminated and len(values) == len(episode.values):
            shares[-1] = 0.0
        names = [BASELINE, *attribution.names]
        labels = [
            ["", *map(value_label, attribution.features, row), ""][: len(names)]
            for row in attribution.own(values)
        ]
        shaping = shaped_reward(0.0, gamma, shares[:-1], shares[1:], False)
        return cls(episode, names, labels, shares, shaping, frames)
