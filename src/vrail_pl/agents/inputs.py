"""From states to the arguments of a network."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.jit import bind, handle
from vrail_pl.agents.inputs_kernels import HIGH, LOW, Statistics, observe
from vrail_pl.agents.kernel_state import KernelState
from vrail_pl.features.feature import category_counts, encode, locate
from vrail_pl.features.task import States, Task
from vrail_pl.replay.buffer import ReplayBuffer

_CHUNK = 256


def rows_of(states: States, rows: np.ndarray | slice) -> States:
    """Without their masks, which no network reads."""
    return States(states.values[rows], tuple(x[rows] for x in states.images))


class Scaling(KernelState):
    """A `center` and `scale` for each of a task's features, from the observations so far."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        count = len(task.features)
        self._numbers = np.flatnonzero(category_counts(task.features) == 0)
        self.center, self.scale = np.zeros(count, np.float32), np.ones(count, np.float32)
        self.seen, self.moments = np.zeros(1, np.int64), np.zeros((4, count))
        self.moments[LOW], self.moments[HIGH] = np.inf, -np.inf

    @property
    def has_numbers(self) -> bool:
        return len(self._numbers) > 0

    def measure(self, values: np.ndarray) -> None:
        """Start again from `values` [n, features]. The scales follow at the next observation."""
        if len(values):
            self.seen[0] = len(values)
            self.moments[:] = [
                x(values.astype(float), axis=0) for x in (np.mean, np.var, np.min, np.max)
            ]

    def observer(self, buffer: ReplayBuffer) -> Callable[[bool], None]:
        """`observe`, for the newest observation in `buffer`."""
        statistics = Statistics(self._numbers, self.moments, self.seen, self.center, self.scale)
        return bind(observe, (buffer.handle, handle(statistics)), True)


class Inputs:
    """Gives x [n, columns] if there is one, then each image.

    Args:
        task: Whose states these are.
        scaling: Of the task's features.
        images: False puts the means of an image's patches into x, in place of the image.
    """

    def __init__(self, task: Task, scaling: Scaling, *, images: bool = True) -> None:
        self.scaling, self.has_images = scaling, images and bool(task.images)
        self.features = task.vector_features if self.has_images else task.features
        self.counts = category_counts(self.features)
        self.positions = locate(self.features, task.features) if self.has_images else slice(None)
        self.blank = States(
            np.zeros((2, len(task.features)), np.float32),
            tuple(np.zeros((2, *shape), np.uint8) for shape in task.image_shapes),
        )

    def outputs(self, network: nn.Module, states: States) -> torch.Tensor:
        """What `network` gives for `states`, in pieces that keep a CNN's activations small."""
        size = _CHUNK if self.has_images else 64 * _CHUNK
        parts = (slice(first, first + size) for first in range(0, len(states.values), size))
        return torch.cat([network(*self(rows_of(states, part), network)) for part in parts])

    def __call__(self, states: States, network: nn.Module) -> list[torch.Tensor]:
        device = next(network.parameters()).device
        images = states.images if self.has_images else ()
        scaled = (torch.from_numpy(image).to(device) * (1 / 255) for image in images)
        return [*self.vector(states, device), *scaled]

    def vector(self, states: States, device: torch.device) -> list[torch.Tensor]:
        """x alone, or nothing."""
        if not self.features:
            return []
        center, scale = self.scaling.center[self.positions], self.scaling.scale[self.positions]
        x = encode(states.values[:, self.positions], self.counts, center, scale)
        # Copied, since torch's sums can depend on how its input is aligned in memory.
        return [torch.from_numpy(x).to(device, copy=True)]
