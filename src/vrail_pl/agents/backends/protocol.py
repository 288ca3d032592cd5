"""What a Q-function asks of a back end."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import torch
from torch import nn

from vrail_pl.agents.inputs import Inputs
from vrail_pl.agents.td_kernels import Learning
from vrail_pl.replay.buffer import ReplayBuffer


class Parts(NamedTuple):
    inputs: Inputs
    online: nn.Module
    target: nn.Module
    average: nn.Module | None
    optimizer: torch.optim.Optimizer
    max_grad_norm: float | None
    buffer: ReplayBuffer
    learning: Learning


class Backend(Protocol):
    parts: Parts

    def holding_weights(self) -> AbstractContextManager[None]:
        """Every other method is called inside this; the torch tensors are current outside it."""

    def evaluate(self) -> None:
        """Fill `q_newest` with the online network's outputs in the newest state."""

    def learn(self, updates: int, target_rate: float, average_rate: float, /) -> None:
        """Make `updates` updates, then move the target and the average that share of the way."""

    def set_learning_rate(self, rate: float) -> None: ...
