"""Timing the starting settings, to decide how long each run of a search is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vrail_pl.config.settings import Config
from vrail_pl.study.manifest import Settings
from vrail_pl.study.tuning.scoring import Result, nearly

_FIRST_STEPS, _GROWTH = 250, 8
_LEAST_SHORTENED_STEPS = 6000
_EVALUATIONS = 12
_EVALUATION_SIZES = {"every_cycles", "episodes", "steps", "final_episodes", "final_steps"}


class RunSize(NamedTuple):
    """A full run of a search."""

    run_seconds: float
    evaluation: Settings
    steps: int


def run_size(config: Config, allowed: float, train: Callable[[int], list[Result]]) -> RunSize:
    """Train for longer and longer, until the budget, the time or the task is done with.

    Args:
        config: The starting settings.
        allowed: The seconds that a run may train for, which may be infinite.
        train: Trains the starting settings for this many steps.
    """
    cap = config.step_cap or 2**31
    steps = cap if allowed == math.inf else min(cap, _FIRST_STEPS)
    while True:
        results = train(steps)
        done = int(max(x.steps[-1] for x in results))
        seconds = max(1e-3, *(x.train_seconds for x in results))
        longer = int(min(cap, _GROWTH * steps, steps * allowed / seconds))
        is_solved = all(x.is_solved for x in results)
        if done < steps or longer < min(cap, 1.3 * steps) or longer == steps:
            break
        if is_solved and steps >= _enough(results):
            break
        steps = longer
    steps = min(done, _enough(results)) if allowed < math.inf and is_solved else done
    return RunSize(
        _with_overhead(seconds * steps / done), _evaluation(config, steps, results[0]), steps
    )


def _enough(solved: list[Result]) -> int:
    """Once a task is solved, more steps only hide the differences in speed."""
    return max(_LEAST_SHORTENED_STEPS, int(2 * max(x.steps_to(nearly([x])) for x in solved)))


def _evaluation(config: Config, steps: int, pilot: Result) -> Settings:
    """More evaluation than a run's default, where episodes allow: a score rests on it."""
    between = steps // _EVALUATIONS
    episode_length, cycle = pilot.steps[-1] / np.maximum(1, [pilot.episodes, pilot.cycles])
    if episode_length > between or config.evaluation.changed() & _EVALUATION_SIZES:
        return {}
    sizes = {
        "every_cycles": max(1, int(between / cycle)),
        "steps": max(1, between // 2),
        "final_steps": 2 * between,
    }
    return {f"evaluation.{name}": size for name, size in sizes.items()}


def _with_overhead(train_seconds: float) -> float:
    """A guess at a whole run's time, with its evaluations and its files."""
    return 1.35 * train_seconds + 0.2
