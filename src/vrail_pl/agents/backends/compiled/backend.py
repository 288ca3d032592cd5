"""The compiled back end, as the agent sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.jit import bind, handle
from vrail_pl.agents.backends.compiled import adam, layout
from vrail_pl.agents.backends.compiled import learning as kernels
from vrail_pl.agents.backends.compiled.packing import PackedMlp, is_packable
from vrail_pl.agents.backends.protocol import Parts
from vrail_pl.agents.inputs import Inputs
from vrail_pl.features.reading import Reader

_MOST_CACHED_VALUES = 1 << 22
_MOMENTS = {layout.FIRST_MOMENT: "exp_avg", layout.SECOND_MOMENT: "exp_avg_sq"}


def can_compile(network: nn.Module, inputs: Inputs, optimizer: torch.optim.Optimizer) -> bool:
    group, *other_groups = optimizer.param_groups
    return (
        is_packable(network)
        and not inputs.has_images
        and type(optimizer) in (torch.optim.Adam, torch.optim.AdamW)
        and (group["decoupled_weight_decay"] or not group["weight_decay"])
        and not (other_groups or group["amsgrad"] or group["maximize"])
        and len(group["params"]) == len(list(network.parameters()))
    )


def compiled_policy(network: Any, inputs: Inputs, reader: Reader) -> Callable[[], int]:
    packed = PackedMlp(network, inputs, batch_size=1)
    packed.load(layout.ONLINE, network.parameters())
    slots, q_values = np.zeros(1, np.int64), np.zeros((1, len(reader.mask)), np.float32)
    policy = kernels.Policy(packed.handle, reader.values[None], reader.mask, slots, q_values)
    return bind(kernels.act_greedily, (handle(policy),))


class CompiledBackend:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        batch_size, n_actions = parts.learning.next_q_target.shape
        network: Any = parts.online
        self._packed = PackedMlp(network, parts.inputs, batch_size)
        states = parts.buffer.ring.cells or parts.buffer.capacity
        lines = 1 << (min(states, _MOST_CACHED_VALUES // n_actions) - 1).bit_length()
        self._learner = kernels.Learner(
            ring=parts.buffer.handle,
            learning=handle(parts.learning),
            mlp=self._packed.handle,
            adam=np.zeros(len(adam.Adam._fields)),
            counters=np.zeros(2, np.int64),
            cached_q=np.zeros((lines, n_actions), np.float32),
            cached_tags=np.full(lines, -1, np.int64),
            missed_slots=np.zeros(batch_size, np.int64),
            missed_rows=np.zeros(batch_size, np.int64),
            missed_q=np.zeros((batch_size, n_actions), np.float32),
        )
        learner = handle(self._learner)
        self.evaluate = bind(kernels.evaluate, (learner,))
        self.learn = bind(kernels.learn, (learner,), 0, 0.0, 0.0)

    @contextmanager
    def holding_weights(self) -> Iterator[None]:
        parameters = list(self.parts.online.parameters())
        states = [self.parts.optimizer.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["step"] = torch.tensor(0.0)
                state.update({name: torch.zeros_like(parameter) for name in _MOMENTS.values()})
        tensors: dict[int, list[Any]] = {
            layout.ONLINE: parameters,
            layout.TARGET: list(self.parts.target.parameters()),
            **{copy: [state[name] for state in states] for copy, name in _MOMENTS.items()},
        }
        if self.parts.average is not None:
            tensors[layout.AVERAGE] = list(self.parts.average.parameters())
        for copy, group in tensors.items():
            self._packed.load(copy, group)
        counters = self._learner.counters
        counters[kernels.ADAM_STEPS] = states[0]["step"]
        counters[kernels.TARGET_VERSION] += 1
        self.set_learning_rate(self.parts.optimizer.param_groups[0]["lr"])
        yield
        for copy, group in tensors.items():
            self._packed.unload(copy, group)
        for state in states:
            state["step"].fill_(counters[kernels.ADAM_STEPS])

    def set_learning_rate(self, rate: float) -> None:
        group, clipping = self.parts.optimizer.param_groups[0], self.parts.max_grad_norm or 0
        group["lr"] = rate
        self._learner.adam[:] = rate, *group["betas"], group["eps"], group["weight_decay"], clipping
