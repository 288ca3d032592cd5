"""Explaining an agent by playing it, in one copy of its environment at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.generators import borrowed_global_generators
from vrail_pl._utils.text import one_line
from vrail_pl.agents.evaluation import Returns
from vrail_pl.envs.playing import Player
from vrail_pl.envs.units import OwnUnits
from vrail_pl.explain.acting import TaskActor
from vrail_pl.explain.action_names import action_names
from vrail_pl.explain.analysis import explain_play
from vrail_pl.explain.findings import Findings, Learning, Score, Story
from vrail_pl.explain.playing import FEWEST_STEPS, Playground, Subject
from vrail_pl.features.reading import Reader
from vrail_pl.runs.filming import Stills
from vrail_pl.training.verdict import judge


def explain_in_environment(
    title: str,
    open_player: Callable[..., AbstractContextManager[Player]],
    make_subject: Callable[[Player], Subject],
    *,
    steps: int,
    seed: int,
    learning: Learning | None = None,
    can_reopen: bool = True,
) -> Findings:
    """`open_player` takes arguments of the environment. Without `learning`, play decides it."""
    if steps < FEWEST_STEPS:
        raise InputError(f"steps is {steps}, but an explanation needs at least {FEWEST_STEPS:,}.")
    with borrowed_global_generators(seed), open_player() as player, player.frozen():
        env, spec = player.env, player.env.unwrapped.spec

        def judged(own: Score, random: Score) -> Learning:
            greedy, chance = (Returns.of(*score) for score in (own, random))
            threshold = spec.reward_threshold if spec else None
            verdict = judge(greedy, chance, [], steps=0, threshold=threshold)
            return learning or Learning(verdict["outcome"], verdict["text"])

        found = replace(
            explain_play(title, Playground(make_subject(player), player, steps, seed), judged),
            action_names=action_names(env, player.task.actions),
            grids=player.task.grids,
            actor=TaskActor(Reader(player.task, player.function), in_own_units=_undoing(env)),
        )
    drawing: dict[str, Any] = {} if env.render_mode == "rgb_array" else {"render_mode": "rgb_array"}
    if drawing and "rgb_array" not in env.metadata.get("render_modes", ()):
        return found
    if drawing and not can_reopen:
        note = 'For pictures of the episode, make the environment with render_mode="rgb_array".'
        return replace(found, notes=[*found.notes, note])
    try:
        with borrowed_global_generators(seed), open_player(**drawing) as player, player.frozen():
            stills = Stills(player.env)
            played = Playground(make_subject(player), player, steps, seed).agent(1, stills.take)
    except Exception as error:  # Drawing runs the user's code, and often needs a missing package.
        note = f"The page has no pictures of the episode. {one_line(error)}"
        return replace(found, notes=[*found.notes, note])
    return replace(found, story=Story(played.episodes[0], played.visits[0], stills.jpegs))


def _undoing(env: gym.Env) -> Callable[[Any], Any] | None:
    """Features are read from beneath a normaliser, but another library's agent sits above it."""
    if not isinstance(env, OwnUnits) or env.observation_tap is None:
        return None
    normaliser: Any = env.observation_tap.above
    statistics = normaliser.obs_rms
    return lambda obs: obs * np.sqrt(statistics.var + normaliser.epsilon) + statistics.mean
