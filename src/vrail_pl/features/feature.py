"""Named features: what each one is, where it sits in an observation, and how it is encoded.

A state is carried everywhere as its *values*: one float32 for each feature, holding the
category's position, or the unscaled number less its origin. `encode` turns values into the vector
x of the paper.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from vrail_pl._utils.errors import InputError, listing
from vrail_pl.config.env import MAX_HISTORY
from vrail_pl.config.schema import Schema

MAX_FEATURES = 16_384
MAX_COLUMNS = 131_072
MAX_QUADRATIC_COLUMNS = 1024

# The first step of the path of a feature that the user's function returns.
FUNCTION = "<function>"

ObservationPath = tuple[str | int, ...]


class Source(Schema):
    """Entry `index` of the flattened array at `path`, which has `size` entries.

    A category is `(entry - start) // stride % len(labels)`, with `entry - start` below `span`.
    With a `patch` (top, bottom, left, right, channel) it is the mean of that part of an image.
    The fields from `origin` on are None where they do not apply, and so stay out of files.
    """

    name: str
    path: ObservationPath = ()
    index: int = Field(0, ge=0)
    size: int = Field(1, ge=1)
    start: int = 0
    stride: int = Field(1, ge=1)
    span: int = Field(0, ge=0)
    patch: tuple[int, int, int, int, int] | None = None
    origin: float | None = None  # Taken off a number, so that float32 keeps its differences.
    open_ended: bool | None = None  # Whether the last category stands for all higher entries.
    cell: tuple[int, int, int] | None = None  # Its row, column and channel in a grid.
    lag: int | None = Field(None, ge=1, lt=MAX_HISTORY)  # How many steps ago it was observed.

    @model_validator(mode="after")
    def _inside_its_array(self) -> Self:
        if self.index >= self.size:
            raise ValueError(f"{self.name} has an index beyond its size.")
        return self


class Feature(Schema):
    """One-hot over `labels`, or a number that enters x as `(value - center) / scale`."""

    name: str = Field(min_length=1)
    encoding: Literal["one_hot", "scaled"] = "scaled"
    labels: tuple[str, ...] = ()
    center: float = 0.0
    scale: float = Field(1.0, gt=0)
    source: Source | None = None

    @classmethod
    def categorical(cls, name: str, labels: Sequence[object], source: Source | None = None) -> Self:
        return cls(name=name, encoding="one_hot", labels=tuple(map(str, labels)), source=source)

    @model_validator(mode="after")
    def _labels_go_with_one_hot(self) -> Self:
        if (self.encoding == "one_hot") != bool(self.labels):
            raise ValueError(f"{self.name} needs labels if, and only if, it is one_hot.")
        if len(set(self.labels)) < len(self.labels):
            raise ValueError(f"{self.name} repeats a label.")
        if self.labels and (self.center, self.scale) != (0, 1):
            raise ValueError(f"{self.name} is one_hot, so it cannot be scaled.")
        return self

    def __deepcopy__(self, memo: Any = None) -> Self:
        """It cannot change, and a copy of a module would otherwise copy thousands."""
        return self

    @property
    def width(self) -> int:
        return len(self.labels) or 1

    @property
    def original_name(self) -> str:
        """The name that it had before the user renamed it."""
        return self.source.name if self.source else self.name

    @property
    def origin(self) -> float:
        """Add this to a value to get the number that the environment gave."""
        return (self.source and self.source.origin) or 0.0

    @property
    def cell(self) -> tuple[int, int, int] | None:
        """Its row, column and channel, if it is part of a grid."""
        return self.source.cell if self.source else None

    @property
    def lag(self) -> int:
        return (self.source and self.source.lag) or 0

    @property
    def is_computed(self) -> bool:
        return self.source is not None and self.source.path[:1] == (FUNCTION,)

    @property
    def column_names(self) -> list[str]:
        return [f"{self.name}={label}" for label in self.labels] or [self.name]

    def with_source(self, **changes: Any) -> Self:
        assert self.source is not None
        return self.model_copy(update={"source": self.source.model_copy(update=changes)})


Features = tuple[Feature, ...]


def path_name(path: ObservationPath, position: Sequence[int] = ()) -> str:
    """Such as `arm.angle`, `bag[0]` or `obs[3,4]`, where `position` is within the array."""
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    steps += f"[{','.join(map(str, position))}]" if position else ""
    return steps[1:] if steps.startswith(".") else f"obs{steps}"


def check_size(n_features: int, n_columns: int) -> None:
    """Refuse an observation that is over the limits."""
    if n_features > MAX_FEATURES or n_columns > MAX_COLUMNS:
        raise InputError(
            f"The observation has {n_features:,} features in {n_columns:,} columns, over the limit "
            f"of {MAX_FEATURES:,} in {MAX_COLUMNS:,}. Wrap the environment so that it gives a "
            "smaller observation, or an image as uint8."
        )


def check_quadratic_size(features: Sequence[Feature]) -> None:
    """Refuse features that are too wide for a quadratic potential."""
    columns = sum(feature.width for feature in features)
    if columns > MAX_QUADRATIC_COLUMNS:
        raise InputError(
            f"A quadratic potential over {columns:,} columns needs {columns**2:,} weights; the "
            f"limit is {MAX_QUADRATIC_COLUMNS:,} columns. Choose fewer features with "
            "features.potential, or use --potential.form linear."
        )


def check_unique(features: Sequence[Feature]) -> None:
    """Refuse features that share a name."""
    repeated = [name for name, n in Counter(f.name for f in features).items() if n > 1]
    if repeated:
        raise InputError(f"Feature names must differ, but these repeat: {listing(repeated)}.")


def column_offsets(features: Sequence[Feature]) -> np.ndarray:
    """Each feature's first column in x, followed by the number of columns."""
    return np.cumsum([0, *(feature.width for feature in features)])


