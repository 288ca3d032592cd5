"""Appendix C's self-attention estimator, as a `potential.form`."""

from collections.abc import Sequence

import torch
from torch import nn

from vrail_pl.features.feature import Feature


class SelfAttention(nn.Module):
    """Each feature is one token, which gives the softmax the axis that a flat vector lacks."""

    def __init__(self, features: Sequence[Feature], width: int = 8) -> None:
        super().__init__()
        self.widths = [feature.width for feature in features]
        self.embeddings = nn.ModuleList(nn.Linear(columns, width) for columns in self.widths)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.readout = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.readout.weight)  # The potential starts at zero, like the others.

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = zip(self.embeddings, x.split(self.widths, dim=1), strict=True)
        tokens = torch.stack([embed(part) for embed, part in parts], dim=1)  # [n, features, width]
        attended = nn.functional.scaled_dot_product_attention(
            *self.query_key_value(tokens).chunk(3, dim=2)
        )
        return self.readout(tokens + attended).sum(dim=(1, 2))
