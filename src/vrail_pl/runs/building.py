"""From a config to the modules."""

from typing import Any

from vrail_pl._utils.errors import InputError, located
from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.config import references
from vrail_pl.config.arguments import from_plain
from vrail_pl.config.schema import Schema
from vrail_pl.config.settings import Config
from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.features.task import Task
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.shaping.potential import Potential
from vrail_pl.training.loop import BiLevelLoop


def build_data(config: Config) -> ReplayDataModule:
    return ReplayDataModule(
        config.env, seed=config.seed, features=config.features, **dict(config.data)
    )


def build_loop(config: Config, task: Task, frozen: Potential | None) -> BiLevelLoop:
    agent_settings = _changed(config.agent)
    make_agent = references.resolve(agent_settings.pop("class_path", DQNAgent))
    own_arguments = from_plain(agent_settings.pop("init_args", {}), "agent.init_args")
    potential: PotentialEstimator | Potential | None = frozen
    try:
        agent = make_agent(task, seed=config.seed, **agent_settings, **own_arguments)
        if config.potential.is_learned:
            potential = PotentialEstimator(task.potential_features, **_changed(config.potential))
    except TypeError as error:
        raise InputError(f"Cannot make the agent or its potential: {located(error)}") from error
    return BiLevelLoop(agent, potential, **dict(config.loop))


def _changed(settings: Schema) -> dict[str, Any]:
    """Leaving out the defaults lets an agent of the user's own take only what it understands."""
    return {name: getattr(settings, name) for name in settings.changed()}
