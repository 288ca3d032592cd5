"""All that a trained agent needs to know about its environment, as plain data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vrail_pl.config.schema import Schema
from vrail_pl.features.actions import Actions
from vrail_pl.features.feature import Features, ObservationPath, path_name
from vrail_pl.features.history import past_name

MASK = "action_mask"  # its key in an info or an observation


class Image(Schema):
    """An image in the observation. It is stored as bytes, with channels (and frames) first."""

    path: ObservationPath
    shape: tuple[int, int, int]
    channels_last: bool
    white: int | None = None  # 255 or 1, as its space declares. Format version 1 does not say.

    def stacked(self, history: int) -> "Image":
        return self.model_copy(update={"shape": (history * self.shape[0], *self.shape[1:])})


class Leaf(Schema):
    """An array, number or text in the observation, or in what the feature function returns."""

    path: ObservationPath
    shape: tuple[int, ...]
    dtype: str = "float32"  # as its space declares
    sentences: tuple[str, ...] = ()  # A text is read as its position among these.


class Task(Schema):
    """An environment's features, actions and images, and how to read them."""

    features: Features
    potential_names: tuple[str, ...]
    actions: Actions
    images: tuple[Image, ...] = ()
    leaves: tuple[Leaf, ...] = ()
    masked: bool = False
    own_units: bool = False  # Whether it is read from beneath normalising wrappers.
    normalized_by: str | None = None  # A wrapper whose statistics the features depend on.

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
    def history(self) -> int:
        """How many observations make a state, counting the current one."""
        return 1 + self.features[-1].lag if self.features else 1

    @property
    def grids(self) -> dict[str, np.ndarray]:
        """For each grid by name, its features' positions [rows, columns, channels]."""
        cells: dict[str, dict[tuple[int, int, int], int]] = {}
        for position, feature in enumerate(self.features):
            if feature.source and feature.cell:
                name = past_name(path_name(feature.source.path), feature.lag)
                cells.setdefault(name, {})[feature.cell] = position
        return {
            name: np.reshape([found[cell] for cell in sorted(found)], np.add(max(found), 1))
            for name, found in cells.items()
        }

    def reads_like(self, other: "Task") -> bool:
        """Whether features and actions are the same, apart from what only some tasks record."""
        return self._essentials() == other._essentials()

    def _essentials(self) -> tuple[Any, ...]:
        features = [f.with_source(origin=None, cell=None) for f in self.features]
        return features, self.image_shapes, self.actions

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
