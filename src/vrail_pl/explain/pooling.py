"""One explanation from those of many seeds. Pairs are summed as they come, never kept."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from vrail_pl._utils.averages import margin_of
from vrail_pl._utils.errors import InputError
from vrail_pl.explain.effects import Effects
from vrail_pl.explain.explanation import Agreement, Explanation
from vrail_pl.explain.quality import Quality
from vrail_pl.explain.subgoals import LEAST_SHARE, Subgoal


def pool(title: str, explanations: Iterable[Explanation]) -> tuple[Explanation, int]:
    """The mean over the runs that learned, or over all if none did, and the first one's index."""
    pools: dict[bool, _Pool] = {}
    for index, explanation in enumerate(explanations):
        pools.setdefault(explanation.has_learned, _Pool(explanation, index)).add(explanation)
    total, chosen = sum(part.runs for part in pools.values()), pools[max(pools)]
    pooled = chosen.pooled(title)
    doubts = pooled.quality.doubts()
    if not pooled.has_learned:
        doubts.insert(0, f"The agent has not learned the task in any run of {total}.")
    elif chosen.runs < total:
        doubts.insert(0, f"{total - chosen.runs} of {total} runs did not learn and are left out.")
    return replace(pooled, doubts=doubts), chosen.first_index


def rank_correlation(rows: np.ndarray) -> float | None:
    """Spearman's correlation between rows [runs, effects], averaged over the pairs of them."""
    ranks = rankdata(rows, axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    lengths, runs = np.linalg.norm(ranks, axis=1, keepdims=True), len(rows)
    if runs < 2 or not lengths.all():
        return None
    return float((np.square((ranks / lengths).sum(axis=0)).sum() - runs) / (runs * (runs - 1)))


class _Pool:
    def __init__(self, first: Explanation, first_index: int) -> None:
        self.first, self.first_index, self.runs = first, first_index, 0
        # Of the differences from the first run, which keeps the variance accurate.
        self.sums, self.squares, self.states = np.zeros((3, len(first.effects.values)))
        self.mains: list[np.ndarray] = []
        self.among_visited: list[np.ndarray] = []
        self.scalars: list[tuple[float | None, ...]] = []
        self.subgoals: dict[str, list[Subgoal]] = defaultdict(list)
        self.top_effects: Counter[str] = Counter()
        self.top_subgoals: Counter[str] = Counter()

    def add(self, explanation: Explanation) -> None:
        effects, expected = explanation.effects, self.first.effects
        if effects.columns != expected.columns or len(effects.values) != len(expected.values):
            raise InputError(f"{explanation.title} has other features than {self.first.title}.")
        self.runs += 1
        self.sums += effects.values - expected.values
        self.squares += (effects.values - expected.values) ** 2
        self.states += effects.states
        self.mains.append(effects.values[~effects.is_pair])
        if effects.among_visited is not None:
            self.among_visited.append(effects.among_visited)
        self.scalars.append((explanation.baseline, explanation.states, *explanation.quality))
        for subgoal in explanation.subgoals:
            self.subgoals[subgoal.name].append(subgoal)
        self.top_effects[_top_effect(effects)] += 1
        self.top_subgoals.update(subgoal.name for subgoal in explanation.subgoals[:1])

    def pooled(self, title: str) -> Explanation:
        runs, margins = self.runs, None
        if runs > 1:
            variance = np.maximum(self.squares - self.sums**2 / runs, 0) / (runs - 1)
            margins = margin_of(np.sqrt(variance / runs), runs)
        effects = replace(
            self.first.effects,
            values=self.first.effects.values + self.sums / runs,
            states=(self.states // runs).astype(np.int64),
            margins=margins,
            among_visited=np.mean(self.among_visited, axis=0) if self.among_visited else None,
        )
        subgoals = self._mean_subgoals()
        baseline, states, *quality = map(_mean, zip(*self.scalars, strict=True))
        agreement = Agreement(
            runs,
            rank_correlation(np.array(self.mains)),
            self.top_effects[_top_effect(effects)],
            self.top_subgoals[subgoals[0].name] if subgoals else 0,
        )
        return replace(
            self.first,
            title=title,
            baseline=baseline or 0.0,
            states=round(states or 0),
            effects=effects,
            subgoals=subgoals,
            quality=Quality(*quality),
            agreement=agreement,
        )

    def _mean_subgoals(self) -> list[Subgoal]:
        """A run that did not find a subgoal counts as zero."""
        means = (
            Subgoal(name, *(np.sum([one[1:] for one in found], axis=0) / self.runs).tolist())
            for name, found in self.subgoals.items()
        )
        return sorted((x for x in means if x.share >= LEAST_SHARE), key=lambda x: -x.gain)


def _top_effect(effects: Effects) -> str:
    return effects.name(effects.ranked(~effects.is_pair)[0])


def _mean(numbers: Iterable[float | None]) -> float | None:
    known = [number for number in numbers if number is not None]
    return float(np.mean(known)) if known else None
