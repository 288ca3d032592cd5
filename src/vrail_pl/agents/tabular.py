"""Q-learning with a table (Watkins, 1989): the whole agent protocol with no network."""

import math
from typing import Any

import numpy as np
import torch

from vrail_pl._utils.errors import InputError
from vrail_pl.agents import schedules
from vrail_pl.agents.module import AgentModule
from vrail_pl.config.agent import AgentSettings
from vrail_pl.features.feature import category_counts
from vrail_pl.features.task import States, Task
from vrail_pl.replay.collector import Collector
from vrail_pl.shaping.formula import shaped_reward
from vrail_pl.shaping.potential import PotentialFunction

MAX_ENTRIES = 1 << 24
_DEFAULT = AgentSettings()


class TabularAgent(AgentModule):
    """Needs discrete features. The keywords from `gamma` on are those of `DQNAgent`.

    Args:
        task: The features and actions, as a data module's `task` gives them.
        seed: Of its random actions.
        step_size: The share of the way that a value moves to each target.
        gamma: The discount.
        epsilon_start: The chance of a random action at first.
        epsilon_end: The least that it falls to.
        epsilon_decay_per_episode: It is multiplied by this after each episode.
        epsilon_half_life_steps: It also halves this often.
    """

    can_pause_anywhere = True
    table: torch.Tensor  # Q′ [states, actions]

    def __init__(
        self,
        task: Task | dict[str, Any],
        *,
        seed: int = 0,
        step_size: float = 0.5,
        gamma: float = _DEFAULT.gamma,
        epsilon_start: float = _DEFAULT.epsilon_start,
        epsilon_end: float = _DEFAULT.epsilon_end,
        epsilon_decay_per_episode: float = _DEFAULT.epsilon_decay_per_episode,
        epsilon_half_life_steps: int | None = _DEFAULT.epsilon_half_life_steps,
    ) -> None:
        given = {name: x for name, x in locals().items() if name in AgentSettings.model_fields}
        super().__init__()
        task, self.settings = Task.checked(task), AgentSettings.checked(given)
        plain = {"task": task.model_dump(mode="json"), "seed": seed, "step_size": step_size}
        self.save_hyperparameters(plain | given, logger=False)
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
        while collector.begin_episode():
            episodes = len(collector.episodes)
            # Seeded afresh, so there is no generator to checkpoint.
            rng = np.random.default_rng([self.seed, episodes])
            rng.bit_generator.advance(2 * collector.episode_steps)  # type: ignore[attr-defined]
            while collector.running:
                epsilon = schedules.epsilon(self.settings, episodes, collector.progress.steps)
                collector.epsilon, (coin, pick) = epsilon, rng.random(2)
                row, potential = table[self._index(reader.values)], potential_at(reader.values)
                choices = np.flatnonzero(reader.mask)
                if coin >= epsilon:
                    choices = choices[row[choices] == row[choices].max()]
                action = choices[int(pick * len(choices))]
                reward = collector.step(int(action))
                terminated, next_potential = collector.terminated, potential_at(reader.values)
                target = shaped_reward(reward, self.gamma, potential, next_potential, terminated)
                if not terminated:
                    target += self.gamma * table[self._index(reader.values), reader.mask].max()
                row[action] += self.step_size * (target - row[action])
        return {"updates": collector.progress.steps - first_step}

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
