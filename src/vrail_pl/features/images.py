"""Pictures: the agent sees their pixels, and the potential the means of their patches."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vrail_pl.features.feature import Feature, ObservationPath, Source, path_name
from vrail_pl.features.grids import has_channels_last
from vrail_pl.features.task import Image

_PATCHES_A_SIDE = 4
_SMALLEST_SIDE = 7
_SMALLEST_SIDE_OF_FLOATS = 32  # Below this it is a table of numbers, which bytes would damage.
_MOST_CHANNELS = 128

Patch = tuple[int, int, int, int, int]


def as_image(
    path: ObservationPath, space: gym.Space, stored: Sequence[Feature]
) -> tuple[Image, list[Feature]] | None:
    """The image and its patches' features, or None if `space` is not that of a picture."""
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3, 4) or 0 in space.shape:
        return None
    stored_patches = {feature.source and feature.source.patch for feature in stored}
    is_unit_range = (
        np.dtype(space.dtype).kind == "f" and 0 <= space.low.min() <= space.high.max() <= 1
    )
    is_bytes = space.dtype == np.uint8 and space.high.max() == 255
    if None in stored_patches or not (is_bytes or is_unit_range):
        return None
    frames, *axes = (1, 1, *space.shape)[-4:]
    channels_last = len(space.shape) > 2 and has_channels_last(axes)
    channels, height, width = _channels_first(frames, axes, channels_last)
    patches = _patches(channels, height, width)
    smallest = _SMALLEST_SIDE if is_bytes else _SMALLEST_SIDE_OF_FLOATS
    if stored_patches.difference(patches):
        # Format version 1 took the shorter end for the channels, and cut rows where it cut columns.
        channels_last = axes[2] <= axes[0]
        channels, height, width = _channels_first(frames, axes, channels_last)
        patches = _patches(channels, width, width)
    elif min(height, width) < smallest or channels > _MOST_CHANNELS:
        return None
    image = Image(
        path=path,
        shape=(channels, height, width),
        channels_last=channels_last,
        white=255 if is_bytes else 1,
    )
    return image, [_patch_feature(path, patch) for patch in patches]


def _channels_first(frames: int, axes: Sequence[int], channels_last: bool) -> tuple[int, int, int]:
    channels, height, width = (axes[2], *axes[:2]) if channels_last else axes
    return frames * channels, height, width


def _patch_feature(path: ObservationPath, patch: Patch) -> Feature:
    name = "{}[{}:{},{}:{},{}]".format(path_name(path), *patch)
    return Feature(name=name, source=Source(name=name, path=path, patch=patch))


def _patches(channels: int, height: int, width: int) -> list[Patch]:
    rows, columns = (
        pairwise([side * part // _PATCHES_A_SIDE for part in range(_PATCHES_A_SIDE + 1)])
        for side in (height, width)
    )
    return [(*row, *column, n) for n, row, column in product(range(channels), rows, columns)]


def patch_grid(patches: Sequence[Patch]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the rows and the columns of patches start, and each patch's sum when it is white."""
    top, bottom, left, right, _ = np.transpose(patches)
    return np.unique(top), np.unique(left), (bottom - top) * (right - left) * 255


class ImageReader:
    """Copies pixels into `stored` [channels, height, width], and their patches' means into `means`.

    `patches` are those of the features, in the order channel, row, column.
    """

    def __init__(
        self, image: Image, stored: np.ndarray, patches: Sequence[Patch], means: np.ndarray
    ) -> None:
        self.image, self.stored, self.means = image, stored, means
        self.tops, self.lefts, self.full_brightness = patch_grid(patches)

    def read(self, pixels: Any) -> None:
        pixels = np.asarray(pixels)
        white = self.image.white or (1 if pixels.dtype.kind == "f" else 255)
        if white == 1 or pixels.dtype != np.uint8:
            pixels = _as_bytes(pixels, white)
        pixels = np.moveaxis(pixels, -1, -3) if self.image.channels_last else pixels
        if pixels.shape[-2:] != self.stored.shape[-2:]:
            raise ValueError(f"an image is {pixels.shape[-2:]}, not {self.stored.shape[-2:]}")
        self.stored[...] = pixels.reshape(self.stored.shape)
        bands = np.add.reduceat(self.stored, self.tops, axis=1, dtype=np.int32)
        self.means[...] = np.add.reduceat(bands, self.lefts, axis=2).ravel() / self.full_brightness


def _as_bytes(pixels: np.ndarray, white: int) -> np.ndarray:
    darkest, brightest = pixels.min(), pixels.max()
    # Fractions up to 1 where bytes are declared would all round to black.
    is_scaled = white == 255 and brightest <= 1 and (pixels % 1).any()
    if is_scaled or not (darkest >= 0 and brightest <= white):
        kind = "bytes from 0 to 255" if white == 255 else "numbers from 0 to 1"
        raise ValueError(
            f"its pixels are {pixels.dtype} from {darkest:g} to {brightest:g}, where the space "
            f"has {kind}"
        )
    return np.rint(pixels * 255.0 if white == 1 else pixels)
