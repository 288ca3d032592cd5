"""The DL stage: fit an interpretable function of the features to values."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.averages import r_squared
from vrail_pl._utils.clock import step_clock
from vrail_pl._utils.errors import InputError, TrainingError
from vrail_pl._utils.lightning import LightningModule
from vrail_pl.config import references
from vrail_pl.config.potential import EstimatorSettings
from vrail_pl.estimators.forms import FORMS, Form
from vrail_pl.features import feature as named
from vrail_pl.features.feature import Feature
from vrail_pl.shaping.potential import Potential, PotentialFunction, check_values


class PotentialEstimator(LightningModule):
    """Maps values [n, features] (a category's position, or an unscaled number) to Φ [n].

    A plain name among `features` is a continuous feature. `settings` are those of a config's
    `potential` group; `form` may also be a function from the features to a module.

    Alone under a `Trainer` it takes batches of (values, targets) and fits once an epoch, to all.
    """

    center: torch.Tensor
    scale: torch.Tensor
    fits: torch.Tensor

    def __init__(self, features: Sequence[Feature | str], **settings: Any) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = EstimatorSettings.checked(settings)
        self.features = tuple(Feature(name=f) if isinstance(f, str) else f for f in features)
        named.check_unique(self.features)
        self._counts = named.category_counts(self.features)
        make_form = FORMS.get(self.settings.form) or references.resolve(self.settings.form)
        self.form: nn.Module = make_form(self.features).double()
        if self.settings.chosen_solver == "ridge" and not isinstance(self.form, Form):
            raise InputError("A custom form has no closed-form solution. Use solver: gradient.")
        self.register_buffer("center", torch.zeros(len(self.features), dtype=torch.float64))
        self.register_buffer("scale", torch.ones(len(self.features), dtype=torch.float64))
        self.register_buffer("fits", torch.tensor(0))
        self._kept = torch.zeros(0, len(self.features) + 1, dtype=torch.float64)
        self.last_fit: Potential | None = None  # before the step towards it
        self._epoch_batches: list[Sequence[torch.Tensor]] = []

    def forward(self, values: torch.Tensor | np.ndarray) -> torch.Tensor:
        return self.form(self._encode(self._checked(values)))

    def fit(self, values: Any, targets: Any, step: float = 1.0) -> dict[str, float]:
        """Move `step` of the way to the best fit. Returns that fit's `r2` and `rmse`."""
        values = self._checked(values)
        targets = torch.as_tensor(targets).to(self.center, copy=True).flatten()
        if len(targets) != len(values) or not len(targets):
            raise InputError(f"There are {len(targets)} targets for {len(values)} states.")
        if not (np.isfinite(values).all() and targets.isfinite().all()):
            raise InputError("The values and targets to fit must be finite.")
        if size := self.settings.kept_states:
            # Earlier fits' states stay in, with the targets that they had then.
            rows = torch.column_stack([torch.tensor(values), targets.cpu()])
            self._kept = torch.cat([self._kept, rows])[-size:]
            values, targets = self._kept[:, :-1].numpy(), self._kept[:, -1].to(self.center)
        if not self.fits:
            # Frozen from here on, so that the weights of different cycles mean the same.
            center, scale = named.measure_scaling(values, self._counts)
            self.center.copy_(torch.from_numpy(center))
            self.scale.copy_(torch.from_numpy(scale))
        x = self._encode(values)
        before = [parameter.detach().clone() for parameter in self.form.parameters()]
        if isinstance(self.form, Form) and self.settings.chosen_solver == "ridge":
            self.form.solve(x, targets, self.settings.ridge)
        else:
            self._descend(x, targets)
        with torch.no_grad():
            fitted, wanted = self.form(x).numpy(force=True), targets.numpy(force=True)
            self.last_fit = self.potential()
            for parameter, old in zip(self.form.parameters(), before, strict=True):
                parameter.lerp_(old, 1 - step)
        if not np.isfinite(fitted).all():
            raise TrainingError("The potential's fit is not finite. Lower potential.learning_rate.")
        self.fits += 1
        return {
            "r2": r_squared(fitted, wanted),
            "rmse": float(np.mean((fitted - wanted) ** 2) ** 0.5),
        }

    def potential(self, gamma: float = 0.99) -> Potential | None:
        """A frozen copy that can be saved. A custom form has none."""
        if not isinstance(self.form, Form):
            return None
        scaling = zip(self.features, self.center.tolist(), self.scale.tolist(), strict=True)
        features = tuple(f.model_copy(update={"center": c, "scale": s}) for f, c, s in scaling)
        return Potential(features, *self.form.polynomial(), gamma=gamma)

    def over(self, features: Sequence[Feature]) -> PotentialFunction:
        """The present Φ as a function of the values of `features`."""
        potential = self.potential()
        return potential.over(features) if potential else _ModulePotential(self, features)

    def get_extra_state(self) -> torch.Tensor:
        return self._kept

    def set_extra_state(self, state: torch.Tensor) -> None:
        self._kept = state.cpu()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return step_clock()

    def training_step(self, batch: Sequence[torch.Tensor], batch_idx: int) -> None:
        self._epoch_batches.append(batch)
        clock: Any = self.optimizers()
        clock.step()

    def on_train_epoch_end(self) -> None:
        if self._epoch_batches:
            values, targets = map(torch.cat, zip(*self._epoch_batches, strict=True))
            self._epoch_batches.clear()
            self.log_dict(self.fit(values, targets))

    def _checked(self, values: torch.Tensor | np.ndarray) -> np.ndarray:
        array = values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)
        check_values(array, len(self.features), np.arange(len(self.features)), self._counts)
        return array

    def _encode(self, values: np.ndarray) -> torch.Tensor:
        scaling = self.center.numpy(force=True), self.scale.numpy(force=True)
        return torch.tensor(named.encode(values, self._counts, *scaling), device=self.center.device)

    def _descend(self, x: torch.Tensor, targets: torch.Tensor) -> None:
        """As in the paper: full batches, with a fresh Adam that starts from the last weights."""
        optimizer = torch.optim.Adam(self.form.parameters(), lr=self.settings.learning_rate)
        for _ in range(self.settings.epochs):
            fitted = self.form(x)
            if fitted.shape != targets.shape:
                raise InputError(f"A form must map x to shape [n], not to {list(fitted.shape)}.")
            nn.functional.mse_loss(fitted, targets).backward()
            optimizer.step()
            optimizer.zero_grad()


class _ModulePotential:
    """The `PotentialFunction` of a custom form."""

    def __init__(self, estimator: PotentialEstimator, features: Sequence[Feature]) -> None:
        self._positions = named.locate(estimator.features, features)
        self._form = copy.deepcopy(estimator.form).cpu().eval()
        self._counts = named.category_counts(estimator.features)
        self._scaling = [x.numpy(force=True).copy() for x in (estimator.center, estimator.scale)]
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
