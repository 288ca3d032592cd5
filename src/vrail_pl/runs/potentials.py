"""The potential that a config asks for, held against the task before any work is done."""

from vrail_pl.config.settings import Config
from vrail_pl.features.feature import check_quadratic_size, locate
from vrail_pl.features.task import Task
from vrail_pl.shaping.potential import Potential


def frozen_potential(config: Config) -> Potential | None:
    if config.potential.file:
        return Potential.load(config.potential.file)
    if config.potential.value is not None:
        return Potential.flat(config.potential.value, config.agent.gamma)
    return None


def check_potential(config: Config, task: Task) -> None:
    if frozen := frozen_potential(config):
        locate(frozen.features, task.features)
    elif config.potential.form == "quadratic":
        check_quadratic_size(task.potential_features)
