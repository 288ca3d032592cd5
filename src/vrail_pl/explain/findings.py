"""All that is found out about an agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.explain.evidence import Episode, Visits
from vrail_pl.explain.history import History
from vrail_pl.explain.policy import Preferences
from vrail_pl.explain.subgoals import Subgoal
from vrail_pl.features.feature import Features, no_such_feature
from vrail_pl.shaping.potential import Potential
from vrail_pl.shaping.terms import Place, Term, corners

FAILED_R2 = 0.25
ORIGIN = "explanation"


class Effect(NamedTuple):
    """A term of the value, in reward units, with the evidence for it."""

    name: str
    term: Term
    importance: float  # its standard deviation over the visited states
    visits: np.ndarray  # how many states bear on each entry of its table
    margins: np.ndarray | None = None  # half the width of a curve's 95% band at each knot
    histogram: tuple[np.ndarray, np.ndarray] | None = None  # of a number: counts and their edges

    @classmethod
    def of(
        cls, term: Term, features: Features, values: np.ndarray, margins: np.ndarray | None = None
    ) -> Self:
        cells, shares = corners([Place.of(values[:, f], knots) for f, knots in term.axes])
        visits = np.bincount(cells.ravel(), shares.ravel(), term.table.size)
        histogram = None
        if len(term.features) == 1 and not features[term.features[0]].labels:
            column = values[:, term.features[0]].astype(float)
            histogram = np.histogram(column, 40, range=tuple(term.knots[0][[0, -1]]))
        size = float(term(values).std())
        return cls(
            term.name(features), term, size, visits.reshape(term.table.shape), margins, histogram
        )


class TiedGroup(NamedTuple):
    """Features of which each nearly decides another, so only their sum is well determined."""

    names: list[str]
    importance: float


class Score(NamedTuple):
    """The returns of one policy."""

    returns: list[float]
    cut_off: int  # how many of the episodes were stopped before their end

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self:
        return cls([float(x.rewards.sum()) for x in episodes], sum(x.cut_off for x in episodes))

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))


class Learning(NamedTuple):
    outcome: str  # solved, learned, not_learned or unclear
    text: str

    @property
    def has_learned(self) -> bool:
        return self.outcome in ("solved", "learned")


class Story(NamedTuple):
    """One episode to step through."""

    episode: Episode
    visits: Visits | None = None  # what the agent made of each state that it acted in
    frames: Mapping[int, bytes] = {}  # a JPEG of some states, by step


class Actor(Protocol):
    """Stands between a user's observations and actions, and the numbers that terms work with."""

    def act(self, preferences: Preferences, obs: Any, mask: Any, /) -> Any: ...

    def reset(self) -> None: ...


class Agreement(NamedTuple):
    """Among the runs that a study's explanation averages."""

    runs: int
    same_top_feature: int
    same_top_subgoal: int


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """An agent's values as curves and pairs, and its choices as preferences.

    Attributes:
        title: The environment and the agent.
        features: All that was looked at.
        ranges: The least and the greatest visited value of each, [2, features].
        states: How many visited states there were.
        baseline: Their mean value.
        r2: Against the values of episodes that were left out of the fit. None if there were too
            few states, or the values hardly vary.
        curves: The features that have an effect of their own, the most important first.
        pairs: What pairs of features add to that, likewise.
        tied: Groups of features that move together.
        subgoals: Lasting changes that the agent brings about, the most valuable first.
        learning: Whether the agent learned its task, where that is known.
        scores: The returns of the "agent", of "random" play, of the "explanation" as a policy,
            and of its "curves" alone. Empty without an environment.
        notes: What else a reader should know.
    """

    title: str
    features: Features
    ranges: np.ndarray
    states: int
    baseline: float
    gamma: float
    r2: float | None = None
    curves: list[Effect] = field(default_factory=list)
    pairs: list[Effect] = field(default_factory=list)
    tied: list[TiedGroup] = field(default_factory=list)
    is_crowded: bool = False
    subgoals: list[Subgoal] = field(default_factory=list)
    learning: Learning | None = None
    scores: dict[str, Score] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    preferences: Preferences | None = None
    curve_preferences: Preferences | None = None
    action_names: list[str] = field(default_factory=list)
    grids: Mapping[str, np.ndarray] = field(default_factory=dict)
    story: Story | None = None
    history: tuple[list[str], History] | None = None  # with the name of each column
    agreement: Agreement | None = None
    actor: Actor | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.title}>"

    @property
    def has_failed(self) -> bool:
        """Whether the curves miss so much of the values that nothing may be ranked."""
        return self.r2 is None or self.r2 < FAILED_R2

    def curve(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A feature's values in its own units, or its labels, and the effect at each.

        Args:
            name: The feature. One that has no effect gives zeros.
        """
        effect, position = self._effect_of(name)
        feature = self.features[position]
        knots = effect.term.knots[0] if effect else self.ranges[:, position]
        x = np.array(feature.labels) if feature.labels else knots + feature.origin
        return x, effect.term.table.copy() if effect else np.zeros(len(x))

    def band(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper edge of the 95% band around `curve(name)`."""
        effect, middle = self._effect_of(name)[0], self.curve(name)[1]
        margins = 0.0 if effect is None or effect.margins is None else effect.margins
        return middle - margins, middle + margins

    def importances(self) -> dict[str, float]:
        """Each feature's and pair's standard deviation of effect, largest first.

        A feature without an effect has zero. If the fit has failed, there are none.
        """
        if self.has_failed:
            return {}
        sizes = dict.fromkeys((feature.name for feature in self.features), 0.0)
        sizes |= {effect.name: effect.importance for effect in (*self.curves, *self.pairs)}
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The action that the explanation itself would take, ready for `env.step`.

        Args:
            obs: An observation of the environment, or for logged data a row of it.
            mask: Flags for the allowed actions, as for `run.act`.
        """
        if self.preferences is None or self.actor is None:
            raise InputError("This explanation has no actions: it was given only states' values.")
        return self.actor.act(self.preferences, obs, mask)

    def reset(self) -> None:
        """Begin an episode for `act`. Only features with a history need this."""
        if self.actor:
            self.actor.reset()

    def potential(self) -> Potential:
        """The curves and pairs as a potential, over just the features that they use."""
        terms = [effect.term for effect in (*self.curves, *self.pairs)]
        used = sorted({position for term in terms for position in term.features})
        return Potential(
            tuple(self.features[position] for position in used),
            self.baseline,
            gamma=self.gamma,
            source={"made_by": ORIGIN, "of": self.title, "held_out_r2": self.r2},
            terms=tuple(x._replace(features=tuple(map(used.index, x.features))) for x in terms)
            or None,
        )

    def _effect_of(self, name: str) -> tuple[Effect | None, int]:
        names = [feature.name for feature in self.features]
        if name not in names:
            raise no_such_feature([name], self.features)
        return next((x for x in self.curves if x.name == name), None), names.index(name)
