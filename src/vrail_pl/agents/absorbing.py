"""Keeping Q′ + Φ as it was when Φ changes.

Without this the network still holds the value that has just moved into Φ. The next fit then
learns it twice over, and the loop diverges.
"""

import torch
from torch import nn

from vrail_pl.agents.networks import Dueling, Inputs
from vrail_pl.estimators.ridge import ridge
from vrail_pl.features.task import States

_CHUNK = 256
_RIDGE = 1e-4
_DISTILLING_STEPS = 200


def absorb(network: nn.Module, inputs: Inputs, states: States, change: torch.Tensor) -> None:
    """Lower every action's output by about `change` [n] on `states`."""
    was_training = network.training
    network.eval()
    head, hidden = _last_hidden_layer(network, inputs, states)
    if head is None:
        _distil(network, inputs, states, change)
    else:
        # The same for every action, which leaves the greedy policy exactly as it was.
        hidden = hidden.cpu().double()
        mean = hidden.mean(dim=0)
        centered = hidden - mean
        slopes = ridge(
            [(centered, change - change.mean())],
            _RIDGE * centered.square().mean().item() + 1e-12,
        )
        with torch.no_grad():
            head.weight.sub_(slopes.to(head.weight))
            head.bias.sub_((change.mean() - mean @ slopes).to(head.bias))
    network.train(was_training)


def chunks(states: States) -> list[States]:
    """Pieces small enough for a CNN's activations to fit in memory."""
    size = _CHUNK if states.images else 64 * _CHUNK
    parts = (slice(first, first + size) for first in range(0, len(states.values), size))
    return [States(states.values[p], tuple(x[p] for x in states.images)) for p in parts]


@torch.no_grad()
def _last_hidden_layer(
    network: nn.Module, inputs: Inputs, states: States
) -> tuple[nn.Linear | None, torch.Tensor]:
    """The linear layer that gives the network's output, if there is one, and what it is fed."""
    calls: list[tuple[nn.Module, torch.Tensor, torch.Tensor]] = []
    hooks = [
        module.register_forward_hook(lambda m, fed, out: calls.append((m, fed[0], out)))
        for module in network.modules()
        if isinstance(module, nn.Linear | Dueling)
    ]
    head, hidden = None, []
    try:
        for chunk in chunks(states):
            calls.clear()
            output = network(*inputs(chunk))
            if calls and isinstance(calls[-1][0], Dueling) and calls[-1][2] is output:
                output = calls.pop()[1]
            head = calls[-1][0] if calls and calls[-1][2] is output else None
            if not isinstance(head, nn.Linear) or head.bias is None:
                return None, torch.empty(0)
            hidden.append(calls[-1][1])
    finally:
        for hook in hooks:
            hook.remove()
    return head, torch.cat(hidden)  # type: ignore[return-value]


def _distil(network: nn.Module, inputs: Inputs, states: States, change: torch.Tensor) -> None:
    with torch.no_grad():
        wanted = torch.cat([network(*inputs(chunk)) for chunk in chunks(states)])
        wanted -= change.to(wanted)[:, None]
    optimizer = torch.optim.Adam(network.parameters())
    generator = torch.Generator().manual_seed(0)
    for _ in range(_DISTILLING_STEPS):
        rows = torch.randint(len(wanted), (64,), generator=generator).numpy()
        batch = States(states.values[rows], tuple(x[rows] for x in states.images))
        nn.functional.mse_loss(network(*inputs(batch)), wanted[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
