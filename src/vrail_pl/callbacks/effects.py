"""Following the potential's main effects from cycle to cycle, and the states to measure them on."""

from dataclasses import replace
from typing import Any

import numpy as np

from vrail_pl.agents.protocol import Agent
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.callbacks.optional import OptionalJob, warns_on_failure
from vrail_pl.explain.attribution import parts_of
from vrail_pl.explain.evidence import Visits, affordable_states
from vrail_pl.explain.history import History
from vrail_pl.features.feature import Features, column_offsets, locate
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.shaping.potential import Potential, used_features
from vrail_pl.training.loop import CycleReport

_SPACING = 0.05  # between two entries, as a share of the cycles so far
_CHUNK = 256


def visited_slots(buffer: ReplayBuffer, most: int | None = None) -> np.ndarray:
    """A slot for each distinct state that the agent acted in, or a fixed sample of very many."""
    affordable = affordable_states(len(buffer.reader.task.features))
    size = min(most or affordable, affordable)
    return np.sort(buffer.sample_slots(size, np.random.default_rng(0), distinct=True))


def replayed_visits(agent: Agent, buffer: ReplayBuffer, most: int | None = None) -> Visits:
    """What the agent now makes of the states of `visited_slots`."""
    slots = visited_slots(buffer, most)
    chunks = map(buffer.states, np.array_split(slots, len(slots) // _CHUNK + 1))
    scores = np.concatenate([states.allowed(agent.q_values(states)) for states in chunks])
    worth = scores.max(axis=1).astype(float)
    return Visits(buffer.values(slots), worth, scores, buffer.episode_numbers(slots))


def main_effects(potential: Potential, values: np.ndarray, features: Features) -> np.ndarray:
    """[the potential's columns], measured against `values` [n, features]."""
    positions = locate(potential.features, features)
    if potential.form != "linear":
        return parts_of(potential, values[:, positions]).main_effects()
    # Of a wide observation's features, most have no weight and so no effect.
    used, effects = used_features(potential), np.zeros(len(potential.linear))
    widths = np.diff(column_offsets(potential.features))
    columns = np.isin(np.arange(len(widths)), used).repeat(widths)
    if len(used):
        kept = tuple(potential.features[position] for position in used)
        narrow = replace(potential, features=kept, linear=potential.linear[columns])
        effects[columns] = parts_of(narrow, values[:, positions[used]]).main_effects()
    return effects


class EffectHistory(OptionalJob, LoopCallback):
    """Records a learned potential's main effects, at first every cycle and later less often.

    Attributes:
        history: The cycles, and the effects at each, against the distinct states of its fit.
    """

    job = "Recording effects"

    def __init__(self) -> None:
        self.history = History()

    @warns_on_failure
    def on_cycle_end(self, report: CycleReport) -> None:
        cycle, latest = self.data.progress.cycles, max(self.history.cycles, default=0)
        if (potential := report.fitted) and cycle - latest >= _SPACING * latest:
            values = report.states.values
            if self.data.settings.fit_states != "distinct":
                values = np.unique(values, axis=0)
            self.history.add(cycle, main_effects(potential, values, self.data.task.features))

    def state_dict(self) -> dict[str, Any]:
        return self.history.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = History.from_state_dict(state_dict)
