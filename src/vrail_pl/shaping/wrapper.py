"""A learned potential as a Gymnasium wrapper, for any RL library."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import gymnasium as gym

from vrail_pl._utils.errors import InputError
from vrail_pl.envs.describing import describe
from vrail_pl.features.actions import Actions
from vrail_pl.features.reading import Reader
from vrail_pl.shaping.formula import shaped_reward
from vrail_pl.shaping.potential import Potential


class ShapedReward(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Rewards become r + γΦ(s′) − Φ(s); the original is in `info["unshaped_reward"]`.

    `gamma` must be the learner's discount, and defaults to the potential's. `function` is the
    feature function, if the potential was learned with one.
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
        # The actions are the learner's affair, so they may be continuous. So is the seed.
        unread = Actions.of(gym.spaces.Discrete(1))
        task = describe(env, function=function, masks=False, actions=unread, seed=None)
        self._reader = Reader(task, function)
        self._potential = potential.over(task.features)
        self._current = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._current = self._potential.at(self._reader.read(observation))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        previous, self._current = self._current, self._potential.at(self._reader.read(observation))
        shaped = shaped_reward(float(reward), self.gamma, previous, self._current, bool(terminated))
        return observation, shaped, terminated, truncated, {**info, "unshaped_reward": reward}
