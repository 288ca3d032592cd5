"""Holding an environment to the Gymnasium interface, with messages that name the cause."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from vrail_pl._utils.errors import InputError
from vrail_pl.features.known import layers

LARGEST_REWARD = 1e30  # Replay holds float32.

_OLD_API = (
    "The environment uses the old Gym interface: reset must take a seed and return (observation, "
    "info), and step must return (observation, reward, terminated, truncated, info). Update it, or "
    "wrap it with the shimmy package."
)


def is_instance(target: Any) -> bool:
    """Whether `target` is an environment of any kind, rather than a name or a maker of one."""
    return hasattr(target, "step") and not isinstance(target, type)


def require_single_env(env: Any) -> None:
    """Refuse anything but a `gymnasium.Env`, saying what it seems to be."""
    if isinstance(env, gym.Env) and not isinstance(env, gym.vector.VectorEnv):
        return
    advice = _OLD_API if is_instance(env) else ""
    if hasattr(env, "num_envs"):
        advice = "That is a vector environment: pass what makes one of its copies."
    raise InputError(
        f"The environment must be a single gymnasium.Env, not {type(env).__name__}. {advice}"
    )


def accept_options(env: gym.Env) -> None:
    """Let wrappers pass `options=None` to each `reset` that has no such parameter."""
    layer: Any
    for layer in (env.unwrapped, *layers(env)):
        parameters = inspect.signature(layer.reset).parameters.values()
        if not any(x.name == "options" or x.kind is x.VAR_KEYWORD for x in parameters):
            layer.reset = partial(_reset_without_options, layer.reset)


def _reset_without_options(own: Callable[..., Any], *, options: Any = None, **rest: Any) -> Any:
    return own(**rest) if options is None else own(options=options, **rest)


def reset(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    """`env.reset`, refusing the old Gym interface."""
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument 'seed'" in str(error):
            raise InputError(f"{error}. {_OLD_API}") from error
        raise
    if not _is_observation_and_info(result):
        raise InputError(f"reset returned {result!r:.60}. {_OLD_API}")
    return result


def first_reset(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    """`reset`, which also finds an old interface behind the wrapper that it trips up."""
    try:
        return reset(env, seed)
    except InputError:
        raise
    except Exception:
        for layer in (env.unwrapped, *layers(env))[:-1]:
            reset(layer, seed)
        raise


def _is_observation_and_info(result: Any) -> bool:
    return isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)


def first_step(env: gym.Env, action: Any) -> dict[str, Any]:
    """Take one step, so that an old interface is refused before any work. Returns its info."""
    try:
        _, reward, _, _, info = env.step(action)
    except ValueError as error:
        if "values to unpack (expected 5" in str(error):
            raise InputError(_OLD_API) from error
        raise
    checked_reward(reward)
    if not isinstance(info, dict):
        raise InputError(f"The info that step returns must be a dict, not {info!r:.40}.")
    return info


def checked_reward(reward: Any) -> float:
    """The reward as a finite float."""
    try:
        number = float(reward)
    except (TypeError, ValueError):
        raise InputError(f"A reward must be one number, not {reward!r:.40}.") from None
    if not -LARGEST_REWARD < number < LARGEST_REWARD:
        raise InputError(
            f"The environment gave the reward {number}. Rewards must be finite; fix the "
            "environment or clip them in a wrapper."
        )
    return number
