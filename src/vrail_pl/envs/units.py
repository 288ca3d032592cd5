"""Observations and rewards in the environment's own units, from beneath normalising wrappers.

The agent standardises its inputs and targets itself. What it stores then keeps its meaning as the
statistics move, and values, potentials and explanations are in units that the user knows.
"""

from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from vrail_pl.envs.statistics import is_normalizer
from vrail_pl.features.known import layers

_LEAVE_BOTH = (
    gym.ActionWrapper,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.TimeLimit,
)
_LEAVE_OBSERVATIONS = (*_LEAVE_BOTH, gym.RewardWrapper, wrappers.NormalizeReward)
_LEAVE_REWARDS = (*_LEAVE_BOTH, gym.ObservationWrapper, wrappers.FrameStackObservation)


class Tap(gym.Wrapper):
    """Sits directly beneath the wrapper `above`, and keeps what it last passed up."""

    def __init__(self, above: gym.Wrapper) -> None:
        super().__init__(above.env)
        self.above, above.env = above, self
        self.last_observation: Any = None
        self.last_reward: Any = 0.0

    def reset(self, **arguments: Any) -> Any:
        self.last_observation, _ = result = self.env.reset(**arguments)
        return result

    def step(self, action: Any) -> Any:
        self.last_observation, self.last_reward, _, _, _ = result = self.env.step(action)
        return result

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """Leaves the tap out, so that the environment can be made again from it."""
        return self.env.spec

    def remove(self) -> None:
        self.above.env = self.env


def tap_own_observations(env: gym.Env) -> Tap | None:
    """A tap beneath `NormalizeObservation`, if that is the last wrapper to change observations."""
    last = _outermost_besides(env, _LEAVE_OBSERVATIONS)
    return Tap(last) if last and type(last) is wrappers.NormalizeObservation else None


class OwnUnits(gym.Wrapper):
    """Undoes each normalising wrapper that is the last to change its quantity.

    Args:
        env: The environment with its wrappers, all of which still run.
        undo: False only finds the environment's own reward, and changes nothing.
    """

    def __init__(self, env: gym.Env, undo: bool) -> None:
        super().__init__(env)
        rewarding = _outermost_besides(env, _LEAVE_REWARDS)
        normalizer = next(filter(_normalizes_rewards, layers(env)), None)
        is_last = rewarding is normalizer and type(normalizer) is wrappers.NormalizeReward
        self.undoes_rewards = undo and is_last
        self.reward_tap = Tap(normalizer) if normalizer else None
        self.observation_tap = tap_own_observations(env) if undo else None
        if self.observation_tap:
            self.observation_space = self.observation_tap.observation_space
        self.wrapped_observation: Any = None

    @staticmethod
    def is_needed(env: gym.Env) -> bool:
        return any(
            type(layer) is wrappers.NormalizeObservation or _normalizes_rewards(layer)
            for layer in layers(env)
        )

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        return self._own(observation), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self.undoes_rewards and self.reward_tap:
            reward = self.reward_tap.last_reward
        return self._own(observation), reward, terminated, truncated, info

    def remove_taps(self) -> None:
        for tap in filter(None, (self.observation_tap, self.reward_tap)):
            tap.remove()

    def _own(self, observation: Any) -> Any:
        self.wrapped_observation = observation
        return self.observation_tap.last_observation if self.observation_tap else observation


def _outermost_besides(env: gym.Env, harmless: tuple[type, ...]) -> gym.Wrapper | None:
    return next((x for x in reversed(layers(env)) if not isinstance(x, (Tap, *harmless))), None)


def observation_normalizer(env: gym.Env) -> str | None:
    """The name of a wrapper whose running statistics the observations of `env` may depend on."""
    found = (x for x in layers(env) if is_normalizer(x) and not _normalizes_rewards(x))
    return next((type(wrapper).__name__ for wrapper in found), None)


def _normalizes_rewards(wrapper: gym.Wrapper) -> bool:
    """Gymnasium's `NormalizeReward`, and the likes of it that projects carry."""
    has_returns = bool({"return_rms", "ret_rms"} & vars(wrapper).keys())
    return has_returns or (isinstance(wrapper, gym.RewardWrapper) and is_normalizer(wrapper))
