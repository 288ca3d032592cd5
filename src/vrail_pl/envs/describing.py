"""An environment and its task, for callers that do not use a `Player` yet."""

import gymnasium as gym

from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.envs.playing import Player
from vrail_pl.features.task import Task


def open_task(settings: EnvSettings, features: FeatureSettings) -> tuple[gym.Env, Task]:
    player = Player(settings, features)
    return player.env, player.task
