"""Changes of a feature that successful episodes make and then keep."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vrail_pl.explain.attribution import Attribution
from vrail_pl.explain.trajectories import Trajectory
from vrail_pl.features.feature import Feature

LEAST_SHARE = 0.1


class Subgoal(NamedTuple):
    name: str  # such as "passenger → in_taxi"
    gain: float  # the mean rise in the feature's main effect
    share: float  # of the successful episodes that make this change


def value_label(feature: Feature, value: float) -> str:
    return feature.labels[int(value)] if feature.labels else f"{value:.4g}"


def find_subgoals(attribution: Attribution, episodes: Sequence[Trajectory]) -> list[Subgoal]:
    """Largest gain first. A change counts if it holds to the end, for two states or more.

    The change in Φ itself would not do: under the exact value, every optimal step adds about the
    same. Terminal states are left out, as Φ is zero there whatever its weights say.
    """
    paths = [attribution.own(x.values[: len(x.values) - x.terminated]) for x in episodes]
    if not paths or not (is_event := _event_features(attribution, paths)).any():
        return []
    additive = attribution.additive(is_event)
    gains: dict[tuple[int, float], list[float]] = defaultdict(list)
    for path in paths:
        values = path[:, is_event]
        differs = values != values[-1]
        last_other = len(values) - 1 - differs[::-1].argmax(axis=0)
        before = values[last_other, np.arange(values.shape[1])]
        old, new = additive.main_effects_at(np.array([before, values[-1]]))
        lasts = differs.any(axis=0) & (last_other < len(values) - 2)
        for position in np.flatnonzero(lasts).tolist():
            gains[position, values[-1, position]].append(new[position] - old[position])
    found = []
    for (position, value), rises in gains.items():
        feature = additive.potential.features[position]
        name = f"{feature.name} → {value_label(feature, value)}"
        found.append(Subgoal(name, float(np.mean(rises)), len(rises) / len(episodes)))
    kept = (subgoal for subgoal in found if subgoal.gain > 0 and subgoal.share >= LEAST_SHARE)
    return sorted(kept, key=lambda subgoal: -subgoal.gain)


def _event_features(attribution: Attribution, paths: Sequence[np.ndarray]) -> np.ndarray:
    """Flags [features]: in half the episodes or more, it changes at most once or climbs its labels.

    The others, such as positions, measure the progress that a subgoal makes possible. Holding them
    fixed would credit them with its worth.
    """
    is_settled = []
    for path in paths:
        steps = np.diff(path, axis=0)
        climbs = attribution.reference.is_category & (steps >= 0).all(axis=0)
        is_settled.append(climbs | (np.count_nonzero(steps, axis=0) <= 1))
    return np.mean(is_settled, axis=0) >= 0.5
