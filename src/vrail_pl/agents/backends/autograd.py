"""The back end that serves any module, optimiser and device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.jit import handle
from vrail_pl.agents import td_kernels
from vrail_pl.agents.backends.protocol import Parts
from vrail_pl.agents.networks import Dueling
from vrail_pl.agents.output_layer import output_layers
from vrail_pl.features.task import States


class AutogradBackend:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._learning = handle(parts.learning)
        self._networks = [x for x in (parts.online, parts.target, parts.average) if x is not None]
        # Dropout and batch normalisation must be on for the update alone.
        self._has_modes = any(not _ignores_mode(module) for module in parts.online.modules())
        self._is_dueling = any(isinstance(module, Dueling) for module in parts.online.modules())
        self._output_layers = output_layers(self._networks, parts.inputs)

    @contextmanager
    def holding_weights(self) -> Iterator[None]:
        self.parts.target.eval()
        self.parts.online.eval()
        yield
        self.parts.online.train()

    def evaluate(self) -> None:
        buffer, online = self.parts.buffer, self.parts.online
        with torch.inference_mode():
            q_values = online(*self.parts.inputs(buffer.reader.current(), online))
        self.parts.learning.q_newest[:] = q_values.numpy(force=True)

    def learn(self, updates: int, target_rate: float, average_rate: float) -> None:
        if updates and self.parts.learning.rule.normalises:
            self._rescale(*td_kernels.normalise(self._learning))
        for _ in range(updates):
            self._update()
        for follower, rate in (self.parts.target, target_rate), (self.parts.average, average_rate):
            if follower is not None and rate:
                self._move(follower, rate)

    def set_learning_rate(self, rate: float) -> None:
        for group in self.parts.optimizer.param_groups:
            group["lr"] = rate

    def _batch_arguments(self, states: States) -> list[torch.Tensor]:
        return self.parts.inputs(states, self.parts.online)

    def _batch_outputs(self, network: nn.Module, arguments: list[torch.Tensor]) -> torch.Tensor:
        return network(*arguments)

    def _update(self) -> None:
        _, online, target, _, optimizer, max_grad_norm, buffer, learning = self.parts
        rows = np.arange(len(learning.slots))
        td_kernels.draw_batch(buffer.handle, self._learning)
        with torch.no_grad():
            next_inputs = self._batch_arguments(buffer.states(learning.next_slots))
            learning.next_q_target[:] = self._batch_outputs(target, next_inputs).numpy(force=True)
            if learning.rule.double:
                learning.next_q_online[:] = self._batch_outputs(online, next_inputs).numpy(
                    force=True
                )
        if self._has_modes:
            online.train()
        q_values = self._batch_outputs(online, self._batch_arguments(buffer.states(learning.slots)))
        if self._has_modes:
            online.eval()
        learning.q_online[:] = q_values.numpy(force=True)
        td_kernels.backpropagate_loss(buffer.handle, self._learning)
        gradient = np.zeros_like(learning.next_q_target)
        gradient[rows, learning.actions] = learning.q_gradient
        q_values.backward(torch.from_numpy(gradient).to(q_values.device))
        if max_grad_norm:
            nn.utils.clip_grad_norm_(online.parameters(), max_grad_norm)
        optimizer.step()
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    @torch.no_grad()
    def _rescale(self, factor: float, shift: float) -> None:
        for layer in self._output_layers:
            layer.weight.mul_(factor)
            layer.bias.mul_(factor)[-1 if self._is_dueling else 0 :].add_(shift)

    @torch.no_grad()
    def _move(self, follower: nn.Module, rate: float) -> None:
        online = self.parts.online
        torch._foreach_lerp_(list(follower.parameters()), list(online.parameters()), rate)
        for statistic, current in zip(follower.buffers(), online.buffers(), strict=True):
            statistic.copy_(current)


def _ignores_mode(module: nn.Module) -> bool:
    plain = (nn.Sequential, nn.Linear, nn.Conv2d, nn.Flatten, nn.ReLU, nn.Tanh, nn.LayerNorm)
    return type(module) in plain or type(module).__module__ == Dueling.__module__
