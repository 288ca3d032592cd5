"""Copying an observation into feature values and image bytes."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError, listing
from vrail_pl._utils.jit import bind, handle
from vrail_pl._utils.text import one_line
from vrail_pl.features.feature import FUNCTION, ObservationPath, Source, path_name
from vrail_pl.features.images import ImageReader
from vrail_pl.features.reading_kernels import ALL_READ, CODES_MERGED, Decoding, decode
from vrail_pl.features.task import Leaf, States, Task

_NUMBERS = frozenset([int, float, bool, np.int64, np.int32, np.float32, np.float64, np.bool_])
_UNREADABLE = LookupError, OverflowError, TypeError, ValueError


class Reader:
    """Reads into the same `values`, `images` and `mask` each time; callers copy what they keep.

    Where the task has a history, `read` fills in the current observation, `remember` makes that
    the previous one, and `forget` starts an episode.

    Args:
        task: What to read.
        function: The feature function, if the task has features from one.
    """

    def __init__(self, task: Task, function: Callable[[Any], Any] | None = None) -> None:
        if task.needs_function and function is None:
            raise InputError("These features come from a function, so it must be passed too.")
        self.task, self.function, self.history = task, function, task.history
        self.values = np.zeros(len(task.features), np.float32)
        self.images = tuple(np.zeros(image.shape, np.uint8) for image in task.images)
        self.mask = np.ones(task.n_actions, bool)
        self._mask_shape = self.mask.shape if len(task.actions.sizes) == 1 else None
        self.arrays: list[np.ndarray] = [self.values, *self.images]
        # Each is [history, ...], newest first.
        self._frames = [x.reshape(self.history, -1, *x.shape[1:]) for x in self.arrays]
        self._lacks_past, self._has_warned = self.history > 1, False

        current = task.features[: len(task.features) // self.history]
        sources = [feature.source for feature in current if feature.source]
        self._entries, self._places = self._lay_out(sources)
        recipes = [
            (place, source.stride, source.span, len(feature.labels), bool(source.open_ended))
            for place, source, feature in zip(self._places, sources, current, strict=True)
        ]
        decoding = Decoding(
            self._entries,
            np.array(recipes, np.int64).reshape(-1, 5),
            np.array([source.origin or source.start for source in sources], float),
            self._frames[0][0],
        )
        self._decode = bind(decode, (handle(decoding),))

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self.task, self.function)

    def read(self, observation: Any) -> np.ndarray:
        """The values [features] of one observation."""
        self._copy(observation, self._observed)
        if self.function:
            self._copy(self.function(observation), self._computed)
        status = self._decode()
        if status != ALL_READ:
            self._report(status)
        if self._lacks_past:
            for frames in self._frames:
                frames[1:] = frames[0]
        return self.values

    def remember(self) -> None:
        """Make what was last read the previous observation."""
        self._lacks_past = False
        for frames in self._frames:
            frames[1:] = frames[:-1]

    def forget(self) -> None:
        """Start an episode: the next observation has no past."""
        self._lacks_past = self.history > 1

    def read_mask(self, mask: Any) -> np.ndarray:
        """Flags [actions]. No mask allows everything. So does an empty one, which has no best."""
        if mask is not None:
            is_flat = type(mask) is np.ndarray and mask.shape == self._mask_shape
            self.mask[...] = mask if is_flat else self.task.actions.flat_mask(mask)
        if mask is None or 1 not in self.mask.tobytes():
            self.mask.fill(True)
        return self.mask

    def read_all(self, observations: Iterable[Any]) -> States:
        """Many observations. Where the task has a history, they are an episode from its start."""
        reader = Reader(self.task, self.function) if self.history > 1 else self
        rows = []
        for observation in observations:
            reader.read(observation)
            rows.append([x.copy() for x in reader.arrays])
            if self.history > 1:
                reader.remember()
        values, *images = (
            np.array([row[n] for row in rows], array.dtype).reshape(len(rows), *array.shape)
            for n, array in enumerate(self.arrays)
        )
        return States(values, tuple(images))

    def current(self) -> States:
        """What was last read, as a batch of one."""
        return States(self.values[None], tuple(x[None] for x in self.images), self.mask[None])

    def _lay_out(self, sources: list[Source]) -> tuple[np.ndarray, list[int]]:
        """Room for the observation's numbers, and the place in it of each source."""
        by_path: dict[ObservationPath, list[Source]] = {x.path: [] for x in self.task.leaves}
        for source in sources:
            by_path.setdefault(source.path, []).append(source)
        sizes = {
            path: found[0].size if found and not found[0].patch else len(found) or 1
            for path, found in by_path.items()
        }
        starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
        entries = np.zeros(sum(sizes.values()))
        leaves = {leaf.path: leaf for leaf in self.task.leaves}
        images = {x.path: (x, self._frames[n][0]) for n, x in enumerate(self.task.images, 1)}
        self._observed: list[Any] = []
        self._computed: list[Any] = []
        places = {}
        for path, found in by_path.items():
            room, leaf = entries[starts[path] :][: sizes[path]], leaves.get(path)
            if not found and not (leaf and leaf.sentences):
                continue
            patches = [source.patch for source in found if source.patch]
            image = ImageReader(*images[path], patches, room) if patches else None
            part = _Part(path, leaf, room, image)
            is_computed = path[:1] == (FUNCTION,)
            (self._computed if is_computed else self._observed).append(
                (path[is_computed:], part.entries, part.plain_shape, part.takes_number, part)
            )
            for n, source in enumerate(found):
                places[source.name, path] = starts[path] + (n if patches else source.index)
        return entries, [places[source.name, source.path] for source in sources]

    def _copy(self, whole: Any, parts: list[Any]) -> None:
        try:
            for steps, entries, shape, takes_number, part in parts:
                value = whole
                for step in steps:
                    value = value[step]
                kind = type(value)
                if kind is np.ndarray and value.shape == shape:
                    entries[...] = value
                elif takes_number and kind in _NUMBERS:
                    entries[()] = value
                else:
                    part.read(value)
        except _UNREADABLE as error:
            raise InputError(part.complaint(whole, error)) from error

    def _report(self, status: int) -> None:
        if status == CODES_MERGED:
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    "A grid holds higher codes than its first observation suggested, and they are "
                    "read as one category. Set features.codes to their number, or to 0 for a "
                    "picture.",
                    stacklevel=3,
                )
            return
        feature = self.task.features[status]
        assert feature.source is not None
        start, span = feature.source.start, feature.source.span
        wanted = f"whole numbers from {start} to {start + span - 1}" if span else "finite numbers"
        raise InputError(
            f"The observation gives {feature.name} the value "
            f"{self._entries[self._places[status]]:g}, where its space has {wanted}. Fix the "
            "environment or its observation_space."
        )


