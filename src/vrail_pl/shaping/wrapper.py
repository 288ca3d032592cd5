"""A learned potential as a Gymnasium wrapper, for any RL library."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import gymnasium as gym

from vrail_pl._utils.errors import InputError
from vrail_pl.envs.interface import reset
from vrail_pl.envs.units import tap_own_observations
from vrail_pl.features.actions import Actions
from vrail_pl.features.describing import describe
from vrail_pl.features.feature import Features, locate
from vrail_pl.features.history import history_of
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import Task
from vrail_pl.shaping.formula import shaped_reward
from vrail_pl.shaping.potential import Potential


class ShapedReward(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Rewards become r + γΦ(s′) − Φ(s); the original is in `info["unshaped_reward"]`.

    Args:
        env: An environment that has the potential's features.
        potential: A potential, or the path of a potential.json.
        gamma: The learner's discount. The default is the potential's.
        function: The feature function, if the potential was learned with one.
    """

    def __init__(
        self,
        env: gym.Env,
        potential: Potential | str | PathLike[str],
        *,
        gamma: float | None = None,
        function: Callable[[Any], Any] | None = None,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, potential=potential, gamma=gamma, function=function
        )
        gym.Wrapper.__init__(self, env)
        if not isinstance(potential, Potential):
            potential = Potential.load(potential)
        self.gamma = potential.gamma if gamma is None else gamma
        if not 0 <= self.gamma <= 1:
            raise InputError(f"gamma is {self.gamma}, but should be between 0 and 1.")
        self._tap = tap_own_observations(env)
        task = _task_for(potential.features, self._tap or env, function)
        self._reader = Reader(task, function)
        self._potential = potential.over(task.features)
        self._current = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._reader.forget()
        self._current = self._potential_at(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._reader.history > 1:
            self._reader.remember()
        previous, self._current = self._current, self._potential_at(observation)
        shaped = shaped_reward(float(reward), self.gamma, previous, self._current, bool(terminated))
        return observation, shaped, terminated, truncated, {**info, "unshaped_reward": reward}

    def _potential_at(self, observation: Any) -> float:
        own = self._tap.last_observation if self._tap else observation
        return self._potential.at(self._reader.read(own))


def _task_for(wanted: Features, env: gym.Env, function: Callable[[Any], Any] | None) -> Task:
    """The parts of the observation that hold the `wanted` features, read as those were."""
    task = describe(
        env,
        function=function,
        history=history_of(wanted),
        # The actions are the learner's affair, so they may be continuous. So is the seed.
        actions=Actions.of(gym.spaces.Discrete(1)),
        observation=reset(env, seed=None)[0] if function else None,
        like=wanted,
    )
    features = list(task.features)
    positions = locate(wanted, features).tolist()
    current = len(features) // task.history
    for feature, position in zip(wanted, positions, strict=True):
        for copy in range(position % current, len(features), current):
            features[copy] = features[copy].with_source(origin=feature.origin or None)
    paths = {source.path for source in (features[n].source for n in positions) if source}
    needed = {
        "features": tuple(f for f in features if f.source and f.source.path in paths),
        "images": tuple(image for image in task.images if image.path in paths),
        "leaves": tuple(leaf for leaf in task.leaves if leaf.path in paths),
    }
    return task.model_copy(update=needed)
