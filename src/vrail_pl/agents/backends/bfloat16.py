"""Updates of the built-in CNN with bfloat16 products, which recent processors make twice as fast.

The weights, the optimiser, the layers that give the values, and acting all stay in float32.
"""

from typing import Any

import numpy as np
import torch
from numba.core.codegen import get_host_cpu_features
from torch import nn
from torch.nn import functional

from vrail_pl.agents.backends.autograd import AutogradBackend
from vrail_pl.agents.backends.protocol import Parts
from vrail_pl.agents.networks import ConvNet
from vrail_pl.features.task import States

HAS_BFLOAT16 = "+avx512bf16" in get_host_cpu_features()
_PATCH = 4  # The first convolution's stride. So many bytes make an int32.


def gains_from_bfloat16(network: nn.Module) -> bool:
    """Whether this is the built-in CNN for large images, on a processor with such instructions."""
    weights, towers = next(network.parameters()), getattr(network, "towers", ())
    return (
        type(network) is ConvNet
        and all(tower[0].stride == (_PATCH, _PATCH) for tower in towers)
        and weights.is_cpu
        and weights.dtype == torch.float32
        and HAS_BFLOAT16
    )


class Bfloat16Backend(AutogradBackend):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        network: Any = parts.online
        self._product = _Product(network.head[0].weight)

    def _batch_arguments(self, states: States) -> list[torch.Tensor]:
        vector = self.parts.inputs.vector(states, torch.device("cpu"))
        return [*vector, *map(_as_patches, states.images)]

    def _batch_outputs(self, network: Any, arguments: list[torch.Tensor]) -> torch.Tensor:
        x, images = arguments[: -len(network.towers)], arguments[-len(network.towers) :]
        seen = [_tower_outputs(*pair) for pair in zip(network.towers, images, strict=True)]
        first, *others = network.head
        if x:  # Its numbers need all their digits.
            return network.head(torch.cat([*x, *seen], dim=1))
        joined = seen[0] if len(seen) == 1 else torch.cat(seen, dim=1)
        hidden = self._product(joined, first.weight) + first.bias
        for layer in others:
            hidden = layer(hidden)
        return hidden


class _Product:
    """x Wᵀ in bfloat16. Its buffers are kept, as fresh memory of W's size costs more than that."""

    def __init__(self, weights: torch.Tensor) -> None:
        self._gradient = torch.empty_like(weights)
        self._weights, self._sums = (torch.empty_like(weights).bfloat16() for _ in range(2))

    def __call__(self, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """A backward pass, which must come before the next call, sets `weights.grad`."""
        product = functional.linear(x, self._weights.copy_(weights.detach()))

        def set_gradient(slopes: torch.Tensor) -> None:
            weights.grad = self._gradient.copy_(torch.mm(slopes.T, x.detach(), out=self._sums))

        if product.requires_grad:
            product.register_hook(set_gradient)
        return product.float()


def _as_patches(images: np.ndarray) -> torch.Tensor:
    """Bytes [n, channels, height, width] with each patch's pixels as channels, which come last.

    A convolution over so few channels is slow, and bfloat16 holds a byte exactly.
    """
    count, channels, height, width = images.shape
    rows, columns = height // _PATCH, width // _PATCH
    words = images[..., : rows * _PATCH, : columns * _PATCH].view(np.int32)
    patches = np.empty((count, rows, columns, channels, _PATCH), np.int32)
    for channel, line in np.ndindex(channels, _PATCH):  # One transposition would be slower.
        patches[..., channel, line] = words[:, channel, line::_PATCH]
    pixels = torch.from_numpy(patches.view(np.uint8)).flatten(3)
    return pixels.bfloat16().permute(0, 3, 1, 2)


def _tower_outputs(tower: Any, patches: torch.Tensor) -> torch.Tensor:
    first, *others = list(tower)[:-1:2]  # A ReLU follows each, and then they are flattened.
    weights = functional.pixel_unshuffle(first.weight / 255, _PATCH)
    hidden = functional.conv2d(patches, weights.bfloat16(), first.bias.bfloat16()).relu_()
    for layer in others:
        parameters = layer.weight.bfloat16(), layer.bias.bfloat16()
        hidden = functional.conv2d(hidden, *parameters, layer.stride).relu_()
    return hidden.flatten(1)
