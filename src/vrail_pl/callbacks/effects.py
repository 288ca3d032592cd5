"""Following the potential's main effects from cycle to cycle."""

from typing import Any

import numpy as np

from vrail_pl.callbacks.optional import OptionalCallback, dispensable
from vrail_pl.explain.anova import Decomposition
from vrail_pl.explain.history import History
from vrail_pl.explain.reference import Reference
from vrail_pl.features.feature import locate
from vrail_pl.training.loop import CycleReport


class EffectHistory(OptionalCallback):
    """For a learned linear or quadratic potential, against the distinct states of each fit."""

    job = "Recording effects"

    def __init__(self) -> None:
        self.history = History()

    @dispensable
    def on_cycle_end(self, report: CycleReport) -> None:
        if (potential := report.fitted) and potential.terms is None:
            values = report.states.values
            if self.data.settings.fit_states != "distinct":
                values = np.unique(values, axis=0)
            own = values[:, locate(potential.features, self.data.task.features)]
            decomposition = Decomposition(potential, Reference(potential.features, own))
            self.history.add(self.data.progress.cycles, decomposition.shown_main)

    def state_dict(self) -> dict[str, Any]:
        return self.history.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = History.from_state_dict(state_dict)
