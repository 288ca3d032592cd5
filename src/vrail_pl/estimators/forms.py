"""The paper's two forms. Any module that maps x [n, columns] to [n] can take their place."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.estimators.ridge import ridge
from vrail_pl.features.feature import Feature, check_quadratic_size

# Ridge solves one equation for each weight or for each state, whichever are fewer.
MAX_EQUATIONS = 8192
_CHUNK = 2048


class Form(nn.Module):
    """A form that is linear in its weights, so ridge regression can solve for them."""

    degree: int

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        # One-hot groups can express the lower terms themselves. Otherwise x gains a final 1.
        self.has_one = not all(feature.labels for feature in features)
        columns = sum(feature.width for feature in features) + self.has_one
        self.weights = nn.Parameter(torch.zeros([columns] * self.degree, dtype=torch.float64))

    def solve(self, x: torch.Tensor, targets: torch.Tensor, penalty: float) -> None:
        """Minimise the mean squared error plus `penalty` times the sum of squared weights."""
        x = self._extended(x)
        n_terms = math.comb(x.shape[1] + self.degree - 1, self.degree)
        if min(n_terms, len(x)) > MAX_EQUATIONS:
            raise InputError(
                f"Ridge cannot fit {n_terms:,} weights to {len(x):,} states. Use at most "
                f"{MAX_EQUATIONS:,} states, fewer features, or the gradient solver."
            )
        if n_terms <= len(x):
            chunks = zip(x.split(_CHUNK), targets.split(_CHUNK), strict=True)
            weights = self._from_terms(ridge(((self._terms(a), b) for a, b in chunks), penalty))
        else:
            gram = (x @ x.T).pow_(self.degree)
            gram.diagonal().add_(penalty * len(x))
            weighted = x.T * torch.linalg.solve(gram, targets)
            weights = weighted @ x if self.degree == 2 else weighted.sum(dim=1)
        with torch.no_grad():
            self.weights.copy_(weights)

    def polynomial(self) -> tuple[float, np.ndarray, np.ndarray | None]:
        """The constant, linear and quadratic weights."""
        raise NotImplementedError

    def _extended(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.pad(x, (0, 1), value=1.0) if self.has_one else x

    def _terms(self, x: torch.Tensor) -> torch.Tensor:
        return x

    def _from_terms(self, solution: torch.Tensor) -> torch.Tensor:
        return solution


class Linear(Form):
    """wᵀx"""

    degree = 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self._extended(x) @ self.weights

    def polynomial(self) -> tuple[float, np.ndarray, None]:
        w = self.weights.numpy(force=True).copy()
        return (float(w[-1]), w[:-1], None) if self.has_one else (0.0, w, None)


class Quadratic(Form):
    """xᵀWx"""

    degree = 2

    def __init__(self, features: Sequence[Feature]) -> None:
        check_quadratic_size(features)
        super().__init__(features)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self._extended(x)
        return (x @ self.weights * x).sum(dim=1)

    def polynomial(self) -> tuple[float, np.ndarray, np.ndarray]:
        w = self.weights.numpy(force=True).copy()
        if self.has_one:
            return float(w[-1, -1]), w[-1, :-1] + w[:-1, -1], w[:-1, :-1]
        return 0.0, np.zeros(len(w)), w

    def _terms(self, x: torch.Tensor) -> torch.Tensor:
        rows, columns, factors = self._upper_triangle()
        return x[:, rows] * x[:, columns] * factors

    def _from_terms(self, solution: torch.Tensor) -> torch.Tensor:
        rows, columns, factors = self._upper_triangle()
        weights = torch.zeros_like(self.weights)
        weights[rows, columns] = weights[columns, rows] = solution / factors
        return weights

    def _upper_triangle(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Each pair once. The factor √2 keeps the penalty that of the whole symmetric matrix."""
        rows, columns = torch.triu_indices(*self.weights.shape).to(self.weights.device)
        return rows, columns, (1.0 + (rows != columns).double()).sqrt()


FORMS = {"linear": Linear, "quadratic": Quadratic}
