"""Observations of several environments at once, as vector environments stack them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vrail_pl.features.feature import FUNCTION
from vrail_pl.features.task import Task


def is_stacked(observation: Any, task: Task) -> bool:
    """Whether each array in `observation` has one more axis than the task's observations."""
    path, axes = _an_array_of(task)
    for step in path:
        observation = observation[step]
    return np.ndim(observation) > axes


def unstacked(observations: Any, task: Task) -> list[Any]:
    """Single observations, from a sequence of them or from a dict or tuple of stacked arrays."""
    path, _ = _an_array_of(task)
    is_tuple_space = bool(path) and isinstance(path[0], int)
    if isinstance(observations, Mapping) or (is_tuple_space and isinstance(observations, tuple)):
        return _rows(observations)
    return list(observations)


def stacked(actions: list[Any]) -> Any:
    """Actions as a vector environment takes them."""
    if actions and isinstance(actions[0], dict):
        return {key: stacked([action[key] for action in actions]) for key in actions[0]}
    if actions and isinstance(actions[0], tuple):
        return tuple(stacked(list(part)) for part in zip(*actions, strict=True))
    return np.array(actions, None if actions else int)


def _rows(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping):
        rows = zip(*map(_rows, batch.values()), strict=True)
        return [dict(zip(batch, row, strict=True)) for row in rows]
    # Gymnasium stacks texts as a tuple.
    if isinstance(batch, tuple) and not isinstance(batch[0], str):
        return list(zip(*map(_rows, batch), strict=True))
    return list(batch)


def _an_array_of(task: Task) -> tuple[tuple[Any, ...], int]:
    """The place of one array in an observation, and its number of axes."""
    for leaf in task.leaves:
        if FUNCTION not in leaf.path:
            return leaf.path, len(leaf.shape)
    # Format version 1 does not record shapes.
    if task.images:
        return task.images[0].path, 3
    source = task.features[0].source
    assert source is not None
    return source.path, int(source.size > 1 or not task.features[0].labels)
