"""The paper's solver: full-batch steps of a fresh Adam, from the last weights."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.config.potential import EstimatorSettings
from vrail_pl.estimators.forms import Form
from vrail_pl.replay.distinct_kernels import grouped_rows

Encoder = Callable[[np.ndarray], torch.Tensor]


def descend(
    form: nn.Module,
    encode: Encoder,
    values: np.ndarray,
    targets: np.ndarray,
    settings: EstimatorSettings,
) -> np.ndarray:
    """Lower the mean squared error of `form` on `values` [n, features]. Returns its outputs [n]."""
    if not isinstance(form, Form):
        x = encode(values)
        wanted = x.new_tensor(targets)
        return _stepped(form, x, lambda: _backpropagate(form, x, wanted), settings)
    # Copies of a state have the gradient of one that weighs as much, with their mean target.
    firsts, groups = grouped_rows(values, np.arange(len(values)))
    x = encode(values[firsts])
    copies, sums = (x.new_tensor(2 * np.bincount(groups, w) / len(groups)) for w in (None, targets))

    @torch.no_grad()
    def set_gradient() -> None:
        form.weights.grad = form.gradient(x, copies * form(x) - sums)

    return _stepped(form, x, set_gradient, settings)[groups]


def _stepped(
    form: nn.Module, x: torch.Tensor, set_gradients: Callable[[], None], settings: EstimatorSettings
) -> np.ndarray:
    optimizer = torch.optim.Adam(form.parameters(), lr=settings.learning_rate, fused=True)
    for _ in range(settings.epochs):
        set_gradients()
        optimizer.step()
    form.zero_grad()
    with torch.no_grad():
        return form(x).numpy(force=True)


@torch.enable_grad()
def _backpropagate(form: nn.Module, x: torch.Tensor, targets: torch.Tensor) -> None:
    form.zero_grad()
    fitted = form(x)
    if fitted.shape != targets.shape:
        raise InputError(f"A form must map x to shape [n], not to {list(fitted.shape)}.")
    nn.functional.mse_loss(fitted, targets).backward()
