"""Playing episodes in one copy of an environment."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import gymnasium as gym
import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.config import references
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.envs import interface
from vrail_pl.envs.interface import LARGEST_REWARD, checked_reward
from vrail_pl.envs.making import close_env, make_env, time_limit
from vrail_pl.envs.statistics import WrapperStatistics
from vrail_pl.envs.units import OwnUnits, observation_normalizer
from vrail_pl.features.actions import Actions
from vrail_pl.features.describing import describe
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import MASK, Task, observed_mask

# Where an environment has no time limit. It doubles whenever it cuts off a training episode, so
# an episode of any length is played to its end in time, and an endless one is still reset.
FIRST_CUT_OFF = 25_000
_NEVER = 1 << 62

MaskSource = Callable[[Any, dict[str, Any]], Any]  # from an observation and its info


class Player:
    """One open environment, which may serve checks, training and evaluation in turn.

        with Player(settings) as player:
            player.reset(seed)
            while player.running:
                player.step(policy(player.reader.values, player.reader.mask))

    Opening it takes one reset and one step, or only the reset if `task` is given.

    Args:
        settings: A config's `env` group. An environment given as an instance is not closed.
        features: A config's `features` group.
        task: A stored run's task. The environment must still offer it, and is read as it says.
        **env_kwargs: Further arguments of the environment, such as `render_mode`.

    Attributes:
        reader: Holds the `values`, `images` and `mask` of the current state.
        running: Whether the episode takes another step.
        terminated: The environment ended the episode.
        truncated: A time limit ended it, whether the environment's or ours.
        cut_off: That limit was ours, so the episode's return is incomplete.
        own_reward: The last reward, before any wrapper normalised it.
        episode_return: The sum of the episode's own rewards.
        episode_length: Its number of steps.
        info: The info of the last reset or step.
    """

    def __init__(
        self,
        settings: EnvSettings,
        features: FeatureSettings | None = None,
        *,
        task: Task | None = None,
        **env_kwargs: Any,
    ) -> None:
        self.settings, features = settings, features or FeatureSettings()
        self.feature_settings = features
        self.function = references.resolve(features.function)
        self.running = self.terminated = self.truncated = self.cut_off = False
        self.own_reward = self.episode_return = 0.0
        self.episode_length = self._last_step = self._cut_offs = 0
        self.info: dict[str, Any] = {}
        self._is_frozen = False
        self._observation: Any = None
        self._mask_source: MaskSource | None = None
        with ExitStack() as stack:
            self.env: gym.Env = make_env(settings, **env_kwargs)
            stack.callback(close_env, settings, self.env)
            self.own_time_limit = time_limit(self.env)
            self._statistics = WrapperStatistics(self.env)
            self._statistics_at_reset = self._statistics.state_dict()
            self._units = None
            if OwnUnits.is_needed(self.env):
                self.env = self._units = OwnUnits(self.env, undo=task is None or task.own_units)
                stack.callback(self._units.remove_taps)
            self._reward_tap = self._units.reward_tap if self._units else None
            with self.frozen():
                self.task = self._find_task(features, task)
            self.reader = Reader(self.task, self.function)
            self._open = stack.pop_all()
        actions = self.task.actions
        self._first_action = actions.starts[0] if actions.kind == "integer" else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the environment. Further calls do nothing."""
        self.running = False
        self._open.close()

    @property
    def observation(self) -> Any:
        """The current observation as the outermost wrapper gave it, for other libraries' agents."""
        return self._units.wrapped_observation if self._units else self._observation

    @property
    def cut_off_steps(self) -> int | None:
        """The length at which we cut an episode off, where the environment has no time limit."""
        if self.own_time_limit:
            return None
        return self.settings.cut_off_steps or FIRST_CUT_OFF << self._cut_offs

    def reset(self, seed: int | None, limit: int | None = None) -> None:
        """Start an episode, which is cut off after `limit` steps if nothing ends it sooner."""
        if self._statistics.wrappers and not self._is_frozen:
            self._statistics_at_reset = self._statistics.state_dict()
        self._observation, self.info = observation, info = interface.reset(self.env, seed)
        self.terminated = self.truncated = self.cut_off = False
        self.own_reward = self.episode_return = 0.0
        self.episode_length = 0
        self._last_step = min(self.cut_off_steps or _NEVER, limit or _NEVER)
        self.reader.forget()
        self.reader.read(observation)
        if self.task.masked:
            self._mask_source = _mask_source(self.env, observation, info)
            self.reader.read_mask(self._mask_source(observation, info))
        self.running = True

    def step(self, action: int) -> float:
        """Take the action numbered `action`, and return the reward to learn from."""
        first = self._first_action
        chosen = self.task.actions.for_env(action) if first is None else action + first
        reward: Any
        observation, reward, terminated, truncated, self.info = self.env.step(chosen)
        if type(reward) is not float or not -LARGEST_REWARD < reward < LARGEST_REWARD:
            reward = checked_reward(reward)
        tap = self._reward_tap
        self.own_reward = own = reward if tap is None else checked_reward(tap.last_reward)
        self.episode_return += own
        self.episode_length = length = self.episode_length + 1
        self._observation = observation
        reader = self.reader
        if reader.history > 1:
            reader.remember()
        reader.read(observation)
        if self._mask_source:
            reader.read_mask(None if terminated else self._mask_source(observation, self.info))
        if terminated or truncated or length >= self._last_step:
            self._end_episode(bool(terminated), bool(truncated))
        return reward

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Episodes played inside, such as evaluations, leave `state_dict()` as it was."""
        was_frozen, self._is_frozen = self._is_frozen, True
        try:
            with self._statistics.frozen():
                yield
        finally:
            self._is_frozen = was_frozen

    def freeze(self) -> None:
        """Stop the statistics for good, in a player that only ever evaluates."""
        self._is_frozen = True
        self._statistics.freeze()

    def rewind(self) -> None:
        """Put the statistics back to before the last training episode, to play it again."""
        self._statistics.load_state_dict(self._statistics_at_reset)

    def state_dict(self) -> dict[str, Any]:
        """The wrappers' statistics and our cut-off, as plain lists and numbers."""
        return {
            "statistics": self._statistics.state_dict(),
            "statistics_at_reset": self._statistics_at_reset,
            "cut_offs": self._cut_offs,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state_dict()`. An empty one stands for a player that has not played."""
        self._statistics.load_state_dict(state.get("statistics", {}))
        self._statistics_at_reset = state.get("statistics_at_reset", {})
        self._cut_offs = state.get("cut_offs", 0)

    def _end_episode(self, terminated: bool, truncated: bool) -> None:
        self.running, self.terminated = False, terminated
        self.cut_off = not (terminated or truncated)
        self.truncated = truncated or self.cut_off
        if self.cut_off and not self._is_frozen and self.episode_length == self.cut_off_steps:
            self._cut_offs += self.settings.cut_off_steps is None

    def _find_task(self, features: FeatureSettings, stored: Task | None) -> Task:
        # Before the spaces are read: some environments settle them only in `reset`.
        observation, info = interface.first_reset(self.env, seed=0)
        actions = Actions.of(self.env.action_space)
        observed = (self._units and self._units.observation_tap) or self.env
        task = describe(
            observed,
            names=features.names,
            function=self.function,
            potential=features.potential,
            history=features.history,
            codes=features.codes,
            actions=actions,
            observation=observation,
            like=stored.features if stored else (),
        )
        if stored:
            if not task.reads_like(stored):
                raise InputError(
                    f"{self.settings.name} has other features or actions than the run had."
                )
            return stored
        Reader(task, self.function).read(observation)
        mask = _mask_source(self.env, observation, info)(observation, info)
        is_usable = mask is not None and self.settings.masks
        action = int(np.argmax(actions.flat_mask(mask))) if is_usable else 0
        info = interface.first_step(self.env, actions.for_env(action))
        masked = self.settings.masks and (mask is not None or MASK in info)
        found = {
            "masked": masked,
            "own_units": self._units is not None,
            "normalized_by": observation_normalizer(observed),
        }
        return task.model_copy(update=found)


def _mask_source(env: gym.Env, observation: Any, info: dict[str, Any]) -> MaskSource:
    """Where the action masks are, judging by what a reset gave."""
    if MASK not in info:
        if env.has_wrapper_attr("action_masks"):
            method = env.get_wrapper_attr("action_masks")
            return lambda *_: method() if callable(method) else env.get_wrapper_attr("action_masks")
        if observed_mask(observation) is not None:
            return lambda observation, _: observed_mask(observation)
    return lambda _, info: info.get(MASK)
