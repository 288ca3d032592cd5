"""Keeping Q′ + Φ as it was when Φ changes.

Without this the network still holds the value that has just moved into Φ. The next fit then
learns it twice over, and the loop diverges.
"""

import numpy as np
import torch
from torch import nn

from vrail_pl.agents.inputs import Inputs, rows_of
from vrail_pl.agents.networks import evaluating
from vrail_pl.features.task import States

_RIDGE = 1e-4
_DISTILLING_STEPS = 200
_FEWEST_STATES, _STATES_A_WEIGHT = 512, 8


def enough_rows(states: int, layer: nn.Linear) -> np.ndarray:
    """A fixed sample of so many states, which is large enough to settle a row of `layer`."""
    size = min(states, max(_FEWEST_STATES, _STATES_A_WEIGHT * layer.in_features))
    return np.random.default_rng(0).choice(states, size, replace=False, shuffle=False)


@torch.no_grad()
def absorb(layer: nn.Linear, hidden: torch.Tensor, change: torch.Tensor) -> None:
    """Lower each of `layer`'s outputs by about `change` [n] where it is fed `hidden` [n, inputs].

    It is the same for every action, which leaves the greedy policy exactly as it was.
    """
    mean = hidden.mean(dim=0)
    centred, level = hidden - mean, change.mean()
    # The ridge is far above float32's error in these sums.
    gram, moment = centred.T @ centred, (change - level).to(hidden) @ centred
    gram, moment, mean = (x.cpu().double() for x in (gram, moment, mean))
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
    slopes = torch.linalg.solve(gram, moment)
    layer.weight.sub_(slopes.to(layer.weight))
    layer.bias.sub_((level - mean @ slopes).to(layer.bias))


def fed_to(layer: nn.Linear, network: nn.Module, inputs: Inputs, states: States) -> torch.Tensor:
    """The input [n, width] that `network` gives its `layer` for `states`."""
    fed: list[torch.Tensor] = []
    with evaluating(network), layer.register_forward_pre_hook(lambda _, x: fed.append(x[0])):
        inputs.outputs(network, states)
    return torch.cat(fed)


def distil(network: nn.Module, inputs: Inputs, states: States, change: torch.Tensor) -> None:
    """As `absorb`, by gradient steps, for a network that does not end in a linear layer."""
    with evaluating(network):
        wanted = inputs.outputs(network, states)
        wanted -= change.to(wanted)[:, None]
        optimizer = torch.optim.Adam(network.parameters())
        generator = torch.Generator().manual_seed(0)
        for _ in range(_DISTILLING_STEPS):
            rows = torch.randint(len(wanted), (64,), generator=generator).numpy()
            batch = rows_of(states, rows)
            with torch.enable_grad():
                nn.functional.mse_loss(inputs.outputs(network, batch), wanted[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
