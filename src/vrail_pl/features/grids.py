"""Small grids of codes or flags, as one named category for each cell and channel."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vrail_pl.features import known
from vrail_pl.features.feature import Feature, ObservationPath, Source, check_size, path_name

_SIDES = range(3, 33)
_MOST_ENTRIES = 4096
_MOST_DECLARED_CODES = 20
_CODES_OF_BYTES = 16
_MOST_CODE_CHANNELS = 4  # Zeros and ones in more channels than this are flags.


class Codes(NamedTuple):
    """The `number` codes from `start` on that a cell may hold."""

    start: int
    number: int
    open_ended: bool  # The last code stands for all higher ones.
    is_guess: bool = False  # It gives way to the codes of a well-known environment.


def has_channels_last(shape: Sequence[int]) -> bool:
    """For three axes: grids and pictures are often square, and else have few channels."""
    first, middle, last = shape
    return first == middle if (first == middle) != (middle == last) else last <= first


def cells_of(shape: Sequence[int]) -> np.ndarray | None:
    """The row, column and channel [entries, 3] of each entry, if `shape` is that of a grid."""
    if len(shape) not in (2, 3, 4) or math.prod(shape) > _MOST_ENTRIES:
        return None
    frames, *axes = (1, 1, *shape)[-4:]
    order = (0, 1, 2) if len(shape) > 2 and has_channels_last(axes) else (1, 2, 0)
    rows, columns, channels = (axes[axis] for axis in order)
    if rows not in _SIDES or columns not in _SIDES:
        return None
    frame, *position = np.indices((frames, *axes)).reshape(4, -1)
    row, column, channel = (position[axis] for axis in order)
    return np.stack([row, column, frame * channels + channel], axis=1)


def codes_of(
    space: gym.Space, example: Any, asked: int | None, stored: Sequence[Feature]
) -> Codes | None:
    """The codes that the cells take, or None if this is no grid of codes."""
    if not isinstance(space, spaces.Box) or np.dtype(space.dtype).kind not in "iu":
        return None
    if (cells := cells_of(space.shape)) is None or not len(cells):
        return None
    if stored:
        source, labels = stored[0].source, stored[0].labels
        if not (source and labels):
            return None
        return Codes(source.start, len(labels), bool(source.open_ended), labels[-1] == known.OTHER)
    if asked == 0:
        return None
    low, high = int(space.low.min()), int(space.high.max())
    if asked:
        return Codes(low, min(asked, high - low + 1), high - low >= asked)
    seen = _whole_numbers(example)
    if high - low < _MOST_DECLARED_CODES:
        is_true = example is None or (seen and low <= min(seen) and max(seen) <= high)
        return Codes(low, high - low + 1, False) if is_true else None
    # Bytes are declared alike for pictures and for codes, but a picture has bright pixels.
    if (low, high) != (0, 255) or not seen or min(seen) < 0 or not 0 < max(seen) < _CODES_OF_BYTES:
        return None
    are_flags = max(seen) == 1 and cells[:, 2].max() >= _MOST_CODE_CHANNELS
    return Codes(0, 2 if are_flags else _CODES_OF_BYTES, open_ended=True, is_guess=True)


def _whole_numbers(example: Any) -> list[int]:
    try:
        entries = np.asarray(example, float)
    except (TypeError, ValueError):
        return []
    is_whole = np.isfinite(entries).all() and (entries == np.floor(entries)).all()
    return [int(x) for x in np.unique(entries)] if is_whole else []


def code_features(
    env: gym.Env, path: ObservationPath, space: gym.Space, codes: Codes
) -> list[Feature]:
    """A category for each entry of a grid."""
    shape = space.shape or ()
    size = math.prod(shape)
    check_size(size, size * codes.number)
    numbers = [str(codes.start + code) for code in range(codes.number)]
    numbers[-1] += "+" * codes.open_ended
    channels = known.channel_labels(env) if codes.is_guess and shape[-1] == 3 else None
    features = []
    for index, position in enumerate(np.ndindex(shape)):
        name, labels = path_name(path, position), channels[position[-1]] if channels else numbers
        source = Source(
            name=name,
            path=path,
            index=index,
            size=size,
            start=codes.start,
            span=len(labels),
            open_ended=codes.open_ended or None,
        )
        features.append(Feature.categorical(name, labels, source))
    return with_cells(env, features, shape)


def with_cells(
    env: gym.Env, features: list[Feature], shape: Sequence[int], *, by_channel: bool = True
) -> list[Feature]:
    """The features of an array's entries, each knowing its cell if the array is a grid.

    With `by_channel`, a well-known environment's channels are named, as in `image[3,4].object`.
    """
    if (cells := cells_of(shape)) is None:
        return features
    if known.is_minigrid(env):
        cells = cells[:, [1, 0, 2]]  # Its first axis is x.
    channels = known.channel_names(env, shape[-1]) if by_channel and len(shape) == 3 else None
    placed = []
    for feature, cell, position in zip(features, cells.tolist(), np.ndindex(*shape), strict=True):
        assert feature.source is not None
        name = feature.name
        if channels:
            name = f"{path_name(feature.source.path, position[:2])}.{channels[position[2]]}"
        located = feature.with_source(name=name, cell=tuple(cell))
        placed.append(located.model_copy(update={"name": name}))
    return placed
