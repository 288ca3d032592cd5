"""Q-learning with a table (Watkins, 1989): the whole agent protocol with no network."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.agents import schedules
from vrail_pl.config.agent import AgentSettings
from vrail_pl.features.feature import category_counts
from vrail_pl.features.task import States, Task
from vrail_pl.replay.collector import Collector
from vrail_pl.shaping.formula import shaped_reward
from vrail_pl.shaping.potential import PotentialFunction

MAX_ENTRIES = 1 << 24


class TabularAgent(nn.Module):
    """Takes `gamma` and the `epsilon` settings of a config's `agent` group."""

    table: torch.Tensor  # Q′ [states, actions]

    def __init__(
        self, task: Task, *, seed: int = 0, step_size: float = 0.5, **settings: Any
    ) -> None:
        super().__init__()
        for name in settings:
            if not name.startswith(("gamma", "epsilon")):
                raise InputError(f"agent.{name} does not apply to the tabular agent.")
        self.settings = AgentSettings.checked(settings)
        if not 0 < step_size <= 1:
            raise InputError(f"step_size is {step_size}, but should be above 0 and at most 1.")
        self.step_size = step_size
        self.task, self.seed, self.gamma = task, seed, self.settings.gamma
        self.potential: PotentialFunction | None = None
        self._counts = category_counts(task.features).tolist()
        if not 0 < math.prod(self._counts) * task.n_actions <= MAX_ENTRIES:
            raise InputError(
                f"A table needs discrete features, and at most {MAX_ENTRIES:,} entries."
            )
        shape = math.prod(self._counts), task.n_actions
        self.register_buffer("table", torch.zeros(shape, dtype=torch.float64))

    def play(self, collector: Collector) -> dict[str, float]:
        table, reader, first_step = self.table.numpy(), collector.reader, collector.progress.steps
        potential_at = self.potential.at if self.potential else lambda _: 0.0
        while True:
            episodes, steps = len(collector.episodes), collector.episode_first_step
            epsilon = schedules.epsilon(self.settings, episodes, steps)
            if not collector.begin_episode(epsilon):
                return {"updates": collector.progress.steps - first_step}
            # Seeded afresh, so there is no generator to checkpoint.
            rng = np.random.default_rng([self.seed, episodes])
            rng.random((len(collector.progress.actions), 2))  # Those of a cut-off episode.
            while collector.running:
                row, potential = table[self._index(reader.values)], potential_at(reader.values)
                allowed = np.flatnonzero(reader.mask)
                coin, pick = rng.random(2)
                action = allowed[
                    int(pick * len(allowed)) if coin < epsilon else row[allowed].argmax()
                ]
                reward = collector.step(int(action))
                terminated, next_potential = collector.terminated, potential_at(reader.values)
                target = shaped_reward(reward, self.gamma, potential, next_potential, terminated)
                if not terminated:
                    target += self.gamma * table[self._index(reader.values), reader.mask].max()
                row[action] += self.step_size * (target - row[action])

    def q_values(self, states: States) -> np.ndarray:
        shaped = self.table.numpy()[self._index(states.values)]
        return shaped + self.potential(states.values)[:, None] if self.potential else shaped

    def set_potential(self, potential: PotentialFunction, states: States | None = None) -> None:
        if states is not None:
            unshaped = self.q_values(states)
            self.table.numpy()[self._index(states.values)] = (
                unshaped - potential(states.values)[:, None]
            )
        self.potential = potential

    def _index(self, values: np.ndarray) -> Any:
        return np.ravel_multi_index(tuple(values.T.astype(int)), self._counts)
