"""Keeping Q′ + Φ as it was when Φ changes.

Without this the network still holds the value that has just moved into Φ. The next fit then
learns it twice over, and the loop diverges.
"""

import torch
from torch import nn

from vrail_pl.agents.inputs import Inputs
from vrail_pl.agents.networks import evaluating
from vrail_pl.agents.output_layer import output_layer
from vrail_pl.features.task import States

_RIDGE = 1e-4
_DISTILLING_STEPS = 200


def absorb(network: nn.Module, inputs: Inputs, states: States, change: torch.Tensor) -> None:
    """Lower every action's output by about `change` [n] on `states`."""
    layer = output_layer(network, inputs)
    if layer is None:
        _distil(network, inputs, states, change)
        return
    fed: list[torch.Tensor] = []
    with evaluating(network), layer.register_forward_pre_hook(lambda _, x: fed.append(x[0])):
        inputs.outputs(network, states)
        # The same for every action, which leaves the greedy policy exactly as it was.
        hidden = torch.cat(fed).cpu().double()
        mean = hidden.mean(dim=0)
        hidden -= mean
        gram = hidden.T @ hidden
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
        slopes = torch.linalg.solve(gram, hidden.T @ change)
        layer.weight.sub_(slopes.to(layer.weight))
        layer.bias.sub_((change.mean() - mean @ slopes).to(layer.bias))


def _distil(network: nn.Module, inputs: Inputs, states: States, change: torch.Tensor) -> None:
    with evaluating(network):
        wanted = inputs.outputs(network, states)
        wanted -= change.to(wanted)[:, None]
        optimizer = torch.optim.Adam(network.parameters())
        generator = torch.Generator().manual_seed(0)
        for _ in range(_DISTILLING_STEPS):
            rows = torch.randint(len(wanted), (64,), generator=generator).numpy()
            batch = States(states.values[rows], tuple(x[rows] for x in states.images))
            with torch.enable_grad():
                nn.functional.mse_loss(inputs.outputs(network, batch), wanted[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
