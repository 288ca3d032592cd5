"""Playing an explanation's preferences on an environment's observations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vrail_pl.explain.policy import Preferences
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import observed_mask


class TaskActor:
    """The `Actor` of a task.

    Args:
        reader: One of its own.
        in_own_units: Undoes a normalising wrapper, if the user's observations come through one.
        recall_mask: Gives the mask of a state's values, where the user passes none.
    """

    def __init__(
        self,
        reader: Reader,
        *,
        in_own_units: Callable[[Any], Any] | None = None,
        recall_mask: Callable[[np.ndarray], Any] | None = None,
    ) -> None:
        self.reader, self.in_own_units, self.recall_mask = reader, in_own_units, recall_mask

    def act(self, preferences: Preferences, obs: Any, mask: Any) -> Any:
        reader = self.reader
        values = reader.read(self.in_own_units(obs) if self.in_own_units else obs)
        if mask is None and self.recall_mask and (mask := observed_mask(obs)) is None:
            mask = self.recall_mask(values)
        action = preferences.choose(values, reader.read_mask(mask))
        if reader.history > 1:
            reader.remember()
        return reader.task.actions.for_env(action)

    def reset(self) -> None:
        self.reader.forget()
