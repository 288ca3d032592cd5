"""What the DQN agent asks of a back end, and the one that uses autograd."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.jit import handle
from vrail_pl.agents import td_kernels
from vrail_pl.agents.networks import Inputs
from vrail_pl.agents.td_kernels import Learning
from vrail_pl.replay.buffer import ReplayBuffer


class Parts(NamedTuple):
    inputs: Inputs
    online: nn.Module
    target: nn.Module
    optimizer: torch.optim.Optimizer
    max_grad_norm: float | None
    buffer: ReplayBuffer
    learning: Learning


class Backend(Protocol):
    parts: Parts

    def holding_weights(self) -> AbstractContextManager[None]:
        """Every other method is called inside this; the torch tensors are current outside it."""

    def act(self, epsilon: float, /) -> int: ...

    def learn(self, updates: int, /) -> None: ...

    def move_target(self, tau: float) -> None: ...

    def set_learning_rate(self, rate: float) -> None: ...

    def rescale(self) -> None:
        """Take up a change to the inputs' scaling."""


class AutogradBackend:
    """Serves any module, optimiser and device."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._kernel_arguments = parts.buffer.handle, handle(parts.learning)
        # Dropout and batch normalisation must be on for the update alone.
        self._has_modes = any(not _ignores_mode(module) for module in parts.online.modules())

    @contextmanager
    def holding_weights(self) -> Iterator[None]:
        self.parts.target.eval()
        self.parts.online.eval()
        yield
        self.parts.online.train()

    def act(self, epsilon: float) -> int:
        action = td_kernels.explore(*self._kernel_arguments, epsilon)
        if action >= 0:
            return action
        parts = self.parts
        with torch.inference_mode():
            q_values = parts.online(*parts.inputs(parts.buffer.reader.current()))
        parts.learning.q_newest[:] = q_values.numpy(force=True)
        return td_kernels.exploit(*self._kernel_arguments)

    def learn(self, updates: int) -> None:
        inputs, online, target, optimizer, max_grad_norm, buffer, learning = self.parts
        rows = np.arange(len(learning.slots))
        for _ in range(updates):
            td_kernels.draw_batch(*self._kernel_arguments)
            with torch.no_grad():
                next_inputs = inputs(buffer.states(learning.next_slots))
                learning.next_q_target[:] = target(*next_inputs).numpy(force=True)
                if learning.double:
                    learning.next_q_online[:] = online(*next_inputs).numpy(force=True)
            if self._has_modes:
                online.train()
            q_values = online(*inputs(buffer.states(learning.slots)))
            if self._has_modes:
                online.eval()
            learning.q_taken[:] = q_values.numpy(force=True)[rows, learning.actions]
            td_kernels.backpropagate_loss(*self._kernel_arguments)
            gradient = np.zeros_like(learning.next_q_target)
            gradient[rows, learning.actions] = learning.q_gradient
            q_values.backward(torch.from_numpy(gradient).to(q_values.device))
            if max_grad_norm:
                nn.utils.clip_grad_norm_(online.parameters(), max_grad_norm)
            optimizer.step()
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    parameter.grad = None

    def move_target(self, tau: float) -> None:
        online, target = self.parts.online, self.parts.target
        with torch.no_grad():
            for kept, source in zip(target.parameters(), online.parameters(), strict=True):
                kept.lerp_(source, tau)
            for statistic, current in zip(target.buffers(), online.buffers(), strict=True):
                statistic.copy_(current)

    def set_learning_rate(self, rate: float) -> None:
        for group in self.parts.optimizer.param_groups:
            group["lr"] = rate

    def rescale(self) -> None:
        pass


def _ignores_mode(module: nn.Module) -> bool:
    plain = (nn.Sequential, nn.Linear, nn.Conv2d, nn.Flatten, nn.ReLU, nn.Tanh, nn.LayerNorm)
    return type(module) in plain or type(module).__module__ == Inputs.__module__
