"""The DL stage: fit an interpretable function of the features to values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from vrail_pl._utils.averages import r_squared
from vrail_pl._utils.clock import step_clock
from vrail_pl._utils.errors import InputError, TrainingError
from vrail_pl._utils.lightning import LightningModule
from vrail_pl.config import references
from vrail_pl.config.potential import SOLVED_FORMS, EstimatorSettings
from vrail_pl.estimators.additive import Additive
from vrail_pl.estimators.bounded import BoundedLinear
from vrail_pl.estimators.custom import CustomPotential
from vrail_pl.estimators.descent import descend
from vrail_pl.estimators.forms import FORMS, Form, rescaled
from vrail_pl.features import feature as named
from vrail_pl.features.feature import Feature
from vrail_pl.shaping.potential import Potential, PotentialFunction, check_values

_DEFAULT = EstimatorSettings()
# These choose their terms at each fit, so they take values and not the encoding of them all.
_CHOOSING_FORMS = Additive, BoundedLinear

Batch = Sequence[torch.Tensor]


class PotentialEstimator(LightningModule):
    """Maps values [n, features] (a label's position, or an unscaled number) to Φ [n].

    Alone under a `Trainer` it takes batches of (values, targets), and fits once an epoch, to all
    of them. It logs `r2` and `rmse`, and with the prefixes `val_` and `test_` on held-out data.

    Args:
        features: Each is a `Feature`, its fields as a mapping, or the name of a number.
        form: "auto" (linear, over at most 32 features), "linear", "quadratic", "additive" (curves
            and pairs), or a function from the features to a module that maps their encoding
            [n, columns] to [n].
        solver: "ridge" solves in closed form. "gradient" is the paper's way, and the default for
            a form of your own.
        ridge: The penalty on squared weights, beside the mean squared error of `ridge_states`
            states. With more states it counts for less.
        ridge_states: See `ridge`. None stands for as many as are fitted.
        knots: The most knots in a curve of the additive form.
        pairs: The most surfaces in the additive form.
        epochs: The gradient solver's steps in each fit.
        learning_rate: The gradient solver's learning rate.
        kept_states: Fit to this many of the latest states, those of earlier fits included.
    """

    center: torch.Tensor
    scale: torch.Tensor
    fits: torch.Tensor

    def __init__(
        self,
        features: Sequence[str | dict[str, Any] | Feature],
        *,
        form: str | Callable[[Sequence[Feature]], nn.Module] = _DEFAULT.form,
        solver: Literal["ridge", "gradient"] | None = _DEFAULT.solver,
        ridge: float = _DEFAULT.ridge,
        ridge_states: int | None = _DEFAULT.ridge_states,
        knots: int = _DEFAULT.knots,
        pairs: int = _DEFAULT.pairs,
        epochs: int = _DEFAULT.epochs,
        learning_rate: float = _DEFAULT.learning_rate,
        kept_states: int | None = _DEFAULT.kept_states,
    ) -> None:
        given = locals()
        super().__init__()
        self.automatic_optimization = False
        self.settings = EstimatorSettings.checked({k: given[k] for k in dict(_DEFAULT)})
        form = self.settings.form
        self.features = tuple(map(_as_feature, features))
        named.check_unique(self.features)
        plain = [f.model_dump(mode="json", exclude_defaults=True) for f in self.features]
        # A checkpoint holds no code, so a form of the user's own is passed again when loading.
        is_known = form in SOLVED_FORMS
        stored_form = form if is_known else f"{references.UNNAMED}:form"
        self.save_hyperparameters(
            {**dict(self.settings), "features": plain, "form": stored_form}, logger=False
        )
        self._counts = named.category_counts(self.features)
        self.form: nn.Module
        if form == "auto":
            self.form = BoundedLinear(self.features)
        elif form == "additive":
            self.form = Additive(self.features, self.settings.knots, self.settings.pairs)
        else:
            self.form = references.resolve(FORMS.get(form, form))(self.features).double()
            if self.settings.chosen_solver == "ridge" and not isinstance(self.form, Form):
                raise InputError("A custom form has no closed-form solution. Use solver: gradient.")
        self.register_buffer("center", torch.zeros(len(self.features), dtype=torch.float64))
        self.register_buffer("scale", torch.ones(len(self.features), dtype=torch.float64))
        self.register_buffer("fits", torch.tensor(0))
        self._kept = torch.zeros(0, len(self.features) + 1, dtype=torch.float64)
        self.last_fit: Potential | None = None  # before the step towards it
        self._training_batches: list[Batch] = []
        self._scored_batches: dict[int, list[Batch]] = {}

    def forward(self, values: torch.Tensor | ArrayLike) -> torch.Tensor:
        """Φ [n]. Gradients reach the numbers among `values`, and a tensor keeps its precision."""
        checked = self._checked(values)
        tensor = values if isinstance(values, torch.Tensor) else torch.tensor(checked).double()
        inputs = tensor.to(self.center)
        out = self.form(inputs if isinstance(self.form, _CHOOSING_FORMS) else self._encode(inputs))
        return out.to(tensor.dtype) if tensor.is_floating_point() else out

    def fit(
        self, values: torch.Tensor | ArrayLike, targets: torch.Tensor | ArrayLike, step: float = 1.0
    ) -> dict[str, float]:
        """Move towards the best fit. Returns that fit's `r2` and `rmse`.

        Args:
            values: The states [n, features].
            targets: What each is worth [n].
            step: The share of the way to go. `last_fit` is always the fit itself.
        """
        states, wanted = self._checked(values), _as_array(targets).astype(float).ravel()
        if len(wanted) != len(states) or not len(wanted):
            raise InputError(f"There are {len(wanted)} targets for {len(states)} states.")
        if not (np.isfinite(states).all() and np.isfinite(wanted).all()):
            raise InputError("The values and targets to fit must be finite.")
        if size := self.settings.kept_states:
            # Earlier fits' states stay in, with the targets that they had then.
            rows = torch.from_numpy(np.column_stack([states, wanted]))
            self._kept = torch.cat([self._kept, rows])[-size:]
            states, wanted = self._kept[:, :-1].numpy(), self._kept[:, -1].numpy()
        if isinstance(self.form, _CHOOSING_FORMS):
            outputs = [wanted]
            if step < 1:
                # The terms differ from one fit to the next, so the blend of two is fitted as well.
                before = self.form.potential().over(self.features)(states)
                outputs.append(before + step * (wanted - before))
            penalties = self.settings.penalties(len(states))
            self.last_fit, fitted = self.form.solve(states, np.column_stack(outputs), penalties)
        else:
            fitted = self._fit_encoded(states, wanted, step)
        if not np.isfinite(fitted).all():
            raise TrainingError("The potential's fit is not finite. Lower potential.learning_rate.")
        self.fits += 1
        return _scores(fitted, wanted)

    def potential(self, gamma: float = 0.99) -> Potential | None:
        """A frozen copy that can be saved. A custom form has none.

        Args:
            gamma: The discount that the fitted values were learned with.
        """
        if isinstance(self.form, _CHOOSING_FORMS):
            return replace(self.form.potential(), gamma=gamma)
        if not isinstance(self.form, Form):
            return None
        features = rescaled(self.features, self.center, self.scale)
        return Potential(features, *self.form.polynomial(), gamma=gamma)

    def over(self, features: Sequence[Feature]) -> PotentialFunction:
        """The present Φ as a function of the values of `features`, which include ours."""
        if potential := self.potential():
            return potential.over(features)
        own = rescaled(self.features, self.center, self.scale)
        return CustomPotential(self.form, own, features)

    def get_extra_state(self) -> torch.Tensor:
        return self._kept

    def set_extra_state(self, state: torch.Tensor) -> None:
        self._kept = state.cpu()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return step_clock()

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        self._training_batches.append(batch)
        clock: Any = self.optimizers()
        clock.step()

    def on_train_batch_end(self, *_: Any) -> None:
        # Lightning validates before it calls `on_train_epoch_end`.
        if self.trainer.is_last_batch or self.trainer.global_step == self.trainer.max_steps:
            self._fit_collected()

    def on_train_epoch_end(self) -> None:
        self._fit_collected()

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._scored_batches.setdefault(dataloader_idx, []).append((self(batch[0]), batch[1]))

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def predict_step(self, batch: Batch | torch.Tensor, *_: int) -> torch.Tensor:
        return self(batch if isinstance(batch, torch.Tensor) else batch[0])

    def _fit_collected(self) -> None:
        batches, self._training_batches = self._training_batches, []
        if batches:
            values, targets = map(torch.cat, zip(*batches, strict=True))
            self.log_dict(self.fit(values, targets), on_step=False, on_epoch=True, batch_size=1)

    def _log_scores(self, stage: str) -> None:
        """Over the whole epoch, since R² is not a mean over batches."""
        loaders, self._scored_batches = self._scored_batches, {}
        for index, batches in loaders.items():
            fitted, wanted = (_as_array(torch.cat(x)).ravel() for x in zip(*batches, strict=True))
            suffix = f"/dataloader_idx_{index}" * (len(loaders) > 1)
            self.log_dict({f"{stage}_{k}{suffix}": x for k, x in _scores(fitted, wanted).items()})

    def _checked(self, values: torch.Tensor | ArrayLike) -> np.ndarray:
        array = _as_array(values)
        check_values(array, len(self.features), np.arange(len(self.features)), self._counts)
        return array

    def _encode(self, values: torch.Tensor) -> torch.Tensor:
        """The differentiable counterpart of `features.feature.encode`."""
        scaled = (values - self.center) / self.scale
        if not self._counts.any():
            return scaled
        counts = torch.as_tensor(self._counts, device=values.device)
        widths = counts.clamp(min=1)
        columns = widths.cumsum(0) - widths + torch.where(counts > 0, values, 0).long()
        x = scaled.new_zeros(len(values), int(widths.sum()))
        return x.scatter(1, columns, torch.where(counts > 0, 1, scaled))

    def _fit_encoded(self, values: np.ndarray, targets: np.ndarray, step: float) -> np.ndarray:
        solved: Any = self.form if self.settings.chosen_solver == "ridge" else None
        # Gradient descent goes on from the last weights, so for it the first scaling stays.
        if solved or not self.fits:
            center, scale = map(self.center.new_tensor, named.measure_scaling(values, self._counts))
            if solved:
                widths = torch.tensor([f.width for f in self.features], device=center.device)
                change = torch.stack([scale, center - self.center]) / self.scale
                solved.rescale(*change.repeat_interleave(widths, dim=1))
            self.center.copy_(center)
            self.scale.copy_(scale)
        before = [parameter.detach().clone() for parameter in self.form.parameters()]
        if solved:
            x = self._encode_array(values)
            solved.solve(x, x.new_tensor(targets), self.settings.penalties(len(x)))
            fitted = self.form(x).numpy(force=True)
        else:
            fitted = descend(self.form, self._encode_array, values, targets, self.settings)
        self.last_fit = self.potential()
        with torch.no_grad():
            for parameter, old in zip(self.form.parameters(), before, strict=True):
                parameter.lerp_(old, 1 - step)
        return fitted

    def _encode_array(self, values: np.ndarray) -> torch.Tensor:
        return self._encode(self.center.new_tensor(values))


def _as_feature(given: str | Mapping[str, Any] | Feature) -> Feature:
    return Feature.checked({"name": given} if isinstance(given, str) else given)


def _as_array(given: torch.Tensor | ArrayLike) -> np.ndarray:
    """Float32 stays as it is, which spares a wide table a copy. The rest becomes float64."""
    if isinstance(given, torch.Tensor):
        given = (given if given.dtype == torch.float32 else given.cpu().double()).numpy(force=True)
    array = np.asarray(given)
    return np.ascontiguousarray(array, None if array.dtype == np.float32 else float)


def _scores(fitted: np.ndarray, wanted: np.ndarray) -> dict[str, float]:
    return {"r2": r_squared(fitted, wanted), "rmse": float(np.mean((fitted - wanted) ** 2) ** 0.5)}
