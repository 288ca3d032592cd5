"""All that a trained agent needs to know about its environment, as plain data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vrail_pl.config.schema import Schema
from vrail_pl.features.actions import Actions
from vrail_pl.features.feature import Features, ObservationPath

MASK = "action_mask"  # its key in an info or an observation


class Image(Schema):
    """An image in the observation. It is stored as bytes, with channels (and frames) first."""

    path: ObservationPath
    shape: tuple[int, int, int]
    channels_last: bool


class Task(Schema):
    features: Features
    potential_names: tuple[str, ...]
    actions: Actions
    images: tuple[Image, ...] = ()
    masked: bool = False
    own_units: bool = False  # Whether it is read from beneath normalising wrappers.

    @property
    def n_actions(self) -> int:
        return self.actions.n

    @property
    def potential_features(self) -> Features:
        names = set(self.potential_names)
        return tuple(feature for feature in self.features if feature.name in names)

    @property
    def vector_features(self) -> Features:
        """The network's vector input. Patch means are left out, as it sees the image itself."""
        return tuple(f for f in self.features if not (f.source and f.source.patch))

    @property
    def n_inputs(self) -> int:
        return sum(feature.width for feature in self.vector_features)

    @property
    def image_shapes(self) -> list[tuple[int, int, int]]:
        return [image.shape for image in self.images]

    @property
    def needs_function(self) -> bool:
        return any(feature.is_computed for feature in self.features)


def observed_mask(observation: Any) -> Any:
    """The action mask that is part of an observation, or None."""
    return observation.get(MASK) if isinstance(observation, Mapping) else None


class States(NamedTuple):
    """A batch of observations."""

    values: np.ndarray  # float32 [n, features]
    images: tuple[np.ndarray, ...] = ()  # uint8 [n, channels, height, width] each
    masks: np.ndarray | None = None  # bool [n, actions], true where an action is allowed

    def allowed(self, q_values: np.ndarray) -> np.ndarray:
        """`q_values` [n, actions] with minus infinity for each masked action."""
        return q_values if self.masks is None else np.where(self.masks, q_values, -np.inf)


class Trajectory(NamedTuple):
    """One episode, or the part of one that is known."""

    values: np.ndarray  # [steps + 1, features]
    actions: np.ndarray  # [steps]
    rewards: np.ndarray  # [steps], unshaped
    terminated: bool
    last: States  # the final observation in full, for the agent to value
