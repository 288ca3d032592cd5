"""Evaluating a form of the user's own, which cannot be frozen into a `Potential`."""

import copy
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from vrail_pl.features import feature as named
from vrail_pl.features.feature import Feature


class CustomPotential:
    """The `PotentialFunction` of a copy of `form`.

    Args:
        form: Maps the encoding of `own` to Φ.
        own: Its features, with their scaling.
        features: Those of the values that it will be given, which include `own`.
    """

    def __init__(
        self, form: nn.Module, own: Sequence[Feature], features: Sequence[Feature]
    ) -> None:
        self._positions = named.locate(own, features)
        self._form = copy.deepcopy(form).cpu().eval()
        self._counts, self._scaling = named.category_counts(own), named.scaling_of(own)
        self._remembered = lru_cache(1 << 16)(self._at_bytes)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(values[:, self._positions], axis=0, return_inverse=True)
        return self._of_own_values(distinct)[inverse]

    def at(self, values: np.ndarray) -> float:
        return self._remembered(values.tobytes())

    def _at_bytes(self, values: bytes) -> float:
        return float(
            self._of_own_values(np.frombuffer(values, np.float32)[None, self._positions])[0]
        )

    @torch.no_grad()
    def _of_own_values(self, values: np.ndarray) -> np.ndarray:
        x = torch.tensor(named.encode(values, self._counts, *self._scaling))
        return torch.cat([self._form(chunk) for chunk in x.split(4096)]).numpy()
