"""What to call an environment's actions."""

from enum import EnumMeta

import gymnasium as gym

from vrail_pl.features.actions import Actions
from vrail_pl.features.known import layers

_KNOWN = {
    "AcrobotEnv": "torque −1, no torque, torque +1",
    "BlackjackEnv": "stick, hit",
    "CartPoleEnv": "push left, push right",
    "CliffWalkingEnv": "up, right, down, left",
    "FrozenLakeEnv": "left, down, right, up",
    "LunarLander": "no engine, left engine, main engine, right engine",
    "MountainCarEnv": "accelerate left, coast, accelerate right",
    "TaxiEnv": "south, north, east, west, pick up, drop off",
}


def action_names(env: gym.Env, actions: Actions) -> list[str]:
    """The environment's `action_names`, or those that it is known by. Otherwise their values."""
    found: list[object] = []
    if env.has_wrapper_attr("action_names"):
        found = list(env.get_wrapper_attr("action_names"))
    elif not any(isinstance(layer, gym.ActionWrapper) for layer in layers(env)):
        found = _names_of(env.unwrapped)
    return list(map(str, found)) if len(found) == actions.n else numbered(actions)


def numbered(actions: Actions) -> list[str]:
    return [f"action {actions.for_env(number)}" for number in range(actions.n)]


def _names_of(base: gym.Env) -> list[object]:
    if get_meanings := getattr(base, "get_action_meanings", None):  # Atari's way
        return list(get_meanings())
    if isinstance(members := getattr(base, "actions", None), EnumMeta):  # MiniGrid's
        return list(members.__members__)
    # A subclass that has its own `step` may give the numbers other meanings.
    owner = next(kind for kind in type(base).__mro__ if "step" in vars(kind))
    is_known = owner.__module__.startswith("gymnasium.")
    return list(_KNOWN.get(owner.__name__, "").split(", ")) if is_known else []
