"""How good a run was: how high its greedy return ended, and how soon it got there."""

import json
import math
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from vrail_pl.runs import folder as names
from vrail_pl.study.results import greedy_curve


class Result(NamedTuple):
    """A finished run's greedy returns by environment step. The last is the final policy's."""

    steps: np.ndarray
    returns: np.ndarray
    train_seconds: float
    is_solved: bool
    episodes: int
    cycles: int

    @classmethod
    def read(cls, run: Path) -> Self | None:
        """None if the run has not finished, or was too short for any evaluation."""
        if not (path := run / names.SUMMARY).exists():
            return None
        summary = json.loads(path.read_bytes())
        if not summary["greedy_return"]:
            return None
        steps, returns = greedy_curve(summary)
        is_solved = summary["verdict"]["outcome"] == "solved"
        return cls(
            steps,
            returns,
            summary["train_seconds"],
            is_solved,
            summary["episodes"],
            summary["cycles"],
        )

    @property
    def final(self) -> float:
        return float(self.returns[-1])

    @property
    def score(self) -> float:
        """Half the final return, and half the mean return over the steps of training."""
        throughout = np.interp(np.linspace(0, self.steps[-1], 200), self.steps, self.returns)
        return (self.final + float(throughout.mean())) / 2

    def steps_to(self, level: float) -> float:
        """The steps at the first evaluation that reached `level`. Infinite if none did."""
        return float(self.steps[self.returns >= level].min(initial=math.inf))


def nearly(results: list[Result]) -> float:
    """The return 90% of the way from these runs' worst evaluations to their final ones."""
    start, end = np.median([(x.returns.min(), x.final) for x in results], axis=0)
    return float(start + 0.9 * (end - start))
