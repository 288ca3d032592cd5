"""All that is said about one run, or about the seeds of one config."""

from dataclasses import dataclass, field

import numpy as np

from vrail_pl.explain.effects import Effects
from vrail_pl.explain.history import History
from vrail_pl.explain.quality import Quality
from vrail_pl.explain.story import Story
from vrail_pl.explain.subgoals import Subgoal


@dataclass(frozen=True)
class Agreement:
    """Among the runs that a study's explanation averages."""

    runs: int
    rank_correlation: float | None  # Spearman's, of the main effects, averaged over pairs of runs
    same_top_effect: int
    same_top_subgoal: int


@dataclass(frozen=True, eq=False)
class Explanation:
    title: str
    baseline: float
    states: int  # in the reference
    effects: Effects
    subgoals: list[Subgoal]
    quality: Quality
    has_learned: bool
    doubts: list[str]  # to be read before anything else
    notes: list[str] = field(default_factory=list)
    agreement: Agreement | None = None
    # These three are always of a single run.
    fit_points: np.ndarray | None = None  # [2, states]: the agent's values, and Φ
    history: History | None = None
    story: Story | None = None
