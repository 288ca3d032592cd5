"""Gathering a run's evidence into an explanation."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vrail_pl._utils.averages import r_squared
from vrail_pl._utils.errors import InputError
from vrail_pl._utils.text import one_line
from vrail_pl.agents.protocol import agent_values
from vrail_pl.callbacks.effects import EffectHistory
from vrail_pl.explain import trajectories
from vrail_pl.explain.explanation import Explanation
from vrail_pl.explain.history import History
from vrail_pl.explain.pooling import pool
from vrail_pl.explain.quality import Quality, learning_doubt, returns_r2
from vrail_pl.explain.reference import visited_slots
from vrail_pl.explain.refitting import cross_validate
from vrail_pl.explain.story import Story
from vrail_pl.explain.subgoals import find_subgoals
from vrail_pl.explain.trajectories import Trajectory
from vrail_pl.replay.collector import Episode
from vrail_pl.runs.filming import stills
from vrail_pl.runs.folder import SUMMARY
from vrail_pl.runs.run import Run
from vrail_pl.training.evaluation import (
    FIRST_HELD_OUT_EPISODE,
    Evaluator,
    borrowed_global_generators,
)

MOST_STORY_STATES = 100
_REPLAYED_EPISODES = 400
_FRESH_EPISODES, _FRESH_STEPS = 100, 5000


class NothingToExplain(InputError):
    """The run's potential is absent or the same everywhere."""


class _Trial(NamedTuple):
    """What only the environment can tell."""

    episodes: list[Trajectory]
    exact_r2: float | None = None
    exact_returns: tuple[float, float] | None = None  # of the greedy and of an optimal policy


def explain_run(run: Run, *, story: bool = True) -> Explanation:
    attribution, replay = run.attribution, run.replay
    if not attribution.features:
        raise NothingToExplain(
            f"{run.folder} has no potential over features, so there is nothing to explain. "
            "Train with --potential.form linear or quadratic."
        )
    notes = _notes_on_potential(run)
    recent = replay.trajectories(_REPLAYED_EPISODES)
    try:
        evaluator = run.evaluator()
    except InputError as error:
        notes.append(f"Returns are those of the latest training episodes. {error}")
        trial = _Trial(recent[-_FRESH_EPISODES:])
    else:
        with closing(evaluator.env):
            trial = _try_out(run, evaluator)

    slots = visited_slots(replay)
    states = replay.states(slots)
    values, potential = agent_values(run.agent, states), run.potential_function(states.values)
    episodes = replay.episode_numbers(slots)
    held_out = cross_validate(
        attribution.decomposition, values, episodes, run.config.potential.ridge
    )
    effects = attribution.effects()
    # The refits' spread says nothing about a potential that was not fitted as they are.
    if held_out and attribution.is_exact and run.loop.estimator:
        effects = replace(effects, margins=held_out.margins)
    quality = Quality(
        own_values=r_squared(potential, values),
        held_out=held_out.r2 if held_out else None,
        returns=returns_r2(run.potential_function, run.agent, trial.episodes),
        exact=trial.exact_r2,
    )

    returns = np.array([Episode(*row).total_reward for row in run.data_state["episodes"].tolist()])
    doubt = learning_doubt(returns, run.config.evaluation.converged_return, trial.exact_returns)
    successes = trajectories.successful(recent, returns.min(initial=np.inf))
    history = run.checkpoint.get("callbacks", {}).get(EffectHistory.__qualname__)
    explanation = Explanation(
        title=f"{run.config.env.name}, seed {run.config.seed}",
        baseline=attribution.baseline,
        states=len(slots),
        effects=effects,
        subgoals=find_subgoals(attribution, successes),
        quality=quality,
        has_learned=doubt is None,
        doubts=[doubt, *quality.doubts()] if doubt else quality.doubts(),
        notes=notes,
        fit_points=np.array([values, potential]),
        history=History.from_state_dict(history) if history and history["cycles"] else None,
    )
    return _with_story(explanation, run) if story else explanation


def explain_study(
    seeds: Mapping[str, Sequence[Path]], load: Callable[[Path], Run]
) -> dict[str, Explanation]:
    """An explanation for each config that has a potential, from its seeds' run folders."""
    parts = {}
    for name, folders in seeds.items():
        if finished := [folder for folder in folders if (folder / SUMMARY).exists()]:
            with suppress(NothingToExplain):
                parts[name] = _explain_seeds(name, finished, len(folders) - len(finished), load)
    if not parts:
        raise NothingToExplain("The study has no finished run with a potential over features.")
    return parts


def _explain_seeds(
    title: str, folders: Sequence[Path], unfinished: int, load: Callable[[Path], Run]
) -> Explanation:
    """Runs are opened one at a time. The first that is averaged also supplies the pictures."""
    pooled, first = pool(title, (explain_run(load(folder), story=False) for folder in folders))
    missing = [f"Failed or unfinished runs, left out: {unfinished}."] if unfinished else []
    note = f"The page's scatter plot, cycles and episode are those of {folders[first].name}."
    pooled = replace(pooled, doubts=[*pooled.doubts, *missing], notes=[*pooled.notes, note])
    return _with_story(pooled, load(folders[first]))


def _try_out(run: Run, evaluator: Evaluator) -> _Trial:
    episodes: list[Trajectory] = []
    with borrowed_global_generators(evaluator.seed):
        while (
            len(episodes) < _FRESH_EPISODES and sum(len(x.rewards) for x in episodes) < _FRESH_STEPS
        ):
            steps = evaluator.steps(FIRST_HELD_OUT_EPISODE + len(episodes))
            episodes.append(trajectories.played(steps, evaluator.reader))
    table, reached = evaluator.table, evaluator.exact_return()
    if table is None or reached is None or run.agent.gamma == 1:
        return _Trial(episodes)
    optimum = table.expected_return(table.optimal_q(run.agent.gamma).argmax(axis=1))
    return _Trial(episodes, evaluator.exact_r2(run.potential_function), (reached, optimum))


def _with_story(explanation: Explanation, run: Run) -> Explanation:
    notes, frames = explanation.notes, list[bytes]()
    try:
        episode, frames = stills(run, MOST_STORY_STATES)
    except Exception as error:  # Drawing runs the user's code, and often needs a missing package.
        reason = str(error) if isinstance(error, InputError) else one_line(error)
        is_known = any(reason in note for note in notes)
        notes = [*notes, f"The episode is the last of training, undrawn. {reason * (not is_known)}"]
        [episode] = run.replay.trajectories(1)
    story = Story.of(run.attribution, episode, run.agent.gamma, frames, MOST_STORY_STATES)
    return replace(explanation, story=story, notes=[note.strip() for note in notes])


def _notes_on_potential(run: Run) -> list[str]:
    notes = []
    if run.loop.frozen:
        notes.append("The potential was frozen: it was learned in another run, not by this agent.")
    elif run.exported_potential:
        last = run.data_state["progress"]["cycles"]
        if (cycle := run.exported_potential.source.get("cycle", last)) < last:
            notes.append(
                f"The potential is that of cycle {cycle} of {last}, the latest that was evaluated "
                "and tied with the best. The agent is the last one."
            )
    if not run.attribution.is_exact:
        reference = run.replay.values(visited_slots(run.replay))
        r2 = r_squared(run.attribution.polynomial(reference), run.potential_function(reference))
        notes.append(
            f"The form is a custom one. Effects are those of the nearest polynomial, which has R² "
            f"{r2:.2f} against it on the visited states."
        )
    return notes
