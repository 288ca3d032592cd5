"""The settings of the potential and its estimator."""

from typing import Literal, Self

from pydantic import model_validator

from vrail_pl.config.fields import Code, Count, Number, Positive
from vrail_pl.config.schema import Schema

UNFITTED_FORMS = ("none", "constant")


class EstimatorSettings(Schema):
    form: Code = "quadratic"
    solver: Literal["ridge", "gradient"] | None = None
    ridge: Positive = 1e-3
    epochs: Count = 50
    learning_rate: Positive = 1e-2
    kept_states: Count | None = None

    @property
    def chosen_solver(self) -> str:
        return self.solver or ("ridge" if self.form in ("linear", "quadratic") else "gradient")

    @property
    def unused_settings(self) -> set[str]:
        if self.form in UNFITTED_FORMS:
            return set(EstimatorSettings.model_fields) - {"form"}
        return {"epochs", "learning_rate"} if self.chosen_solver == "ridge" else {"ridge"}

    @model_validator(mode="after")
    def _uses_its_settings(self) -> Self:
        if unused := self.unused_settings & self.changed():
            is_fitted = self.form not in UNFITTED_FORMS
            user = f"{self.chosen_solver} solver" if is_fitted else f"form {self.form}"
            raise ValueError(f"{min(unused)} does not apply to the {user}.")
        return self


class PotentialSettings(EstimatorSettings):
    """A run may also have no potential, a constant one, or a frozen one from a file."""

    file: str | None = None
    value: Number | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        forms = (*UNFITTED_FORMS, "linear", "quadratic")
        if isinstance(self.form, str) and self.form not in forms and ":" not in self.form:
            raise ValueError(f"form is {self.form!r}, but should be one of {', '.join(forms)}.")
        if (self.form == "constant") != (self.value is not None):
            raise ValueError("form: constant and value go together.")
        return self

    @property
    def is_learned(self) -> bool:
        return self.file is None and self.form not in UNFITTED_FORMS
