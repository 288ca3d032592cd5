"""Trying an environment out before training on it."""

from collections.abc import Iterator
from contextlib import closing
from itertools import count
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np

from vrail_pl._utils.errors import listing
from vrail_pl.config import references
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.envs.describing import open_task
from vrail_pl.envs.exact import transition_table
from vrail_pl.envs.making import (
    DEFAULT_TIME_LIMIT,
    checked_reward,
    make_env,
    mask_source,
    reset,
    time_limit,
)
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import Task

_MOST_STEPS = 2000
_MOST_SECONDS = 2.0
_MOST_NAMES = 40


def check_env(settings: EnvSettings, features: FeatureSettings) -> tuple[Task, dict[str, Any]]:
    """The task, and facts by title from a spell of random play. Raises where training would."""
    env, task = open_task(settings, features)
    reader = Reader(task, references.resolve(features.function))
    with closing(env), closing(make_env(settings, other_than=env)) as twin:
        seen, seconds, deadline = [], [], perf_counter() + _MOST_SECONDS
        for state, step_seconds in _random_play(env, reader):
            seen.append(state)
            seconds.append(step_seconds)
            if len(seen) == _MOST_STEPS or perf_counter() > deadline:
                break
        repeats = all(a == b for a, (b, _) in zip(seen, _random_play(twin, reader), strict=False))
        limit, has_table = time_limit(env), transition_table(env) is not None
    described = (
        f"{f.name} ({listing(f.labels, 6)})" if f.labels else f.name for f in task.features
    )
    is_default = limit == DEFAULT_TIME_LIMIT and settings.max_episode_steps is None
    columns = sum(feature.width for feature in task.potential_features)
    unmasked = "not offered" if settings.masks else "turned off"
    facts = {
        "Observation space": str(env.observation_space)[:400],
        "Action space": f"{env.action_space}: {task.n_actions} actions",
        "Features": f"{len(task.features)}: {listing(described, _MOST_NAMES)}",
        "Potential sees": f"{len(task.potential_names)} features in {columns} columns",
        "Images": listing(map(str, task.image_shapes)) or None,
        "Action masks": "used" if task.masked else unmasked,
        "Time limit": f"{limit:,} steps"
        + " (the default for an environment with none)" * is_default,
        "Speed": f"{np.median(seconds) * 1e6:,.1f} microseconds a step",
        "Seed repeats": "yes" if repeats else "no: draw random numbers from self.np_random",
        "Exact evaluation": "yes" if has_table else "no trustworthy transition table",
    }
    return task, facts


def _random_play(env: gym.Env, reader: Reader) -> Iterator[tuple[Any, float]]:
    """A fingerprint of each step's outcome, and the seconds that the step took."""
    rng, task = np.random.default_rng(0), reader.task
    for episode in count():
        observation, info = reset(env, episode)
        reader.read(observation)
        masks, done = mask_source(env, info) if task.masked else None, False
        while not done:
            allowed = np.flatnonzero(reader.read_mask(masks and masks(info)))
            action = task.actions.for_env(int(rng.choice(allowed)))
            started = perf_counter()
            observation, reward, terminated, truncated, info = env.step(action)
            seconds, done = perf_counter() - started, terminated or truncated
            arrays = reader.read(observation), *reader.images
            yield (
                (hash(b"".join(x.tobytes() for x in arrays)), checked_reward(reward), done),
                seconds,
            )
