"""Deciding, on fresh seeds, whether the search's winner is better than where it started."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vrail_pl.study import statistics
from vrail_pl.study.statistics import Estimate
from vrail_pl.study.tables import Table, number, with_interval
from vrail_pl.study.tuning.scoring import Result, nearly

Runs = Sequence[Result | None]  # None is a run that failed.

SIDES = "Starting settings", "Search's best"
# Of what the starting settings gain by training: a shortfall within this is taken for noise.
_TOLERANCE = 0.02
_CLEARLY_SOONER = 1.2


class Confirmation(NamedTuple):
    """The runs of the starting settings and of the winner, on the same seeds."""

    start: Runs
    tuned: Runs

    @property
    def chance(self) -> Estimate:
        """That a seed of the winner scores higher than one of the starting settings."""
        return self._chance("score")

    @property
    def ends_lower(self) -> bool:
        """Whether any speed of the winner's comes at the cost of its final return."""
        start, tuned = _finished(self.start), _finished(self.tuned)
        if len(tuned) < len(start) or statistics.direction(self._chance("final")) < 0:
            return True
        if not start:
            return False
        gain = np.mean([x.final - x.returns.min() for x in start])
        shortfall = np.mean([x.final for x in start]) - np.mean([x.final for x in tuned])
        return bool(shortfall > _TOLERANCE * gain)

    @property
    def is_better(self) -> bool:
        return statistics.direction(self.chance) > 0 and not self.ends_lower

    def sentence(self) -> str:
        """The finding, without what follows from it."""
        seeds = f"On {len(self.start)} fresh seed{'s' * (len(self.start) != 1)}"
        direction = statistics.direction(self.chance)
        if direction < 0:
            return f"{seeds}, the search's best settings did worse."
        if direction == 0:
            return f"{seeds}, the search's best settings made no measurable difference."
        if self.ends_lower:
            return f"{seeds}, the search's best settings learned sooner but ended lower."
        ours, theirs = (number(np.median(_column(x, "final"))) for x in (self.tuned, self.start))
        found = f"{seeds}, they end at a median greedy return of {ours} against {theirs}"
        level, (slower, faster) = self._level, map(np.median, self._steps_to_level())
        # Beside a far higher end, the steps to where the others got stuck would only distract.
        lowest = min(x.returns.min() for runs in self for x in _finished(runs))
        is_halfway = 2 * level > lowest + np.median(_column(self.tuned, "final"))
        if is_halfway and _CLEARLY_SOONER * faster < slower < math.inf:
            found += (
                f", and reach {number(level)} in {number(faster)} steps against {number(slower)}"
            )
        return f"{found}."

    def table(self) -> Table:
        named = zip(SIDES, self, self._steps_to_level(), strict=True)
        rows = [
            [
                name,
                with_interval(statistics.median(_column(runs, "score"))),
                with_interval(statistics.median(_column(runs, "final"))),
                with_interval(statistics.median(steps)),
                f"{len(runs) - len(_finished(runs))}/{len(runs)}",
            ]
            for name, runs, steps in named
        ]
        return Table(
            "On fresh seeds",
            "Medians, with 95% intervals. The chance that a seed of the search's best scores "
            f"higher is {with_interval(self.chance, '{:.2f}'.format)}.",
            [
                "Settings",
                "Score",
                "Final greedy return",
                f"Steps to {number(self._level)}",
                "Failed",
            ],
            rows,
        )

    @property
    def _level(self) -> float:
        """Nearly what the starting settings end at."""
        finished = _finished(self.start) or _finished(self.tuned)
        return nearly(finished) if finished else math.nan

    def _steps_to_level(self) -> list[list[float]]:
        return [[x.steps_to(self._level) if x else math.inf for x in runs] for runs in self]

    def _chance(self, measure: str) -> Estimate:
        return statistics.probability_lower(
            -_column(self.tuned, measure), -_column(self.start, measure)
        )


def _finished(runs: Runs) -> list[Result]:
    return [run for run in runs if run is not None]


def _column(runs: Runs, measure: str) -> np.ndarray:
    return np.array([-math.inf if run is None else getattr(run, measure) for run in runs])