class _Part:
    """One leaf of an observation, for whatever the reader's quick copy does not cover."""

    def __init__(
        self, path: ObservationPath, leaf: Leaf | None, room: np.ndarray, image: ImageReader | None
    ) -> None:
        self.path, self.image = path, image
        # Tasks of format version 1 hold no shapes.
        self.shape = leaf.shape if leaf else None
        sentences = leaf.sentences if leaf else ()
        self.sentences = {text: n for n, text in reversed(list(enumerate(sentences)))}
        self.entries = room.reshape(self.shape) if self.shape is not None and not image else room
        is_plain = not (image or sentences)
        self.plain_shape = self.entries.shape if is_plain else None
        self.takes_number = is_plain and room.size == 1

    def read(self, value: Any) -> None:
        if self.sentences:
            self.entries[()] = self._sentence_number(value)
            return
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" and not _holds_numbers(array):
            raise ValueError(f"it is {value!r:.60}, where the space has numbers")
        if self.shape is not None and _long_axes(array.shape) != _long_axes(self.shape):
            raise ValueError(f"its shape is {array.shape}, where the space has {self.shape}")
        if self.image:
            self.image.read(array if self.shape is None else array.reshape(self.shape))
        else:
            self.entries[...] = array.reshape(self.entries.shape)

    def complaint(self, whole: Any, error: Exception) -> str:
        if self.path[:1] == (FUNCTION,):
            name = path_name(self.path[1:]) if self.path[1:] else "result"
            return f"The feature function's {name} has changed: {_cause(whole, error)}."
        if whole is None:
            return (
                "The observation is None. Every step must return one that fits the space, the "
                "last of an episode too."
            )
        if isinstance(whole, tuple) and len(whole) in (2, 5) and isinstance(whole[-1], dict):
            hint = " If this is all that reset or step returned, pass only the observation: "
            hint += "`obs, info = env.reset()`."
        else:
            hint = ""
        name = path_name(self.path)
        return f"An observation does not fit its space at {name}: {_cause(whole, error)}.{hint}"

    def _sentence_number(self, text: Any) -> int:
        if text not in self.sentences:
            raise ValueError(
                f"it says {text!r:.80}, where it is known to say "
                f"{listing(map(repr, self.sentences), 2)}. Turn free text into numbers with "
                "minigrid.wrappers:DictObservationSpaceWrapper"
            )
        return self.sentences[text]


def _cause(whole: Any, error: Exception) -> str:
    if isinstance(error, ValueError) and "inhomogeneous" not in str(error):
        return str(error).rstrip(".")
    keys = f" with the keys {listing(map(str, whole))}" if isinstance(whole, Mapping) else ""
    problem = "its parts differ in shape" if isinstance(error, ValueError) else one_line(error)
    return f"it was given a {type(whole).__name__}{keys} ({problem})"


def _holds_numbers(array: np.ndarray) -> bool:
    return array.dtype == object and all(hasattr(x, "__float__") for x in array.flat)


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    """Axes of length one can be added or dropped without moving an entry."""
    return [length for length in shape if length != 1] if math.prod(shape) else [0]
