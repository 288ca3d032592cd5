"""The checks that `fit`, studies and `check-env` make before any work. None imports torch."""

from contextlib import ExitStack
from typing import Any

from vrail_pl._utils.generators import borrowed_global_generators
from vrail_pl.config.settings import Config
from vrail_pl.envs.playing import Player
from vrail_pl.features.task import Task
from vrail_pl.replay.buffer import ReplayBuffer, largest_capacity
from vrail_pl.runs.potentials import check_potential

_LEAST_CAPACITY = 16


def open_checked(config: Config) -> Player:
    """The config's environment, open, or an `InputError` if a run could not start on it."""
    with ExitStack() as stack:
        player = stack.enter_context(open_player(config))
        check_potential(config, player.task)
        ReplayBuffer(player.reader, replay_capacity(config, player.task))  # It may be refused.
        stack.pop_all()
    return player


def open_player(config: Config, task: Task | None = None, **env_kwargs: Any) -> Player:
    """The config's environment. One that draws its layout as it is made draws the run's.

    Args:
        config: The run's settings.
        task: A stored run's task, which the environment must still offer.
        **env_kwargs: Further arguments of the environment.
    """
    with borrowed_global_generators(config.seed):
        return Player(config.env, config.features, task=task, **env_kwargs)


def replay_capacity(config: Config, task: Task) -> int:
    """`data.capacity`, or less if the budget could not fill that. `init` may bring a replay."""
    if (steps := config.step_cap) is None:
        return config.data.capacity
    # At worst every episode has one step, and so two observations. Few tasks come near that.
    fillable = config.data.capacity if config.init else 2 * steps + _LEAST_CAPACITY
    capacity, largest = min(config.data.capacity, fillable), largest_capacity(task)
    return min(capacity, largest) if steps < largest else capacity
