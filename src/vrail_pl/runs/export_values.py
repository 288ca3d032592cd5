"""A run's agent and potential, in tensor operations that can be exported."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.agents.tabular import TabularAgent
from vrail_pl.estimators.frozen import PotentialModule
from vrail_pl.features.feature import Feature, category_counts, column_offsets, locate
from vrail_pl.training.loop import BiLevelLoop


def agent_module(agent: Any) -> nn.Module:
    """From values, images and a mask to scores, whose best is the action, and to Q′."""
    if isinstance(agent, DQNAgent):
        return _Network(agent)
    if isinstance(agent, TabularAgent):
        return _Table(agent)
    raise InputError(f"Only DQNAgent and TabularAgent can be exported, not {type(agent).__name__}.")


def potential_module(loop: BiLevelLoop) -> nn.Module:
    """From values to the Φ that the agent's rewards were shaped with."""
    features = loop.agent.task.features
    if potential := loop.potential():
        return PotentialModule(potential, features)
    own: Any = loop.estimator
    encoding = _Encoding(own.features, features, own.center.numpy(), own.scale.numpy())
    return nn.Sequential(encoding, copy.deepcopy(own.form))


class _Encoding(nn.Module):
    """From the values of the `offered` features to x over the `wanted` ones."""

    positions: Tensor
    labels: Tensor
    center: Tensor
    scale: Tensor

    def __init__(
        self, wanted: Sequence[Feature], offered: Sequence[Feature], *scaling: np.ndarray
    ) -> None:
        super().__init__()
        owners = np.repeat(np.arange(len(wanted)), [feature.width for feature in wanted])
        labels = np.arange(len(owners)) - column_offsets(wanted)[owners]
        labels[category_counts(wanted)[owners] == 0] = -1
        self.register_buffer("positions", torch.from_numpy(locate(wanted, offered)[owners]))
        self.register_buffer("labels", torch.tensor(labels, dtype=torch.float32))
        for name, array in zip(("center", "scale"), scaling, strict=True):
            self.register_buffer(name, torch.from_numpy(array[owners]))

    def forward(self, values: Tensor) -> Tensor:
        columns = values.index_select(1, self.positions)
        scaled = (columns - self.center) / self.scale
        return torch.where(self.labels < 0, scaled, (columns == self.labels).to(scaled.dtype))


class _Network(nn.Module):
    def __init__(self, agent: DQNAgent) -> None:
        super().__init__()
        inputs, scaling = agent.values.inputs, agent.scaling
        center, scale = scaling.center[inputs.positions], scaling.scale[inputs.positions]
        self.encoding = None
        if inputs.features:
            self.encoding = _Encoding(inputs.features, agent.task.features, center, scale)
        network: Any = copy.deepcopy(agent.policy_network)
        self.network = network.to("cpu", memory_format=torch.contiguous_format)
        self.in_reward_units = agent.values.in_reward_units

    def forward(
        self, values: Tensor, images: list[Tensor], allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        x = [self.encoding(values)] if self.encoding else []
        outputs = self.network(*x, *(image.float() * (1 / 255) for image in images))
        return outputs, self.in_reward_units(outputs, allowed)


class _Table(nn.Module):
    table: Tensor
    strides: Tensor

    def __init__(self, agent: TabularAgent) -> None:
        super().__init__()
        counts = category_counts(agent.task.features)
        self.register_buffer("table", agent.table.clone())
        self.register_buffer("strides", torch.from_numpy(counts.prod() // counts.cumprod()))

    def forward(self, values: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
        rows = self.table.index_select(0, (values.long() * self.strides).sum(dim=1))
        return rows, rows
