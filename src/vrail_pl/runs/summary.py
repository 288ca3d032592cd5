"""summary.json: the results of a finished run."""

import json
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import TYPE_CHECKING

import numpy as np

from vrail_pl._utils.files import write_atomically
from vrail_pl.config.settings import Config
from vrail_pl.runs.folder import SUMMARY

if TYPE_CHECKING:
    from vrail_pl.callbacks.evaluation import GreedyEvaluation

CONVERGENCE_EPISODES = 100
_PACKAGES = ("vrail-pl", "torch", "pytorch-lightning", "gymnasium", "numba", "numpy")


def describe_returns(
    mean: float, low: float | None, high: float | None, episodes: int, cut_off: int = 0
) -> str:
    """A mean return as the user reads it."""
    interval = "" if low is None else f"95% interval {low:.4g} to {high:.4g}, "
    count = f"{episodes} episode{'s' * (episodes > 1)}"
    return f"{mean:.4g} ({interval}{count}, {cut_off or 'none'} cut off)"


def write_summary(folder: Path, config: Config, evaluation: "GreedyEvaluation") -> None:
    """Write it last of all, since it marks the run as finished."""
    loop, data, level = evaluation.loop, evaluation.data, config.evaluation.converged_return
    recent = data.episodes[-CONVERGENCE_EPISODES:]
    recent_return = float(np.mean([x.total_reward for x in recent])) if recent else None
    converged = None if level is None else recent_return is not None and recent_return > level
    loop.crossings.update(data.episodes)
    summary = {
        "env": config.env.name,
        "seed": config.seed,
        "cycles": data.progress.cycles,
        "episodes": len(data.episodes),
        "env_steps": data.progress.steps,
        "updates": loop.updates,
        "train_seconds": loop.stopwatch.seconds,
        "crossings": loop.crossings.by_threshold(),
        "recent_return": recent_return,
        "recent_cut_off": sum(episode.cut_off for episode in recent),
        "converged": converged,
        "solved_at": evaluation.solved_at,
        **evaluation.results,
        "evaluations": evaluation.history,
        "versions": {"python": python_version(), **{name: version(name) for name in _PACKAGES}},
    }
    write_atomically(folder / SUMMARY, json.dumps(summary, indent=1) + "\n")
