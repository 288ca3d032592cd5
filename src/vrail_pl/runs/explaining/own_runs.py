"""Explaining a run's agent, or the seeds of a study's config."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.protocol import Agent, greedy_policy
from vrail_pl.callbacks.effects import EffectHistory, replayed_visits
from vrail_pl.envs.playing import Player
from vrail_pl.explain import analysis
from vrail_pl.explain.acting import TaskActor
from vrail_pl.explain.action_names import numbered
from vrail_pl.explain.evidence import Episode
from vrail_pl.explain.findings import Findings, Learning, Story
from vrail_pl.explain.history import History
from vrail_pl.explain.playing import DEFAULT_STEPS
from vrail_pl.explain.pooling import pool
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States
from vrail_pl.report.explanation import Explanation
from vrail_pl.runs.explaining.in_environment import explain_in_environment
from vrail_pl.runs.masks import RememberedMasks

if TYPE_CHECKING:
    from vrail_pl.runs.run import Run

_REPLAYED_EPISODES = 200
_STATES_OF_A_SEED = 5000
_UNNAMED = "For names in place of obs[0], obs[1] and so on, train with features.names."


class _OwnAgent:
    """The `Subject` of an agent that follows this package's protocol."""

    def __init__(self, agent: Agent, player: Player) -> None:
        self.agent, self.gamma, self._reader = agent, agent.gamma, player.reader
        self._policy = greedy_policy(agent, player.reader)

    def observe(self) -> list[np.ndarray]:
        return [x.copy() for x in (self._reader.values, self._reader.mask, *self._reader.images)]

    def choose(self, snapshot: Any) -> int:
        return self._policy()

    def assess(self, snapshots: Sequence[Any]) -> tuple[np.ndarray, None]:
        values, masks, *images = map(np.array, zip(*snapshots, strict=True))
        return self.agent.q_values(States(values, tuple(images), masks)), None


def explain_run(run: "Run", steps: int = DEFAULT_STEPS) -> Explanation:
    """From fresh play, or from the replay where the environment is untrusted or gone."""
    refusals, learning = [], _learning(run)

    @contextmanager
    def open_player(**env_kwargs: Any) -> Iterator[Player]:
        try:
            evaluator = run.evaluator(**env_kwargs)
        except InputError as error:
            refusals.append(error)
            raise
        with evaluator:
            yield evaluator.player

    try:
        found = explain_in_environment(
            _title(run),
            open_player,
            lambda player: _OwnAgent(run.agent, player),
            steps=steps,
            seed=run.config.seed,
            # A run can afford few episodes for its verdict, so a bad one is checked by this play.
            learning=learning if learning and learning.has_learned else None,
        )
    except InputError as error:
        if error not in refusals:
            raise
        found = _from_replay(run, with_actions=True)
        note = f"The states and the episode are from training, and nothing was played. {error}"
        found = replace(found, notes=[note, *found.notes])
    if all(re.fullmatch(r"obs\[\d+\]", feature.name) for feature in run.task.features):
        found = replace(found, notes=[*found.notes, _UNNAMED])
    recall_mask = _mask_recaller(run) if run.task.masked else None
    found = replace(found, actor=TaskActor(Reader(run.task, run.function), recall_mask=recall_mask))
    history = run.callback_state(EffectHistory.__qualname__)
    if history and history["cycles"]:
        names = [name for x in run.task.potential_features for name in x.column_names]
        found = replace(found, history=(names, History.from_state_dict(history)))
    return Explanation.of(found)


def explain_seeds(
    title: str, folders: Sequence[Path], load: Callable[[Path], "Run"], steps: int = DEFAULT_STEPS
) -> Explanation:
    """The mean over the runs that learned, or over all if none did. One is open at a time."""
    runs = {folder: _from_replay(load(folder), with_actions=False) for folder in folders}
    failed = [x for x, found in runs.items() if found.learning and not found.learning.has_learned]
    chosen = [folder for folder in runs if folder not in failed] or failed
    example = explain_run(load(chosen[0]), steps)
    notes = [f"Effects are means over {len(chosen)} of the {len(runs)} runs, on their replays."]
    notes.append(f"The returns, the actions and the episode are those of {chosen[0].name}.")
    learning = example.learning
    if failed:
        said = f"{len(failed)} of the {len(runs)} runs did not clearly learn"
        rest = ", and are left out." if chosen is not failed else "."
        first = f" {chosen[0].name}: {learning.text}" if learning else ""
        learning = Learning(
            "unclear" if chosen is not failed else "not_learned", said + rest + first
        )
    pooled = pool(example, [runs[folder] for folder in chosen])
    notes += pooled.notes
    return Explanation.of(replace(pooled, title=title, learning=learning, notes=notes))


def _from_replay(run: "Run", *, with_actions: bool) -> Findings:
    visits = replayed_visits(run.agent, run.replay, None if with_actions else _STATES_OF_A_SEED)
    episodes = [Episode(*x[:4]) for x in run.replay.trajectories(_REPLAYED_EPISODES)]
    found = analysis.explain_values(_title(run), run.task.features, visits, run.agent.gamma)
    found = analysis.with_subgoals(replace(found, learning=_learning(run)), visits, episodes)
    if not with_actions:
        return found
    return replace(
        analysis.with_preferences(found, visits),
        action_names=numbered(run.task.actions),
        grids=run.task.grids,
        story=Story(episodes[-1]) if episodes else None,
    )


def _mask_recaller(run: "Run") -> Callable[[np.ndarray], Any]:
    remembered = cache(lambda: RememberedMasks(run.replay))
    return lambda values: remembered().required(values)


def _title(run: "Run") -> str:
    return f"{run.config.env.name}, seed {run.config.seed}"


def _learning(run: "Run") -> Learning | None:
    """The run's own verdict, if it reached one about the policy that is open."""
    summary = run.summary or {}
    verdict = summary.get("verdict")
    if not verdict or verdict["outcome"] == "unclear" or summary.get("policy") != run.moment:
        return None
    return Learning(verdict["outcome"], verdict["text"])
