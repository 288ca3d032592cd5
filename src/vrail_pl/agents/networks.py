"""The built-in Q-networks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.inputs import Inputs
from vrail_pl.config import references
from vrail_pl.features.feature import Features
from vrail_pl.features.task import Task

MAX_PARAMETERS = 100_000_000


class Dueling(nn.Module):
    """Q = V + A − mean A (Wang et al., 2016), from advantages followed by the value."""

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        advantages, value = outputs[:, :-1], outputs[:, -1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))


class ConvNet(nn.Module):
    """A stack of convolutions for each image, joined with x and passed to an MLP."""

    def __init__(self, task: Task, hidden: Sequence[int], **options: bool) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_convolutions(*shape) for shape in task.image_shapes)
        examples = (torch.zeros(1, *shape) for shape in task.image_shapes)
        width = sum(tower(x).numel() for tower, x in zip(self.towers, examples, strict=True))
        self.head = mlp(task.vector_features, hidden, task.n_actions, extra=width, **options)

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


def mlp(
    features: Features,
    hidden: Sequence[int],
    n_actions: int,
    *,
    dueling: bool,
    layer_norm: bool,
    extra: int = 0,
) -> nn.Sequential:
    """A ReLU MLP over the encoding of `features`, followed by `extra` numbers."""
    columns = sum(feature.width for feature in features) + extra
    shapes = list(pairwise([columns, *hidden, n_actions + dueling]))
    parameters = sum(inputs * outputs for inputs, outputs in shapes)
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"agent.hidden gives {parameters:,} weights, over the limit of {MAX_PARAMETERS:,}."
        )
    *layers, last = (nn.Linear(*shape) for shape in shapes)
    network = nn.Sequential()
    for layer in layers:
        norm = nn.LayerNorm(layer.out_features, elementwise_affine=False)
        network.extend([layer, *[norm] * layer_norm, nn.ReLU()])
    if layer_norm:
        # Normalised layers learn at a rate that depends on the size of their weights.
        for layer in layers:
            active = len(features) + extra if layer is layers[0] else layer.in_features
            nn.init.uniform_(layer.weight, -((3 / active) ** 0.5), (3 / active) ** 0.5)
            nn.init.uniform_(layer.bias, -0.3, 0.3)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return network.extend([last, *[Dueling()] * dueling])


def default_network(task: Task, hidden: Sequence[int], **options: bool) -> nn.Module:
    if task.images:
        return ConvNet(task, hidden, **options)
    return mlp(task.features, hidden, task.n_actions, extra=0, **options)


def users_network(code: Any, task: Task, inputs: Inputs) -> nn.Module:
    """The module that `code` names or makes, once it has been seen to fit the task."""
    network = references.resolve(code)
    shapes = [[2, task.n_inputs]] * bool(task.n_inputs) + [[2, *x] for x in task.image_shapes]
    try:
        network = network if isinstance(network, nn.Module) else network(task)
        with evaluating(network):
            shape = list(network(*inputs(inputs.blank, network)).shape)
    except (TypeError, RuntimeError, AttributeError, StopIteration) as error:
        shape = [f"{type(error).__name__}: {error}"]
    if shape != [2, task.n_actions]:
        raise InputError(
            "agent.network must be a module, or make one from the task, that maps "
            f"{shapes} to [2, {task.n_actions}]. It gave {shape}."
        )
    return network.train()


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """No gradients, dropout or changes to batch statistics."""
    was_training = network.training
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        network.train(was_training)
