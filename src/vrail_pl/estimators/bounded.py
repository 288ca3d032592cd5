"""The default form: linear, over the features that a quick fit can afford."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from vrail_pl.config.potential import Penalties
from vrail_pl.estimators.design import Design, Sample
from vrail_pl.estimators.forms import rescaled
from vrail_pl.estimators.selection import affordable, best_features
from vrail_pl.features import feature as named
from vrail_pl.features.feature import Feature
from vrail_pl.shaping.potential import Potential


class BoundedLinear(nn.Module):
    """Maps values [n, features] to Φ [n]. Each `solve` chooses the features and their scaling anew.

    Args:
        features: What Φ may depend on.
    """

    center: torch.Tensor
    scale: torch.Tensor

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        self.features = tuple(features)
        self._counts, self._offsets = (
            named.category_counts(features),
            named.column_offsets(features),
        )
        # One for each column of x, and last the constant.
        self.weights = nn.Parameter(torch.zeros(self._offsets[-1] + 1, dtype=torch.float64))
        self.register_buffer("center", torch.zeros(len(features), dtype=torch.float64))
        self.register_buffer("scale", torch.ones(len(features), dtype=torch.float64))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        is_label = torch.as_tensor(self._counts > 0, device=values.device)
        columns = torch.as_tensor(self._offsets[:-1], device=values.device)
        weights = self.weights[columns + torch.where(is_label, values, 0).long()]
        scaled = torch.where(is_label, 1, (values - self.center) / self.scale)
        return (weights * scaled).sum(dim=1) + self.weights[-1]

    @torch.no_grad()
    def solve(
        self, values: np.ndarray, wanted: np.ndarray, penalties: Penalties
    ) -> tuple[Potential, np.ndarray]:
        """As `Additive.solve`, with a straight line for each number."""
        sample = Sample(values, self._counts)
        chosen = best_features(sample, wanted[:, 0])
        center, scale = np.zeros(len(self._counts)), np.ones(len(self._counts))
        numbers = [feature for feature in chosen if not self._counts[feature]]
        center[numbers], scale[numbers] = named.measure_scaling(
            values[:, numbers], self._counts[numbers]
        )
        blocks = (
            sample.curve(f, 0, 0.0, penalties.main)
            if self._counts[f]
            else sample.slope(f, center[f], scale[f], penalties.main)
            for f in chosen
        )
        design = Design(affordable(blocks), len(values))
        solution = design.fit(wanted)
        weights = np.zeros((len(self.weights), wanted.shape[1]))
        for block, span in zip(design.blocks, design.spans, strict=True):
            weights[self._offsets[block.features[0]] + block.cells] = solution[span]
        weights[-1] = solution[-1]
        for own, new in (self.weights, weights[:, -1]), (self.center, center), (self.scale, scale):
            own.copy_(torch.from_numpy(new))
        return self._potential(weights[:, 0]), design.predict(solution[:, :1])[:, 0]

    def potential(self) -> Potential:
        return self._potential(self.weights.numpy(force=True).astype(float))

    def _potential(self, weights: np.ndarray) -> Potential:
        features = rescaled(self.features, self.center, self.scale)
        return Potential(features, float(weights[-1]), weights[:-1].copy())
