"""The paper's two forms. Any module that maps x [n, columns] to [n] can take their place."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.config.potential import Penalties
from vrail_pl.features.feature import Feature, Features, check_quadratic_size

# Ridge solves one equation for each weight or for each state, whichever are fewer.
MAX_EQUATIONS = 8192
_CHUNK = 2048


class Form(nn.Module):
    """A polynomial. It is linear in its weights, so ridge regression can solve for them."""

    degree: int

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        # One-hot groups can express the lower terms themselves. Otherwise x gains a final 1.
        self.has_one = not all(feature.labels for feature in features)
        self._groups = len(features)
        columns = sum(feature.width for feature in features) + self.has_one
        self.weights = nn.Parameter(torch.zeros([columns] * self.degree, dtype=torch.float64))

    @torch.no_grad()
    def solve(self, x: torch.Tensor, targets: torch.Tensor, penalties: Penalties) -> None:
        """Minimise the summed squared error plus the penalties on squared weights.

        The constant is free. A column's own weight is measured in the column's standard
        deviations, so a rare category loses no larger a share than a common one.
        """
        live = (x != x[0]).any(dim=0).nonzero()[:, 0]
        varying, level = x[:, live], targets.mean()
        spread = varying.std(dim=0, correction=0) if len(live) else x.new_ones(0)
        spread *= (penalties.main / penalties.other) ** 0.5
        n_terms = math.comb(len(live) + self.degree, self.degree) - 1
        if min(n_terms, len(x)) > MAX_EQUATIONS:
            raise InputError(
                f"Ridge cannot fit {n_terms:,} weights to {len(x):,} states. Use at most "
                f"{MAX_EQUATIONS:,} states, fewer features, or the additive form."
            )
        solver = self._solve_by_terms if n_terms <= len(x) else self._solve_by_states
        linear, quadratic = x.new_zeros(x.shape[1]), None
        linear[live], products = solver(varying, spread, targets - level, penalties.other)
        fitted = x @ linear
        if products is not None:
            quadratic = x.new_zeros(x.shape[1], x.shape[1])
            quadratic[live[:, None], live] = products
            fitted += (varying @ products * varying).sum(dim=1)
        self._assign(level - fitted.mean(), linear, quadratic)

    @torch.no_grad()
    def rescale(self, stretch: torch.Tensor, shift: torch.Tensor) -> None:
        """Keep the function as it is, when the old x is `stretch` times the new plus `shift`."""
        if self.has_one:
            for axis in range(self.degree):
                weights = self.weights.transpose(axis, -1)
                weights[..., -1] += weights[..., :-1] @ shift
                weights[..., :-1] *= stretch

    def gradient(self, x: torch.Tensor, slopes: torch.Tensor) -> torch.Tensor:
        """Of the weights, for a loss with these `slopes` [n] in the outputs at `x`."""
        x = self._extended(x)
        return slopes @ x if self.degree == 1 else (x.T * slopes) @ x

    def polynomial(self) -> tuple[float, np.ndarray, np.ndarray | None]:
        """The constant, linear and quadratic weights."""
        raise NotImplementedError

    def _assign(self, constant: torch.Tensor, linear: torch.Tensor, quadratic: Any) -> None:
        raise NotImplementedError

    def _extended(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.pad(x, (0, 1), value=1.0) if self.has_one else x

    def _solve_by_terms(
        self, x: torch.Tensor, spread: torch.Tensor, targets: torch.Tensor, penalty: float
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        width = x.shape[1]
        rows, columns = torch.triu_indices(*[width * (self.degree - 1)] * 2, device=x.device)
        # Each pair once. The factor √2 keeps the penalty that of the whole symmetric matrix.
        factors = (1.0 + (rows != columns).to(x)).sqrt()
        gram = moment = sums = x.new_zeros(())
        for part, wanted in zip(x.split(_CHUNK), targets.split(_CHUNK), strict=True):
            terms = torch.cat(
                [(part / spread).T, part.T[rows] * part.T[columns] * factors[:, None]]
            )
            gram, moment, sums = (
                gram + terms @ terms.T,
                moment + terms @ wanted,
                sums + terms.sum(1),
            )
        gram -= sums.outer(sums) / len(x)
        gram.diagonal().add_(penalty)
        solution = torch.linalg.solve(gram, moment)
        if self.degree == 1:
            return solution / spread, None
        products = x.new_zeros(width, width)
        products[rows, columns] = products[columns, rows] = solution[width:] / factors
        return solution[:width] / spread, products

    def _solve_by_states(
        self, x: torch.Tensor, spread: torch.Tensor, targets: torch.Tensor, penalty: float
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        standard = (x - x.mean(dim=0)) / spread
        gram = standard @ standard.T
        if self.degree == 2:
            gram += (x @ x.T).square_()
            gram -= gram.mean(dim=0)
            gram -= gram.mean(dim=1, keepdim=True)
        gram.diagonal().add_(penalty)
        duals = torch.linalg.solve(gram, targets)
        duals -= duals.mean()
        return duals @ standard / spread, (x.T * duals) @ x if self.degree == 2 else None


class Linear(Form):
    """wᵀx"""

    degree = 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self._extended(x) @ self.weights

    def polynomial(self) -> tuple[float, np.ndarray, None]:
        w = self.weights.numpy(force=True).astype(float)
        return (float(w[-1]), w[:-1], None) if self.has_one else (0.0, w, None)

    def _assign(self, constant: torch.Tensor, linear: torch.Tensor, quadratic: None) -> None:
        if self.has_one:
            self.weights.copy_(torch.cat([linear, constant[None]]))
        else:
            self.weights.copy_(linear + constant / self._groups)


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
        w = self.weights.numpy(force=True).astype(float)
        if self.has_one:
            return float(w[-1, -1]), w[-1, :-1] + w[:-1, -1], w[:-1, :-1]
        return 0.0, np.zeros(len(w)), w

    def _assign(
        self, constant: torch.Tensor, linear: torch.Tensor, quadratic: torch.Tensor
    ) -> None:
        if self.has_one:
            self.weights[:-1, :-1], self.weights[-1, -1] = quadratic, constant
            self.weights[-1, :-1] = self.weights[:-1, -1] = linear / 2
        else:
            self.weights.copy_(quadratic + linear.diag() + constant / self._groups**2)


def rescaled(features: Features, center: torch.Tensor, scale: torch.Tensor) -> Features:
    """`features`, with the scaling [features] that a form's weights are for."""
    return tuple(
        f if (f.center, f.scale) == (c, s) else f.model_copy(update={"center": c, "scale": s})
        for f, c, s in zip(features, center.tolist(), scale.tolist(), strict=True)
    )


FORMS: dict[Any, type[Form]] = {"linear": Linear, "quadratic": Quadratic}
