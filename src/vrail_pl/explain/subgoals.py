"""Changes of a feature that the agent brings about, and then keeps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vrail_pl.estimators.design import Design, Sample
from vrail_pl.explain.evidence import Episode, Visits
from vrail_pl.explain.fitting import candidates
from vrail_pl.features.feature import Feature, Features, category_counts

LEAST_SHARE = 0.3
_LEAST_GAIN = 0.1  # in standard deviations of the values
_PERSISTENCE = 0.85
_MOST_TESTED, _TRIALS = 6, 3

# Whether other actions keep a feature from changing at a step of an episode, if that can be tried.
Experiment = Callable[[Episode, int, int], bool | None]


class Subgoal(NamedTuple):
    name: str  # such as "passenger → in_taxi"
    gain: float  # the mean rise in value
    share: float  # of the successful episodes that make this change


class _Change(NamedTuple):
    episode: Episode
    step: int  # whose action came just before it
    gain: float


def find_subgoals(
    features: Features,
    visits: Visits,
    successes: Sequence[Episode],
    others: Sequence[Episode] = (),
    experiment: Experiment | None = None,
) -> list[Subgoal]:
    """Largest gain first. A change counts if it holds to the end, for two states or more.

    The change in value at that step would not do: every optimal step adds about the same. `others`
    are episodes with mistakes, which show whether a change lasts by its nature.
    """
    if not successes or not len(settled := _settled(features, successes)):
        return []
    own = Sample(visits.values[:, settled], category_counts(features)[settled])
    worth = visits.worth[:, None]
    design = Design([own.curve(f, 8, 1.0, 1.0) for f in candidates(own, worth)], len(worth))
    changes: dict[tuple[int, float], list[_Change]] = defaultdict(list)
    for term in design.terms(design.fit(worth)[:, 0]):
        position = int(settled[term.features[0]])
        for episode in successes:
            path = _path(episode)[:, position]
            earlier = np.flatnonzero(path != path[-1])
            if len(earlier) and (step := int(earlier[-1])) < len(path) - 2:
                before, after = np.interp(path[[step, -1]], term.knots[0], term.table)
                changes[position, float(path[-1])].append(_Change(episode, step, after - before))
    found = []
    for (position, value), made in changes.items():
        name = f"{features[position].name} → {_label(features[position], value)}"
        gain = float(np.mean([change.gain for change in made]))
        is_notable = gain > _LEAST_GAIN * worth.std() and len(made) >= LEAST_SHARE * len(successes)
        if features[position].cell and _is_a_shifting_view(features, made[0]):
            continue
        if is_notable and _persistence([*successes, *others], position, value) >= _PERSISTENCE:
            found.append((Subgoal(name, gain, len(made) / len(successes)), position, made))
    found.sort(key=lambda entry: -entry[0].gain)
    return [x for x, at, made in found[:_MOST_TESTED] if _is_brought_about(at, made, experiment)]


def better_half(episodes: Sequence[Episode]) -> list[Episode]:
    """Less any that earned nothing and did no better than the worst."""
    returns = np.array([episode.rewards.sum() for episode in episodes])
    if not len(returns):
        return []
    is_good = (returns >= np.median(returns)) & ((returns > returns.min()) | (returns != 0))
    return [episode for episode, good in zip(episodes, is_good, strict=True) if good]


def _label(feature: Feature, value: float) -> str:
    return feature.labels[int(value)] if feature.labels else f"{value + feature.origin:.6g}"


def _path(episode: Episode) -> np.ndarray:
    """Without a terminal state, which has no value."""
    return episode.values[: len(episode.values) - episode.terminated]


def _settled(features: Features, episodes: Sequence[Episode]) -> np.ndarray:
    """The features that in most episodes change at most once, or only climb their labels.

    The others, such as positions, measure the progress that a subgoal makes possible. Holding them
    fixed would credit them with its worth.
    """
    is_category, flags = category_counts(features) > 0, []
    for episode in episodes:
        steps = np.diff(_path(episode), axis=0)
        climbs = is_category & (steps >= 0).all(axis=0)
        flags.append(climbs | (np.count_nonzero(steps, axis=0) <= 1))
    return np.flatnonzero(np.mean(flags, axis=0) >= 0.75)


def _persistence(episodes: Sequence[Episode], position: int, value: float) -> float:
    """How often the feature keeps this value for a step. A view or a place is soon lost again."""
    flags = [_path(episode)[:, position] == value for episode in episodes]
    return sum(np.sum(x[:-1] & x[1:]) for x in flags) / sum(np.sum(x[:-1]) for x in flags)


def _is_a_shifting_view(features: Features, change: _Change) -> bool:
    """Whether more cells of a grid changed than taking or moving one thing accounts for."""
    before, after = change.episode.values[change.step : change.step + 2]
    cells = (features[position].cell for position in np.flatnonzero(before != after))
    return len({cell[:2] for cell in cells if cell}) > 2


def _is_brought_about(position: int, made: list[_Change], experiment: Experiment | None) -> bool:
    if experiment:
        trials = [experiment(change.episode, change.step, position) for change in made[:_TRIALS]]
        if None not in trials:
            return trials.count(True) > len(trials) / 2
    # Without an experiment: one action comes just before the change, at varying times, and is
    # otherwise rare.
    [(action, count)] = Counter(int(x.episode.actions[x.step]) for x in made).most_common(1)
    earlier = np.concatenate([x.episode.actions[: x.step] for x in made])
    has_times = len({change.step for change in made}) > 1
    return has_times and count >= 0.9 * len(made) and bool(np.mean(earlier == action) < 0.4)
