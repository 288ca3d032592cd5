"""Trying an environment out before training on it."""

from collections.abc import Iterator
from itertools import count
from time import perf_counter, process_time
from typing import Any

import loky
import numpy as np

from vrail_pl._utils.errors import listing
from vrail_pl.envs.exact import table_of
from vrail_pl.envs.playing import Player
from vrail_pl.features.task import Task

_MOST_STEPS = 2000
_MOST_SECONDS = 2.0
_MOST_NAMES = 40
# Copies pay once a step takes a few times longer than passing it on and learning from it.
_SLOW_STEP_SECONDS, _SLOW_STEP_SECONDS_WITH_IMAGES = 0.0005, 0.005
_MOST_COPIES_ADVISED = 8


def check_env(player: Player) -> dict[str, Any]:
    """Facts by title, from a spell of random play. Raises where training would."""
    seen, seconds, started, cpu_started = [], [], perf_counter(), process_time()
    with player.frozen():
        for state, step_seconds in _random_play(player):
            seen.append(state)
            seconds.append(step_seconds)
            if len(seen) == _MOST_STEPS or perf_counter() > started + _MOST_SECONDS:
                break
    waits = process_time() - cpu_started < (perf_counter() - started) / 4
    with player.frozen():
        repeats = all(a == b for a, (b, _) in zip(seen, _random_play(player), strict=False))
    env, task = player.env, player.task
    columns = sum(feature.width for feature in task.potential_features)
    unmasked = "not offered" if player.settings.masks else "turned off"
    return {
        "Observation space": _described(env.observation_space),
        "Action space": f"{_described(env.action_space)}: {task.n_actions} actions",
        "Features": _features(task),
        "Potential sees": f"{len(task.potential_names)} features in {columns} columns",
        "Images": listing(map(str, task.image_shapes)) or None,
        "Grids": listing(f"{name} {x.shape}" for name, x in task.grids.items()) or None,
        "Normalisation": _normalization(task),
        "Action masks": "used" if task.masked else unmasked,
        "Time limit": _time_limit(player),
        "Speed": f"{np.median(seconds) * 1e6:,.1f} microseconds a step",
        "Several copies": _copies_advice(float(np.median(seconds)), task, waits=waits),
        "Seed repeats": "yes" if repeats else "no: draw random numbers from self.np_random",
        "Exact evaluation": "yes" if table_of(player) else "no trustworthy transition table",
    }


def _described(space: object) -> str:
    return " ".join(str(space).split())[:400]


def _copies_advice(step_seconds: float, task: Task, *, waits: bool) -> str:
    slow = _SLOW_STEP_SECONDS_WITH_IMAGES if task.images else _SLOW_STEP_SECONDS
    if step_seconds < slow:
        return "would not help: a step is quick beside learning from it"
    useful = min(1 + int(step_seconds / slow), _MOST_COPIES_ADVISED)
    if waits:
        return f"would help, since a step mostly waits: try --envs {useful}"
    if (cores := loky.cpu_count()) == 1:
        return "would help on a machine with more cores"
    return f"would help: try --envs {min(useful, cores)} on these {cores} cores"


def _features(task: Task) -> str:
    """The first cell of a grid stands for the others."""
    shown = [f for f in task.features if not f.cell or f.cell[:2] == (0, 0)]
    described = (f"{f.name} ({listing(f.labels, 6)})" if f.labels else f.name for f in shown)
    rest = ", and the same for every other cell" * (len(shown) < len(task.features))
    if not rest and all(feature.name.startswith("obs[") for feature in shown):
        rest = ". Name them with features.names."
    return f"{len(task.features)}: {listing(described, _MOST_NAMES)}{rest}"


def _normalization(task: Task) -> str | None:
    if task.normalized_by:
        return f"features are in the units of {task.normalized_by}, whose statistics the run keeps"
    return "features and returns are in the environment's own units" if task.own_units else None


def _time_limit(player: Player) -> str:
    if player.own_time_limit:
        return f"{player.own_time_limit:,} steps"
    grows = ", which doubles each time" * (player.settings.cut_off_steps is None)
    return f"none declared: a longer episode is cut off at {player.cut_off_steps:,} steps{grows}"


def _random_play(player: Player) -> Iterator[tuple[Any, float]]:
    """A fingerprint of each step's outcome, and the seconds that the step took."""
    rng, reader = np.random.default_rng(0), player.reader
    for episode in count():
        player.reset(episode)
        while player.running:
            action = int(rng.choice(np.flatnonzero(reader.mask)))
            started = perf_counter()
            reward = player.step(action)
            seconds = perf_counter() - started
            state = hash(tuple(x.tobytes() for x in reader.arrays))
            yield (state, reward, player.running), seconds
