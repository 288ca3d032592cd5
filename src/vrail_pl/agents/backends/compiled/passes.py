"""Forward passes over many states between rollouts, as a refit of the potential needs them."""

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.jit import kernel, pointer
from vrail_pl.agents.backends.compiled import head
from vrail_pl.agents.backends.compiled.layout import ONLINE, Mlp
from vrail_pl.agents.backends.compiled.mlp import forward
from vrail_pl.agents.backends.compiled.packing import PackedMlp
from vrail_pl.agents.inputs import Inputs
from vrail_pl.agents.networks import Dueling

_CHUNK = 64


class CompiledPasses:
    """Runs any network of the shape of `network` on float32 values [n, features].

    The kernels do not check the values' categories.
    """

    def __init__(self, network: nn.Sequential, inputs: Inputs) -> None:
        self._packed = PackedMlp(network, inputs, _CHUNK)
        is_dueling = isinstance(network[-1], Dueling)
        last = [x for x in network if isinstance(x, nn.Linear)][-1]
        self._width, self._actions = last.in_features, last.out_features - is_dueling

    def outputs(self, network: nn.Module, values: np.ndarray) -> torch.Tensor:
        """[n, actions]"""
        return self._run(network, values, self._actions, is_hidden=False)

    def hidden(self, network: nn.Module, values: np.ndarray) -> torch.Tensor:
        """What the output layer is fed: [n, width]."""
        return self._run(network, values, self._width, is_hidden=True)

    def _run(
        self, network: nn.Module, values: np.ndarray, width: int, *, is_hidden: bool
    ) -> torch.Tensor:
        self._packed.load(ONLINE, network.parameters())
        out = torch.empty(len(values), width, dtype=torch.float32)
        _fill(self._packed.handle, values, np.arange(len(values)), out.numpy(), is_hidden)
        return out


@kernel
def _fill(
    mlp: Mlp, values: np.ndarray, slots: np.ndarray, out: np.ndarray, is_hidden: bool
) -> None:
    memory, last = pointer(mlp.memory), mlp.layers[len(mlp.layers) - 1]
    width, source, step = out.shape[1], last.source, last.source_step
    for first in range(0, len(slots), _CHUNK):
        rows = out[first : first + _CHUNK]
        forward(mlp, ONLINE, values, slots[first : first + _CHUNK])
        if not is_hidden:
            head.all_values(mlp, ONLINE, rows)
            continue
        copied = pointer(rows)
        for row in range(len(rows)):
            for column in range(width):
                copied[row * width + column] = memory[source + row * step + column]
