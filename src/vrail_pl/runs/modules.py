"""The Lightning modules that a config describes."""

import inspect
from collections.abc import Collection
from typing import Any

from torch import nn

from vrail_pl._utils.errors import InputError, located
from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.config import references
from vrail_pl.config.agent import GUIDANCE_OF_A_FILE, AgentSettings
from vrail_pl.config.arguments import from_plain
from vrail_pl.config.settings import Config
from vrail_pl.envs.playing import Player
from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.features.task import Task
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.runs.preflight import replay_capacity
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.loop import BiLevelLoop


def build_data(config: Config, player: Player) -> ReplayDataModule:
    """The data module, round the open environment."""
    settings: dict[str, Any] = dict(config.data) | {
        "capacity": replay_capacity(config, player.task)
    }
    return ReplayDataModule(
        player, seed=config.seed, envs=config.envs, features=config.features, **settings
    )


def build_loop(
    config: Config, task: Task, frozen: Potential | None, given: Collection[str] | None = None
) -> BiLevelLoop:
    """An untrained loop.

    Args:
        config: The run's settings.
        task: What the agent is made for.
        frozen: The potential, unless it is learned.
        given: For a run begun in format version 1, the settings that its own agent was given.
    """
    make_agent = references.resolve(config.agent.class_path or DQNAgent)
    arguments = _agent_settings(make_agent, config.agent, given)
    is_transfer = frozen is not None and bool(frozen.features)
    if is_transfer and config.agent.guidance is None and "guidance" in _keyword_takers(make_agent):
        arguments["guidance"] = GUIDANCE_OF_A_FILE
    own_arguments = from_plain(config.agent.init_args, "agent.init_args")
    if twice := own_arguments.keys() & config.agent.changed():
        raise InputError(f"agent.{min(twice)} is set in agent.init_args too.")
    potential: PotentialEstimator | Potential | None = frozen
    try:
        agent = make_agent(task, seed=config.seed, **arguments | own_arguments)
        if config.potential.is_learned:
            changed = {name: getattr(config.potential, name) for name in config.potential.changed()}
            potential = PotentialEstimator(task.potential_features, **changed)
    except TypeError as error:
        raise InputError(f"Cannot make the agent or its potential: {located(error)}") from error
    return BiLevelLoop(agent, potential, **dict(config.loop))


def _agent_settings(
    make_agent: Any, settings: AgentSettings, given: Collection[str] | None
) -> dict[str, Any]:
    """Each setting that the agent takes by name, and each changed one, which it must accept."""
    takers = _keyword_takers(make_agent)
    if given is None:
        # A default of None leaves the choice to the agent.
        names = settings.changed() | {x for x in takers if getattr(settings, x, None) is not None}
    else:
        is_ours = {name: x.__module__.startswith("vrail_pl.") for name, x in takers.items()}
        names = {*given, *(name for name in settings.changed() if is_ours.get(name))}
    return {
        name: value
        for name, value in settings
        if name in names and name not in ("class_path", "init_args")
    }


def _keyword_takers(make_agent: Any) -> dict[str, Any]:
    """The class that names each keyword, following `**kwargs` up through the parents."""
    takers: dict[str, Any] = {}
    owners = [x for x in getattr(make_agent, "__mro__", ()) if "__init__" in vars(x)]
    for owner in owners or [make_agent]:
        if owner is nn.Module or owner is object:
            break
        parameters = inspect.signature(owner.__init__ if owners else owner).parameters.values()
        takers = {parameter.name: owner for parameter in parameters} | takers
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
        takers.setdefault("gamma", owner)  # Every agent has a discount.
    return takers
