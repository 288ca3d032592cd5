"""What a `Reader` does, in tensor operations that can be exported."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from vrail_pl.features.feature import FUNCTION, Feature, ObservationPath, path_name
from vrail_pl.features.images import patch_grid
from vrail_pl.features.task import Image, Leaf, Task

_TORCH_LACKS = {"uint16": "int64", "uint32": "int64", "uint64": "int64", "float128": "float64"}


class BatchReader(nn.Module):
    """From one tensor for each of `leaves` to the values and images of a batch of states.

    Each tensor is [batch, *shape], or [batch, history, *shape] with the oldest observation first.
    """

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.history = task.history
        by_path: dict[ObservationPath, list[Feature]] = {}
        for feature in task.features:
            if feature.source and not feature.lag:
                by_path.setdefault(feature.source.path, []).append(feature)
        images = {image.path: image for image in task.images}
        self.leaves = [_leaf(task, path, found) for path, found in by_path.items()]
        self.parts = nn.ModuleList(
            _Pixels(images[x.path], x, found, self.history) if x.path in images else _Entries(found)
            for x, found in zip(self.leaves, by_path.values(), strict=True)
        )

    @property
    def names(self) -> list[str]:
        paths = (leaf.path for leaf in self.leaves)
        return [path_name(("function", *x[1:]) if x[:1] == (FUNCTION,) else x) for x in paths]

    def examples(self, batch: int) -> list[Tensor]:
        leading = (batch, self.history) if self.history > 1 else (batch,)
        return [torch.from_numpy(np.zeros((*leading, *x.shape), x.dtype)) for x in self.leaves]

    def forward(self, tensors: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        values, images = [], []
        for leaf, part, tensor in zip(self.leaves, self.parts, tensors, strict=True):
            frames = tensor.reshape(-1, self.history, int(np.prod(leaf.shape)))
            if self.history > 1:
                frames = frames[:, list(reversed(range(self.history)))]
            if isinstance(part, _Pixels):
                frames = part.channels_first(frames)
                images.append(frames.flatten(1, 2))
            values.append(part(frames))
        return torch.cat(values, dim=2).flatten(1), images


def _leaf(task: Task, path: ObservationPath, features: list[Feature]) -> Leaf:
    for leaf in task.leaves:
        if leaf.path == path:
            dtype = _TORCH_LACKS.get(leaf.dtype, leaf.dtype)
            if dtype == "float32" and any(feature.origin for feature in features):
                dtype = "float64"
            return leaf.model_copy(update={"dtype": dtype})
    # Format version 1 kept no shapes.
    for image in task.images:
        if image.path == path:
            shape = (*image.shape[1:], image.shape[0]) if image.channels_last else image.shape
            return Leaf(path=path, shape=shape, dtype="uint8")
    assert features[0].source is not None
    size, is_discrete = features[0].source.size, bool(features[0].labels)
    shape = () if is_discrete and size == 1 else (size,)  # type: ignore[assignment]
    return Leaf(path=path, shape=shape, dtype="int64" if is_discrete else "float32")


class _Entries(nn.Module):
    """The features of an array, which are all numbers or all categories."""

    indices: Tensor
    origins: Tensor
    strides: Tensor
    counts: Tensor

    def __init__(self, features: list[Feature]) -> None:
        super().__init__()
        sources = [feature.source for feature in features if feature.source]
        self.are_categories, self.open_ended = bool(features[0].labels), sources[0].open_ended
        origins = np.array([source.origin or source.start for source in sources], float)
        # Not every runtime has float64, so it is used only where it matters.
        precision = np.int64 if self.are_categories else float if origins.any() else np.float32
        self.register_buffer("origins", torch.from_numpy(origins.astype(precision)))
        self.register_buffer("indices", torch.tensor([source.index for source in sources]))
        self.register_buffer("strides", torch.tensor([source.stride for source in sources]))
        self.register_buffer("counts", torch.tensor([len(f.labels) for f in features]))

    def forward(self, frames: Tensor) -> Tensor:
        numbers = frames.to(self.origins.dtype).index_select(2, self.indices) - self.origins
        if self.open_ended:
            numbers = torch.minimum(numbers, self.counts - 1)
        elif self.are_categories:
            numbers = numbers // self.strides % self.counts
        return numbers.float()


class _Pixels(nn.Module):
    """An image as bytes, and the means of its patches."""

    rows: Tensor
    columns: Tensor
    full_brightness: Tensor

    def __init__(self, image: Image, leaf: Leaf, features: list[Feature], history: int) -> None:
        super().__init__()
        self.image, self.history = image, history
        self.shape = image.shape[0] // history, *image.shape[1:]
        patches = [f.source.patch for f in features if f.source and f.source.patch]
        tops, lefts, full_brightness = patch_grid(patches)
        for name, starts, side in ("rows", tops, self.shape[1]), ("columns", lefts, self.shape[2]):
            bands = np.add.reduceat(np.eye(side, dtype=np.float32), starts)
            self.register_buffer(name, torch.from_numpy(bands))
        self.register_buffer("full_brightness", torch.tensor(full_brightness).float())
        self.depth = leaf.shape[-1]  # the channels of one frame, where they come last

    def channels_first(self, frames: Tensor) -> Tensor:
        """[batch, history, channels, height, width], where stacked frames count as channels."""
        if self.image.white == 1:
            frames = (frames * 255).round().to(torch.uint8)
        if self.image.channels_last:
            frames = frames.reshape(-1, *self.shape[1:], self.depth).permute(0, 3, 1, 2)
        return frames.reshape(-1, self.history, *self.shape)

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.rows @ pixels.float() @ self.columns.T).flatten(2) / self.full_brightness