def column_names(features: Sequence[Feature]) -> list[str]:
    """A name for each column of x, such as `passenger=R`."""
    return [name for feature in features for name in feature.column_names]


def category_counts(features: Sequence[Feature]) -> np.ndarray:
    """The number of labels of each feature; zero marks a continuous one."""
    return np.array([len(feature.labels) for feature in features], np.int64)


def scaling_of(features: Sequence[Feature]) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's center, and each one's scale."""
    return np.array([f.center for f in features]), np.array([f.scale for f in features])


def origins(features: Sequence[Feature]) -> np.ndarray:
    """What to add to values to get the numbers that the environment gave."""
    return np.array([feature.origin for feature in features], float)


def origin_shifts(
    wanted: Sequence[Feature], offered: Sequence[Feature], positions: np.ndarray
) -> np.ndarray:
    """What to add to the offered values at `positions` to measure them from the wanted origins."""
    return origins(offered)[positions] - origins(wanted)


def encode(
    values: np.ndarray, counts: np.ndarray, center: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Values [n, features] as x [n, columns], in the precision of `center`."""
    scaled = (values - center) / scale
    if not counts.any():
        return scaled
    widths = np.maximum(counts, 1)
    columns = np.cumsum(widths) - widths + np.where(counts, values, 0).astype(np.int64)
    x = np.zeros((len(values), widths.sum()), scaled.dtype)
    x[np.arange(len(values))[:, None], columns] = np.where(counts, 1, scaled)
    return x


def measure_scaling(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A center and scale for each feature, from data alone: declared bounds are often infinite."""
    values = values.astype(np.float64)
    center = values.mean(axis=0)
    # The range keeps a feature that has rarely moved from being magnified when it does.
    spread = np.maximum(values.std(axis=0), np.ptp(values, axis=0) / 6)
    scale = np.where(np.ptp(values, axis=0) > 0, spread, np.maximum(np.abs(center), 1))
    return np.where(counts, 0.0, center), np.where(counts, 1.0, scale)


def no_such_feature(names: Sequence[str], features: Sequence[Feature]) -> InputError:
    """The error for `names` that are not among `features`."""
    known = listing(feature.name for feature in features)
    return InputError(f"There is no feature {listing(names)}. There are: {known}.")


def select(features: Sequence[Feature], wanted: Sequence[str]) -> Features:
    """The features with these names, or below these paths (`arm` selects `arm.angle`)."""

    def is_under(name: str, path: str) -> bool:
        return name == path or name.startswith((f"{path}.", f"{path}["))

    unknown = [path for path in wanted if not any(is_under(f.name, path) for f in features)]
    if unknown:
        raise no_such_feature(unknown, features)
    return tuple(f for f in features if any(is_under(f.name, path) for path in wanted))


def locate(wanted: Sequence[Feature], offered: Sequence[Feature]) -> np.ndarray:
    """The position among `offered` of each wanted feature, matched by name.

    A feature that was renamed also matches the name that the environment gave it. A column of a
    plain table, which has no source, is named `obs[i]` and also matches that entry of a vector.
    """
    entries = {
        f"obs[{f.source.index}]": position
        for position, f in enumerate(offered)
        if f.source and not (f.source.path or f.source.span or f.source.patch or f.lag)
    }
    positions = {feature.name: position for position, feature in enumerate(offered)}
    found, problems = [], []
    for feature in wanted:
        position = positions.get(feature.name)
        if position is None or offered[position].original_name == feature.name:
            position = positions.get(feature.original_name, position)
        if position is None and feature.source is None:
            position = entries.get(feature.name)
        if position is None:
            cause = (
                "from a feature function, which is missing" if feature.is_computed else "missing"
            )
            problems.append(f"{feature.name} ({cause})")
        elif offered[position].labels != feature.labels:
            kinds = (listing(f.labels, 6) or "a number" for f in (feature, offered[position]))
            problems.append("{} (is {} in the potential, but {} here)".format(feature.name, *kinds))
        found.append(position)
    if problems:
        raise InputError(
            f"The potential's features do not match the environment's: {listing(problems)}. "
            f"The environment has: {listing(positions)}."
        )
    return np.array(found, np.int64)
