"""A frozen potential in torch, for tracing and export."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from vrail_pl.estimators.additive import term_values
from vrail_pl.features import feature as named
from vrail_pl.features.feature import Feature
from vrail_pl.shaping.potential import Potential


class PotentialModule(nn.Module):
    """Maps float32 values [n, features] to Φ [n], with no control flow that depends on them.

    Args:
        potential: Of any form.
        features: Those of the values, which include the potential's.
    """

    def __init__(self, potential: Potential, features: Sequence[Feature]) -> None:
        super().__init__()
        bound = potential.over(features)
        self.constant, self._terms = float(potential.constant), nn.ModuleList()
        for term in potential.terms or ():
            knots = [knots - bound.shifts[feature] for feature, knots in term.axes]
            self._terms.append(_Term(bound.positions[list(term.features)], knots, term.table))
        if len(potential.linear):
            self._terms.append(_Polynomial(potential, bound.positions, bound.shifts))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        total = torch.full_like(values[:, 0], self.constant)
        for term in self._terms:
            total = total + term(values)
        return total


class _Term(nn.Module):
    def __init__(self, positions: np.ndarray, knots: list[np.ndarray], table: np.ndarray) -> None:
        super().__init__()
        self.positions = positions.tolist()
        _add_buffers(self, table=table, first=knots[0], last=knots[-1])

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        table, *knots = map(self.get_buffer, ("table", "first", "last"))
        return term_values([values[:, position] for position in self.positions], knots, table)


class _Polynomial(nn.Module):
    def __init__(self, potential: Potential, positions: np.ndarray, shifts: np.ndarray) -> None:
        super().__init__()
        own = potential.features
        owners = np.repeat(np.arange(len(own)), [feature.width for feature in own])
        center, scale = named.scaling_of(own)
        self.register_buffer("sources", torch.from_numpy(positions[owners]))
        self.register_buffer("is_label", torch.from_numpy(named.category_counts(own)[owners] > 0))
        self.is_quadratic = potential.quadratic is not None
        _add_buffers(
            self,
            labels=np.arange(len(owners)) - named.column_offsets(own)[owners],
            center=(center - shifts)[owners],
            scale=scale[owners],
            linear=potential.linear,
            quadratic=np.zeros(0) if potential.quadratic is None else potential.quadratic,
        )

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        own = self.get_buffer
        raw = values.index_select(1, own("sources"))
        scaled = (raw - own("center")) / own("scale")
        x = torch.where(own("is_label"), (raw == own("labels")).float(), scaled)
        slopes = own("linear") + x @ own("quadratic") if self.is_quadratic else own("linear")
        return (x * slopes).sum(dim=1)


def _add_buffers(module: nn.Module, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        module.register_buffer(name, torch.tensor(array, dtype=torch.float32))
