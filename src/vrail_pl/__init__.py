"""VRAIL on PyTorch Lightning. Top-level names import lazily, because torch takes seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vrail_pl._utils.errors import InputError as InputError
    from vrail_pl.agents.dqn import DQNAgent as DQNAgent
    from vrail_pl.agents.tabular import TabularAgent as TabularAgent
    from vrail_pl.estimators.estimator import PotentialEstimator as PotentialEstimator
    from vrail_pl.features.feature import Feature as Feature
    from vrail_pl.replay.datamodule import ReplayDataModule as ReplayDataModule
    from vrail_pl.report.explanation import Explanation as Explanation
    from vrail_pl.runs.explaining.logged_data import explain_data as explain_data
    from vrail_pl.runs.explaining.other_agents import explain_agent as explain_agent
    from vrail_pl.runs.fit import fit as fit
    from vrail_pl.runs.run import load_run as load_run
    from vrail_pl.shaping.potential import Potential as Potential
    from vrail_pl.shaping.wrapper import ShapedReward as ShapedReward
    from vrail_pl.training.loop import BiLevelLoop as BiLevelLoop

_HOMES = {
    "BiLevelLoop": "training.loop",
    "DQNAgent": "agents.dqn",
    "Explanation": "report.explanation",
    "Feature": "features.feature",
    "InputError": "_utils.errors",
    "Potential": "shaping.potential",
    "PotentialEstimator": "estimators.estimator",
    "ReplayDataModule": "replay.datamodule",
    "ShapedReward": "shaping.wrapper",
    "TabularAgent": "agents.tabular",
    "explain_agent": "runs.explaining.other_agents",
    "explain_data": "runs.explaining.logged_data",
    "fit": "runs.fit",
    "load_run": "runs.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
