"""The built-in Q-networks, and the inputs that any network is given."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.features.feature import category_counts, encode, locate, measure_scaling
from vrail_pl.features.task import States, Task

MAX_PARAMETERS = 100_000_000


class Inputs(nn.Module):
    """States as a network's arguments: x [n, task.n_inputs] if there is one, then each image."""

    center: torch.Tensor
    scale: torch.Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.features = task.vector_features
        self.counts = category_counts(self.features)
        self.has_images = bool(task.images)
        self._positions = locate(self.features, task.features) if task.images else slice(None)
        self.register_buffer("center", torch.zeros(len(self.features)))
        self.register_buffer("scale", torch.ones(len(self.features)))

    def measure(self, values: np.ndarray) -> None:
        center, scale = measure_scaling(values[:, self._positions], self.counts)
        self.center.copy_(torch.from_numpy(center))
        self.scale.copy_(torch.from_numpy(scale))

    def forward(self, states: States) -> list[torch.Tensor]:
        center, scale = self.center, self.scale
        arguments = [torch.from_numpy(x).to(center.device) * (1 / 255) for x in states.images]
        if self.features:
            values = states.values[:, self._positions]
            x = encode(values, self.counts, center.numpy(force=True), scale.numpy(force=True))
            # Copied, since torch's sums can depend on how its input is aligned in memory.
            arguments.insert(0, torch.from_numpy(x).to(center.device, copy=True))
        return arguments


class Dueling(nn.Module):
    """Q = V + A − mean A (Wang et al., 2016), from advantages followed by the value."""

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        advantages, value = outputs[:, :-1], outputs[:, -1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))


class ConvNet(nn.Module):
    """A stack of convolutions for each image, joined with x and passed to an MLP."""

    def __init__(self, task: Task, hidden: Sequence[int], *, dueling: bool) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_convolutions(*shape) for shape in task.image_shapes)
        examples = (torch.zeros(1, *shape) for shape in task.image_shapes)
        width = sum(tower(x).numel() for tower, x in zip(self.towers, examples, strict=True))
        self.head = mlp(task.n_inputs + width, hidden, task.n_actions, dueling=dueling)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        x, images = inputs[: -len(self.towers)], inputs[-len(self.towers) :]
        seen = [tower(image) for tower, image in zip(self.towers, images, strict=True)]
        return self.head(torch.cat([*x, *seen], dim=1))


def _convolutions(channels: int, height: int, width: int) -> nn.Sequential:
    # Large images get the stack of Mnih et al. (2015), which would leave nothing of a small one.
    is_large = min(height, width) >= 36
    stack = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if is_large else [(16, 3, 1), (32, 3, 2)]
    tower = nn.Sequential()
    for filters, size, stride in stack:
        tower.extend([nn.Conv2d(channels, filters, size, stride), nn.ReLU()])
        channels = filters
    # Channels-last convolutions are faster on the CPU.
    return tower.append(nn.Flatten()).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def mlp(n_inputs: int, hidden: Sequence[int], n_actions: int, *, dueling: bool) -> nn.Sequential:
    shapes = list(pairwise([n_inputs, *hidden, n_actions + dueling]))
    parameters = sum(inputs * outputs for inputs, outputs in shapes)
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"agent.hidden gives {parameters:,} weights, over the limit of {MAX_PARAMETERS:,}."
        )
    modules = [module for shape in shapes for module in (nn.Linear(*shape), nn.ReLU())][:-1]
    return nn.Sequential(*modules, *[Dueling()] * dueling)


def default_network(task: Task, hidden: Sequence[int], *, dueling: bool) -> nn.Module:
    if task.images:
        return ConvNet(task, hidden, dueling=dueling)
    return mlp(task.n_inputs, hidden, task.n_actions, dueling=dueling)
