"""A Q-network with all that training it needs: a target, an average, an optimiser and a scale."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.absorbing import absorb, distil, enough_rows, fed_to
from vrail_pl.agents.backends.autograd import AutogradBackend
from vrail_pl.agents.backends.bfloat16 import Bfloat16Backend, gains_from_bfloat16
from vrail_pl.agents.backends.compiled.backend import CompiledBackend, can_compile, compiled_policy
from vrail_pl.agents.backends.compiled.packing import is_packable
from vrail_pl.agents.backends.compiled.passes import CompiledPasses
from vrail_pl.agents.backends.protocol import Backend, Parts
from vrail_pl.agents.inputs import Inputs, rows_of
from vrail_pl.agents.kernel_state import KernelState
from vrail_pl.agents.networks import evaluating
from vrail_pl.agents.output_layer import output_layers
from vrail_pl.agents.td_kernels import MEAN, OFFSET, UNIT, Rule, new_learning, new_scale
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.shaping.potential import check_values

# Before any reward is seen, values still rank the actions but are zero in replay's float32. A
# potential fitted to them must not be taken for a measure of the rewards.
_NO_UNIT = 1e-100


class QFunction(KernelState):
    """The DQN agent has one for the task's rewards, and one for curiosity.

    Args:
        network: The online network. The others are copies of it.
        inputs: Makes its arguments from states.
        rule: How its targets are made.
        make_optimizer: From the network's parameters to their optimiser.
        batch_size: Transitions in an update.
        max_grad_norm: The norm that gradients are clipped to, if any.
        backend: `auto`, `compiled` or `autograd`.
        averages: Whether to keep a moving average of the online weights.
    """

    def __init__(
        self,
        network: nn.Module,
        inputs: Inputs,
        rule: Rule,
        make_optimizer: Callable[..., torch.optim.Optimizer],
        *,
        batch_size: int,
        max_grad_norm: float | None = None,
        backend: str = "auto",
        averages: bool = False,
    ) -> None:
        super().__init__()
        self.online, self.target = network, copy.deepcopy(network)
        self.average = copy.deepcopy(network) if averages else None
        self.inputs, self.rule, self.optimizer = inputs, rule, make_optimizer(network.parameters())
        self.batch_size, self.max_grad_norm, self.wanted_backend = (
            batch_size,
            max_grad_norm,
            backend,
        )
        self.scale = new_scale()
        self._backend: Backend | None = None
        self._passes: CompiledPasses | None = None
        self._output_layers = output_layers(self.networks, inputs)
        self._backend_class()

    @property
    def networks(self) -> list[nn.Module]:
        """The last of them holds the policy."""
        return [self.target, self.online, *([] if self.average is None else [self.average])]

    def backend(self, buffer: ReplayBuffer, rng: np.ndarray) -> Backend:
        """The back end that trains on `buffer`. It is kept until that or the device changes."""
        kind, backend = self._backend_class(), self._backend
        if backend is None or type(backend) is not kind or backend.parts.buffer is not buffer:
            n_actions = buffer.reader.task.n_actions
            learning = new_learning(self.rule, self.scale, rng, self.batch_size, n_actions)
            networks = self.inputs, self.online, self.target, self.average
            backend = kind(Parts(*networks, self.optimizer, self.max_grad_norm, buffer, learning))
        self._backend = backend
        return backend

    def q_values(self, states: States) -> np.ndarray:
        """The policy network's values [n, actions], in reward units."""
        network = self.networks[-1]
        if passes := self._compiled_passes():
            outputs = passes.outputs(network, self._checked(states))
        else:
            with evaluating(network):
                outputs = self.inputs.outputs(network, states).cpu()
        masks = None if states.masks is None else torch.tensor(states.masks)
        return self.in_reward_units(outputs.double(), masks).numpy()

    def in_reward_units(self, outputs: torch.Tensor, masks: torch.Tensor | None) -> torch.Tensor:
        """The values that a network's `outputs` [n, actions] stand for."""
        if widening := self.rule.advantage_learning:
            allowed = outputs if masks is None else outputs.masked_fill(~masks, -torch.inf)
            outputs = outputs + widening * (allowed.amax(dim=1, keepdim=True) - outputs)
        return (outputs + float(self.scale[OFFSET])) * (float(self.scale[UNIT]) or _NO_UNIT)

    def lower(self, states: States, change: np.ndarray) -> None:
        """Lower every action's value on `states` by about `change` [n], in reward units."""
        if not (unit := self.scale[UNIT]):
            return
        # A change of level is exact, and leaves the outputs near zero.
        level = change.mean() * self.rule.normalises
        self.scale[[OFFSET, MEAN]] -= level / unit, level
        rest, layers = torch.tensor((change - level) / unit), self._output_layers
        if not layers:
            for network in self.networks:
                distil(network, self.inputs, states, rest)
            return
        rows, passes = enough_rows(len(rest), layers[0]), self._compiled_passes()
        states, rest = rows_of(states, rows), rest[rows]
        for network, layer in zip(self.networks, layers, strict=True):
            if passes:
                hidden = passes.hidden(network, self._checked(states))
            else:
                hidden = fed_to(layer, network, self.inputs, states)
            absorb(layer, hidden, rest)

    def compiled_policy(self, reader: Reader) -> Callable[[], int] | None:
        """The greedy policy as it is now, which later changes to this function do not affect."""
        if not self._has_compiled_forward():
            return None
        inputs = copy.copy(self.inputs)
        inputs.scaling = copy.deepcopy(inputs.scaling)
        return compiled_policy(self.networks[-1], inputs, reader)

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_backend": None, "_passes": None}

    def _has_compiled_forward(self) -> bool:
        is_wanted = self.wanted_backend != "autograd"
        return is_wanted and not self.inputs.has_images and is_packable(self.networks[-1])

    def _compiled_passes(self) -> CompiledPasses | None:
        if not self._has_compiled_forward():
            return None
        network: Any = self.online
        self._passes = self._passes or CompiledPasses(network, self.inputs)
        return self._passes

    def _checked(self, states: States) -> np.ndarray:
        values, counts = np.ascontiguousarray(states.values, np.float32), self.inputs.counts
        check_values(values, len(counts), np.arange(len(counts)), counts)
        return values

    def _backend_class(self) -> Callable[[Parts], Backend]:
        wanted = self.wanted_backend
        if wanted != "autograd" and can_compile(self.online, self.inputs, self.optimizer):
            return CompiledBackend
        if wanted == "compiled":
            raise InputError(
                "agent.backend: compiled needs a ReLU MLP with Adam or AdamW on the CPU."
            )
        return (
            Bfloat16Backend
            if wanted == "auto" and gains_from_bfloat16(self.online)
            else AutogradBackend
        )
