"""What a study shows, in a few plain sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vrail_pl.config.storing import without_folders
from vrail_pl.study import statistics
from vrail_pl.study.measures import MEASURES, Measure
from vrail_pl.study.results import Group
from vrail_pl.study.tables import number


class Conclusion(NamedTuple):
    """The first thing that a study's reader is told."""

    headline: str
    findings: list[str]  # One for each difference that was measured.


def conclude(groups: Sequence[Group]) -> Conclusion:
    """Hold each config against the first, allowing for how many comparisons that makes."""
    if not any(len(group.failed) < len(group.rows) for group in groups):
        return Conclusion("No run has finished.", [])
    first, *others = groups
    if not others:
        return Conclusion(_alone(first), [])
    tests = [(group, measure) for group in others for measure in _measures(group, first)]
    confidence = 1 - 0.05 / max(1, len(tests))
    findings: dict[str, list[str]] = {}
    for group, measure in tests:
        chance = measure.chance(group, first, confidence)
        if direction := statistics.direction(chance):
            findings.setdefault(group.label, []).append(measure.sentence(group, first, direction))
    counts = sorted({len(group.rows) for group in groups})
    seeds = _seeds(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]} seeds"
    if not findings:
        apart = statistics.probability_lower(np.zeros(counts[0]), np.ones(counts[-1]), confidence)
        advice = " That is too few to show one." * (not statistics.direction(apart))
        return Conclusion(f"No measurable difference from {first.label} on {seeds}.{advice}", [])
    sentences = [f"{label} {', and '.join(found)}." for label, found in findings.items()]
    if len(others) == 1:
        return Conclusion(f"On {seeds}, {sentences[0]}", [])
    differ = f"{len(findings)} of {len(others)} configs differ{'s' * (len(findings) == 1)}"
    return Conclusion(f"On {seeds}, {differ} measurably from {first.label}.", sentences)


def task_sentences(groups: Sequence[Group]) -> list[str]:
    """The environment, the budget and the goals, once for all the configs that share them."""
    tasks: dict[str, list[str]] = {}
    for group in groups:
        tasks.setdefault(_task(group), []).append(group.label)
    if len(tasks) == 1:
        return list(tasks)
    return [f"{', '.join(labels)}: {task}" for task, labels in tasks.items()]


def _measures(group: Group, first: Group) -> list[Measure]:
    """The first that applies of the measures of speed, and of those of return."""
    usable = [x for x in MEASURES if x.applies(group, first)]
    speeds, returns = ([x for x in usable if x.is_speed == kind] for kind in (True, False))
    return speeds[:1] + returns[:1]


def _alone(group: Group) -> str:
    parts = []
    if group.settings["evaluation.solved_return"] is not None:
        parts.append(f"{np.isfinite(group.column('steps_to_solve')).sum()} solved the task")
    for name in "greedy_return", "recent_return":
        if group.has(name):
            typical = number(np.median(group.column(name, -np.inf)))
            parts.append(f"the median {name.replace('_', ' ')} is {typical}")
            break
    return f"On {_seeds(len(group.rows))}, {', and '.join(parts) or 'no episode has ended'}."


def _task(group: Group) -> str:
    settings = group.settings
    caps = [f"{settings[x]:,} {x}" for x in ("steps", "cycles") if settings[x]]
    goals = []
    if (solved := settings["evaluation.solved_return"]) is not None:
        goals.append(f"solved at a greedy return of {solved:g}")
    if (converged := settings["evaluation.converged_return"]) is not None:
        goals.append(f"converged above a training return of {converged:g}")
    if group.thresholds:
        goals.append(f"thresholds at {', '.join(group.thresholds)}")
    budget = " or ".join(caps) or "the default number of steps"
    goal = f"Goals: {'; '.join(goals)}." if goals else "No goal is set."
    return f"{without_folders(settings['env.id'])}, for up to {budget} a run. {goal}"


def _seeds(count: int) -> str:
    return f"{count} seed{'s' * (count != 1)}"
