"""The settings of the potential and its estimator."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from vrail_pl.config.fields import Code, Count, Number, Positive, Whole
from vrail_pl.config.schema import Schema

UNFITTED_FORMS = ("none", "constant")
SOLVED_FORMS = ("auto", "linear", "quadratic", "additive")
# A feature's own effect hardly extrapolates, so it needs little more than a tie-break.
_MAIN_SHARE = 0.01


class Penalties(NamedTuple):
    """What a fit pays beside its summed squared errors."""

    main: float  # for the variance of a feature's own effect
    other: float  # for the square of a pair's weight, or of a curve's bend


class EstimatorSettings(Schema):
    form: Code = "auto"
    solver: Literal["ridge", "gradient"] | None = None
    ridge: Positive = 1e-3
    ridge_states: Count | None = 1000
    knots: Annotated[Count, Field(ge=2, le=64)] = 8
    pairs: Annotated[Whole, Field(le=64)] = 4
    epochs: Count = 50
    learning_rate: Positive = 1e-2
    kept_states: Count | None = None

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Before `ridge_states`, the penalty grew with the number of states."""
        chosen = {key: stored[key] for key in ("form", "solver") if key in stored}
        is_unused = "ridge" in cls.model_construct(**chosen).unused_settings
        return dict(stored) if is_unused else {"ridge_states": None, **stored}

    @property
    def chosen_solver(self) -> str:
        return self.solver or ("ridge" if self.form in SOLVED_FORMS else "gradient")

    @property
    def unused_settings(self) -> set[str]:
        if self.form in UNFITTED_FORMS:
            return set(EstimatorSettings.model_fields) - {"form"}
        is_ridge = self.chosen_solver == "ridge"
        unused = {"epochs", "learning_rate"} if is_ridge else {"ridge", "ridge_states"}
        return unused if self.form == "additive" else unused | {"knots", "pairs"}

    def penalties(self, states: int) -> Penalties:
        """For a fit to this many states."""
        if self.ridge_states is None:
            return Penalties(self.ridge * states, self.ridge * states)
        penalty = self.ridge * self.ridge_states
        return Penalties(penalty * _MAIN_SHARE, penalty)

    @model_validator(mode="before")
    @classmethod
    def _papers_form(cls, given: Any) -> Any:
        """The gradient solver is the paper's way, so with it `auto` is the paper's quadratic."""
        is_papers = isinstance(given, dict) and given.get("solver") == "gradient"
        is_auto = is_papers and given.get("form", "auto") == "auto"
        return given | {"form": "quadratic"} if is_auto else given

    @model_validator(mode="after")
    def _uses_its_settings(self) -> Self:
        if self.form == "additive" and self.chosen_solver != "ridge":
            raise ValueError("The gradient solver needs form: linear or quadratic, or your own.")
        if unused := self.unused_settings & self.changed():
            is_solvers = self.form not in UNFITTED_FORMS and min(unused) not in ("knots", "pairs")
            user = f"{self.chosen_solver} solver" if is_solvers else f"form {self.form}"
            raise ValueError(f"{min(unused)} does not apply to the {user}.")
        return self


class PotentialSettings(EstimatorSettings):
    """A run may also have no potential, a constant one, or a frozen one from a file."""

    file: str | None = None
    value: Number | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        forms = (*UNFITTED_FORMS, *SOLVED_FORMS)
        if isinstance(self.form, str) and self.form not in forms and ":" not in self.form:
            raise ValueError(f"form is {self.form!r}, but should be one of {', '.join(forms)}.")
        if (self.form == "constant") != (self.value is not None):
            raise ValueError("form: constant and value go together.")
        return self

    @property
    def is_learned(self) -> bool:
        return self.file is None and self.form not in UNFITTED_FORMS
