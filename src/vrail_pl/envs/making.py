"""Making environments, and holding them to the Gymnasium interface."""

import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from vrail_pl._utils.errors import InputError, located
from vrail_pl.config import references
from vrail_pl.config.arguments import from_plain
from vrail_pl.config.env import EnvSettings
from vrail_pl.config.fields import Component
from vrail_pl.features.actions import Actions
from vrail_pl.features.known import layers

DEFAULT_TIME_LIMIT = 10_000
_LARGEST_REWARD = 1e30  # Replay holds float32.

_OLD_API = (
    "The environment uses the old Gym interface: reset must take a seed and return (observation, "
    "info), and step must return (observation, reward, terminated, truncated, info). Update it, or "
    "wrap it with the shimmy package."
)
_ADAPTERS = {
    "vrail/SparseTaxi-v0": "taxi:SparseTaxi",
    "vrail/WallTaxi-v0": "taxi:WallTaxi",
    "vrail/DoorKey-v0": "doorkey:DoorKey",
    "vrail/Crafter-v0": "crafter:Crafter",
}
for _id, _entry in _ADAPTERS.items():
    gym.register(
        _id, f"vrail_pl.envs.adapters.{_entry}", max_episode_steps=200 if "Taxi" in _id else None
    )


def make_env(
    settings: EnvSettings, *, other_than: gym.Env | None = None, **extra_kwargs: Any
) -> gym.Env:
    """A new environment with its wrappers. It always has a time limit."""
    try:
        env = _make_base(settings, {**from_plain(settings.kwargs, "env.kwargs"), **extra_kwargs})
        if not isinstance(env, gym.Env):
            is_old = hasattr(env, "step") and not isinstance(env, gym.vector.VectorEnv)
            raise InputError(
                f"The environment must be a single gymnasium.Env, not {type(env).__name__}. "
                + _OLD_API * is_old
            )
        if settings.max_episode_steps and time_limit(env) is None:
            # Inside the wrappers, where `gym.make` puts it too.
            env = gym.wrappers.TimeLimit(env, settings.max_episode_steps)
        for wrapper in settings.wrappers:
            env = _wrapped(env, wrapper)
    except InputError:
        raise
    except gym.error.DeprecatedEnv as error:
        raise InputError(str(error)) from error
    except gym.error.UnregisteredEnv as error:
        raise InputError(
            f"Unknown environment {settings.name}: {error}\n"
            "If a package registers it, name that too, as package:id."
        ) from error
    except Exception as error:
        raise InputError(
            f"Cannot make the environment {settings.name}: {located(error)}"
        ) from error
    if other_than is not None and env.unwrapped is other_than.unwrapped:
        raise InputError(
            "The factory must make a new environment each time: evaluation needs its own."
        )
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gym.Space):
            raise InputError(f"The environment needs a Gymnasium space as its {space}.")
    limit, own_limit = settings.max_episode_steps, time_limit(env)
    if own_limit is None:
        return gym.wrappers.TimeLimit(env, limit or DEFAULT_TIME_LIMIT)
    if limit is not None and limit > own_limit:
        raise InputError(f"env.max_episode_steps is {limit}, but a wrapper cuts at {own_limit}.")
    return gym.wrappers.TimeLimit(env, limit) if limit and limit < own_limit else env


def _wrapped(env: gym.Env, wrapper: Component) -> gym.Env:
    wrap = references.resolve(wrapper.class_path)
    given = from_plain(wrapper.init_args, "env.wrappers")
    if getattr(wrap, "__module__", "").startswith("gymnasium."):
        # These insist on tuples for shapes, which YAML does not have.
        given = {name: tuple(x) if isinstance(x, list) else x for name, x in given.items()}
    wrapped = wrap(env, **given)
    if not isinstance(wrapped, gym.Env):
        raise InputError(f"The wrapper {wrapper.class_path} must return a gymnasium.Env.")
    return wrapped


def _make_base(settings: EnvSettings, kwargs: dict[str, Any]) -> Any:
    target = settings.id
    if isinstance(target, gym.Env):
        raise InputError(
            "Pass a function that makes the environment, not the environment: evaluation needs "
            "a second one."
        )
    if not isinstance(target, str):
        return target(**kwargs)  # type: ignore[misc]
    if target.endswith(".py"):
        raise InputError(f"Name the class in the file too, as in {target}:MyEnv.")
    source, _, name = target.rpartition(":")
    if source == references.UNNAMED or (
        source and (hasattr(references.import_module(source), name))
    ):
        return references.resolve(target)(**kwargs)
    if references.is_file_reference(target) and name not in gym.registry:
        references.resolve(target)  # Raises, naming the closest match.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", ".*Using the latest versioned environment")
        # Our own checks run on every step, and say what to do.
        kwargs = {"max_episode_steps": settings.max_episode_steps, **kwargs}
        return gym.make(name, disable_env_checker=True, **kwargs)


def time_limit(env: gym.Env) -> int | None:
    limits = [x._max_episode_steps for x in layers(env) if isinstance(x, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def episode_seed(run_seed: int, episode: int, *, evaluation: bool = False) -> int:
    """A seed below 2**31 that depends on nothing that happened before the episode."""
    mixed = (2 * run_seed + evaluation + 1) * 0x9E3779B97F4A7C15 + episode
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed %= 1 << 64
        mixed = (mixed ^ mixed >> 29) * multiplier
    return mixed % (1 << 64) >> 33


def reset(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument" in str(error):
            raise InputError(f"{error}. {_OLD_API}") from error
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise InputError(_OLD_API)
    return result


def checked_reward(reward: Any) -> float:
    try:
        number = float(reward)
    except (TypeError, ValueError):
        raise InputError(f"A reward must be one number, not {reward!r:.40}.") from None
    if not -_LARGEST_REWARD < number < _LARGEST_REWARD:
        raise InputError(
            f"The environment gave the reward {number}. Rewards must be finite; fix the "
            "environment or clip them in a wrapper."
        )
    return number


def try_out(env: gym.Env, actions: Actions) -> bool:
    """Take one step, so that an old-style environment is refused before any work is done.

    Returns whether it offers action masks.
    """
    _, info = reset(env, seed=0)
    mask = mask_source(env, info)(info)
    action = 0 if mask is None else int(np.argmax(actions.flat_mask(mask)))
    try:
        _, reward, _, _, info = env.step(actions.for_env(action))
    except ValueError as error:
        if "values to unpack (expected 5" in str(error):
            raise InputError(_OLD_API) from error
        raise
    checked_reward(reward)
    if not isinstance(info, dict):
        raise InputError(f"The info that step returns must be a dict, not {info!r:.40}.")
    return mask is not None or "action_mask" in info


def mask_source(env: gym.Env, info: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    """From the info of a reset, a function from any info to the action mask, or to None."""
    if "action_mask" not in info and env.has_wrapper_attr("action_masks"):
        method = env.get_wrapper_attr("action_masks")
        return lambda _: method() if callable(method) else env.get_wrapper_attr("action_masks")
    return lambda info: info.get("action_mask")
