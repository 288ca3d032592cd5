"""Explaining logged states and their values, with no environment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vrail_pl._utils.errors import InputError, listing
from vrail_pl.explain import analysis
from vrail_pl.explain.evidence import Visits
from vrail_pl.explain.policy import Preferences
from vrail_pl.features.feature import Feature, Source, check_size, check_unique
from vrail_pl.report.explanation import Explanation

# Float32 keeps the differences of numbers that lie within this many ranges of zero.
_LARGEST_OFFSET = 1000


def explain_data(
    states: Any,
    values: ArrayLike,
    *,
    episodes: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    gamma: float = 0.99,
) -> Explanation:
    """Explain logged states and their values.

    Args:
        states: A DataFrame, a mapping from names to columns, or an array [n, features]. Columns of
            text, of booleans and of pandas' `category` type are categories.
        values: Each state's value [n], or its action values [n, actions].
        episodes: Each state's episode [n], so that whole episodes are left out together. Without
            it, the rows are taken to be in order, and stretches of them are left out.
        names: For the columns. An array's are otherwise `obs[0]`, `obs[1]` and so on.
        gamma: The discount of the values, which the potential records.
    """
    keys, columns = _columns(states)
    names = [str(key) for key in keys] if names is None else list(names)
    if len(names) != len(columns):
        raise InputError(f"There are {len(names)} names for {len(columns)} columns.")
    if not 0 <= gamma <= 1:
        raise InputError(f"gamma is {gamma}, but should be between 0 and 1.")
    scores = _numbers("values", np.asarray(values))
    numbers = np.zeros(len(columns[0])) if episodes is None else np.asarray(episodes)
    if scores.ndim not in (1, 2) or numbers.ndim != 1 or 0 in scores.shape[1:]:
        raise InputError("values must have the shape [n] or [n, actions], and episodes [n].")
    for name, column in zip(
        [*names, "values", "episodes"], [*columns, scores, numbers], strict=True
    ):
        if len(column) != len(columns[0]):
            raise InputError(
                f"There are {len(columns[0]):,} states, but {name} has {len(column):,}."
            )
    if len(scores) < analysis.FEWEST_STATES:
        raise InputError(
            f"There are {len(scores)} states, and a fit needs {analysis.FEWEST_STATES}."
        )
    table = _Table(keys, tuple(map(_feature, names, columns)))
    check_size(len(names), sum(feature.width for feature in table.features))
    check_unique(table.features)

    scores = scores.reshape(len(scores), -1)
    visits = Visits(table.encoded(columns), scores.max(axis=1), scores, numbers)
    found = analysis.explain_values("logged data", table.features, visits, gamma)
    if scores.shape[1] > 1:
        found = replace(
            analysis.with_preferences(found, visits.sample()),
            action_names=[f"action {number}" for number in range(scores.shape[1])],
            actor=table,
        )
    return Explanation.of(found)


class _Table:
    """The columns of logged states. As an `Actor` it takes a row, and gives an action's number."""

    def __init__(self, keys: Sequence[Any], features: tuple[Feature, ...]) -> None:
        self.keys, self.features = keys, features

    def encoded(self, columns: Sequence[Any]) -> np.ndarray:
        values = np.empty((len(columns[0]), len(columns)), np.float32)
        for out, feature, column in zip(values.T, self.features, columns, strict=True):
            if feature.labels:
                positions = {label: place for place, label in enumerate(feature.labels)}
                labels = _labels(column).tolist()
                if unknown := sorted(set(labels) - set(positions)):
                    raise InputError(f"{feature.name} has no label {listing(unknown)}.")
                out[:] = [positions[label] for label in labels]
            else:
                out[:] = _numbers(feature.name, np.asarray(column)) - feature.origin
        return values

    def act(self, preferences: Preferences, row: Any, mask: Any) -> int:
        entries = [row[key] for key in self.keys] if hasattr(row, "keys") else list(row)
        if len(entries) != len(self.keys):
            raise InputError(f"The row has {len(entries)} entries for {len(self.keys)} columns.")
        allowed = np.ones(preferences.actions[-1] + 1) if mask is None else np.asarray(mask)
        return preferences.choose(self.encoded([[entry] for entry in entries])[0], allowed)

    def reset(self) -> None:
        """Rows have no history."""


def _columns(states: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(states, Mapping) or hasattr(states, "columns"):
        keys = list(getattr(states, "columns", states))
        columns = [states[key] for key in keys]
    else:
        array = np.asarray(states)
        columns = list(np.atleast_2d(array.T)) if array.ndim in (1, 2) else []
        keys = [f"obs[{index}]" for index in range(len(columns))]
    if not columns or any(np.ndim(column) != 1 for column in columns):
        raise InputError(
            "states must be a table [n, features], with a different name for each column."
        )
    return keys, columns


def _feature(name: str, column: Any) -> Feature:
    array = np.asarray(column)
    if hasattr(column, "cat"):
        return Feature.categorical(name, _labels(column.cat.categories).tolist())
    if array.dtype.kind == "b":
        return Feature.categorical(name, (0, 1))
    if array.dtype.kind in "SU" or any(isinstance(entry, str) for entry in array[:100]):
        return Feature.categorical(name, np.unique(_labels(array)).tolist())
    numbers = _numbers(name, array)
    is_far = 0 < _LARGEST_OFFSET * np.ptp(numbers) < np.abs(numbers).max()
    return Feature(name=name, source=Source(name=name, origin=numbers.min()) if is_far else None)


def _labels(column: Any) -> np.ndarray:
    """Flags are 0 and 1, as they are in an observation."""
    array = np.asarray(column)
    return (array.astype(int) if array.dtype.kind == "b" else array).astype(str)


def _numbers(name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "mM":
        return _numbers(name, (array - np.zeros((), array.dtype)) / np.timedelta64(1, "s"))
    try:
        numbers = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if len(bad := np.argwhere(~(np.abs(numbers) < 1e30))):
        raise InputError(
            f"{name} must be finite, but row {bad[0, 0]} has {numbers[tuple(bad[0])]}."
        )
    return numbers
