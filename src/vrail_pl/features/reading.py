"""Copying an observation into feature values and image bytes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError, located
from vrail_pl._utils.jit import bind, handle
from vrail_pl.features.feature import FUNCTION, ObservationPath
from vrail_pl.features.reading_kernels import Decoding, decode
from vrail_pl.features.task import States, Task

_SEQUENCES = list, tuple


class Reader:
    """Reads into the same `values`, `images` and `mask` each time; callers copy what they keep."""

    def __init__(self, task: Task, function: Callable[[Any], Any] | None = None) -> None:
        if task.needs_function and function is None:
            raise InputError("These features come from a function, so it must be passed too.")
        self.task, self.function = task, function
        self.values = np.zeros(len(task.features), np.float32)
        self.images = tuple(np.zeros(image.shape, np.uint8) for image in task.images)
        self.mask = np.ones(task.n_actions, bool)

        starts: dict[ObservationPath, int] = {}
        leaves: list[tuple[ObservationPath, int, int]] = []
        patches: dict[ObservationPath, list[tuple[int, ...]]] = {}
        recipes, n_entries = [], 0
        for feature in task.features:
            source = feature.source
            assert source is not None
            if source.patch:
                patches.setdefault(source.path, []).append((n_entries, *source.patch))
                starts[source.path] = n_entries
                n_entries += 1
            elif source.path not in starts:
                leaves.append((source.path, n_entries, source.size))
                starts[source.path] = n_entries
                n_entries += source.size
            entry = starts[source.path] + source.index
            recipes.append((entry, source.start, source.stride, source.span, len(feature.labels)))
        self._patch_means = [_PatchMeans(np.array(patches[image.path])) for image in task.images]
        self._entries, self._recipes = np.zeros(n_entries), np.array(recipes, np.int64)
        self._leaves = [(path, self._entries[at : at + n], n, (n,)) for path, at, n in leaves]
        self._decode = bind(decode, (handle(Decoding(self._entries, self._recipes, self.values)),))
        self._mask_shape = self.mask.shape if len(task.actions.sizes) == 1 else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self.task, self.function)

    def read(self, observation: Any) -> np.ndarray:
        """The values [features] of one observation."""
        computed = self.function(observation) if self.function else None
        try:
            for path, entries, size, shape in self._leaves:
                leaf = observation
                for step in path:
                    leaf = computed if step == FUNCTION else leaf[step]
                if type(leaf) is np.ndarray:
                    # Assignment alone would stretch a single number to fill the entries.
                    entries[...] = leaf if size == 1 or leaf.shape == shape else leaf.reshape(size)
                elif size == 1 and type(leaf) not in _SEQUENCES:
                    entries[0] = leaf
                else:
                    entries[...] = np.reshape(leaf, size)
            if self.images:
                self._read_images(observation)
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"An observation does not fit its space: {located(error)}") from error
        wrong = self._decode()
        if wrong >= 0:
            raise InputError(
                f"The observation gives {self.task.features[wrong].name} the value "
                f"{self._entries[self._recipes[wrong, 0]]:g}. Observations must be finite and, "
                "where discrete, inside their space; fix the environment or wrap it."
            )
        return self.values

    def read_mask(self, mask: Any) -> np.ndarray:
        """Flags [actions]. No mask allows everything. So does an empty one, which has no best."""
        if mask is not None:
            is_flat = type(mask) is np.ndarray and mask.shape == self._mask_shape
            self.mask[...] = mask if is_flat else self.task.actions.flat_mask(mask)
        if mask is None or 1 not in self.mask.tobytes():
            self.mask.fill(True)
        return self.mask

    def read_all(self, observations: Iterable[Any]) -> States:
        rows = [(self.read(x).copy(), *map(np.copy, self.images)) for x in observations]
        values, *images = map(np.array, zip(*rows, strict=True))
        return States(values, tuple(images))

    def current(self) -> States:
        """What was last read, as a batch of one."""
        return States(self.values[None], tuple(x[None] for x in self.images), self.mask[None])

    def _read_images(self, observation: Any) -> None:
        for image, stored, means in zip(
            self.task.images, self.images, self._patch_means, strict=True
        ):
            pixels = observation
            for step in image.path:
                pixels = pixels[step]
            pixels = np.asarray(pixels)
            if pixels.dtype.kind == "f":
                if not (pixels.min() >= 0 and pixels.max() <= 1):
                    raise ValueError("an image has a pixel that is NaN or outside 0 to 1")
                pixels = np.rint(pixels * 255)
            pixels = np.moveaxis(pixels, -1, -3) if image.channels_last else pixels
            if pixels.shape[-2:] != stored.shape[-2:]:
                raise ValueError(f"an image is {pixels.shape[-2:]}, not {stored.shape[-2:]}")
            stored[...] = pixels.reshape(stored.shape)
            self._entries[means.entries] = means(stored)


class _PatchMeans:
    """The means of a grid of patches, in the order channel, row, column."""

    def __init__(self, patches: np.ndarray) -> None:
        self.entries, top, bottom, left, right, _ = patches.T
        self.tops, self.lefts = np.unique(top), np.unique(left)
        self.full_brightness = (bottom - top) * (right - left) * 255

    def __call__(self, image: np.ndarray) -> np.ndarray:
        bands = np.add.reduceat(image, self.tops, axis=1, dtype=np.int32)
        return np.add.reduceat(bands, self.lefts, axis=2).ravel() / self.full_brightness
