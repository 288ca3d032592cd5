"""What the loop needs from an agent."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States, Task
from vrail_pl.replay.collector import Collector
from vrail_pl.shaping.potential import PotentialFunction


class Agent(Protocol):
    """A `torch.nn.Module` with these members. Its `state_dict` is what gets checkpointed.

    It may also have `configure_optimizers()`, for optimisers whose state is to be saved, and
    `greedy(reader)`, a faster `greedy_policy`.
    """

    task: Task
    gamma: float

    def play(self, collector: Collector) -> dict[str, float]:
        """Act and learn for one rollout. May report `updates` and their mean `loss`."""

    def q_values(self, states: States) -> np.ndarray:
        """Unshaped values Q′ + Φ [n, actions], in reward units."""

    def set_potential(self, potential: PotentialFunction, states: States | None = None) -> None:
        """Shape rewards with `potential` from now on.

        `states` come with a refit, after which Q′ + Φ should be as it was on them. Without them,
        Q′ stays as it is: the potential is a frozen one, or is being restored from a checkpoint.
        """


def agent_values(agent: Agent, states: States) -> np.ndarray:
    return states.allowed(agent.q_values(states)).max(axis=1)


def greedy_actions(agent: Agent, states: States) -> np.ndarray:
    return states.allowed(agent.q_values(states)).argmax(axis=1)


def greedy_policy(agent: Agent, reader: Reader) -> Callable[[], int]:
    """The best allowed action in the state that `reader` last read, until the agent learns more."""
    faster = agent.greedy(reader) if hasattr(agent, "greedy") else None
    return faster or (lambda: int(greedy_actions(agent, reader.current())[0]))
