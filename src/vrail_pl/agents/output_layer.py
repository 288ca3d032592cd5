"""Finding the linear layer that gives a network's values, through which they can be moved."""

from collections.abc import Iterable

import torch
from torch import nn

from vrail_pl.agents.inputs import Inputs
from vrail_pl.agents.networks import Dueling, evaluating


def output_layer(network: nn.Module, inputs: Inputs) -> nn.Linear | None:
    """None if the output does not come straight from a `Linear` with a bias."""
    calls: list[tuple[nn.Module, torch.Tensor, torch.Tensor]] = []
    hooks = [
        module.register_forward_hook(lambda m, fed, out: calls.append((m, fed[0], out)))
        for module in network.modules()
        if isinstance(module, nn.Linear | Dueling)
    ]
    try:
        with evaluating(network):
            output = network(*inputs(inputs.blank, network))
    finally:
        for hook in hooks:
            hook.remove()
    if calls and isinstance(calls[-1][0], Dueling) and calls[-1][2] is output:
        output = calls.pop()[1]
    layer = calls[-1][0] if calls and calls[-1][2] is output else None
    return layer if isinstance(layer, nn.Linear) and layer.bias is not None else None


def output_layers(copies: Iterable[nn.Module], inputs: Inputs) -> list[nn.Linear]:
    """That of each copy of a network, or nothing if it has none."""
    return [layer for x in copies if (layer := output_layer(x, inputs)) is not None]
