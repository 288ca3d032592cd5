"""An environment and its task, for callers that do not use a `Player` yet."""

from typing import Any

import gymnasium as gym

from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.envs.making import make_env
from vrail_pl.envs.playing import Player
from vrail_pl.features import describing
from vrail_pl.features.actions import Actions
from vrail_pl.features.task import Task


def open_task(settings: EnvSettings, features: FeatureSettings) -> tuple[gym.Env, Task]:
    env = make_env(settings)
    with Player(EnvSettings(id=env, masks=settings.masks), features) as player:
        leaves = tuple(leaf for leaf in player.task.leaves if leaf.sentences)
        return env, player.task.model_copy(update={"leaves": leaves})


def describe(
    env: gym.Env,
    *,
    masks: bool = True,
    actions: Actions | None = None,
    seed: int | None = 0,
    **features: Any,
) -> Task:
    if masks:
        return Player(EnvSettings(id=env), FeatureSettings(**features)).task
    observation = env.reset(seed=seed)[0] if features.get("function") else None
    return describing.describe(env, actions=actions, observation=observation, **features)
