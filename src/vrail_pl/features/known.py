"""Real names for the observations of well-known environments."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

TAXI_STOPS = ("R", "G", "Y", "B")
TAXI_DIGITS: dict[str, Sequence[object]] = {
    "row": range(5),
    "col": range(5),
    "passenger": (*TAXI_STOPS, "in_taxi"),
    "destination": TAXI_STOPS,
}

_ENTRY_NAMES = {
    "BlackjackEnv": "player_sum dealer_card usable_ace",
    "CartPoleEnv": "cart_position cart_velocity pole_angle pole_angular_velocity",
    "AcrobotEnv": "cos_theta1 sin_theta1 cos_theta2 sin_theta2 theta1_velocity theta2_velocity",
    "MountainCarEnv": "position velocity",
    "Continuous_MountainCarEnv": "position velocity",
    "LunarLander": "x y x_velocity y_velocity angle angular_velocity left_leg right_leg",
}
_ENTRYWISE = (
    wrappers.DtypeObservation,
    wrappers.NormalizeObservation,
    wrappers.RescaleObservation,
    wrappers.FlattenObservation,
)


def layers(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers around an environment, innermost first."""
    return [*layers(env.env), env] if isinstance(env, gym.Wrapper) else []


def digits(env: gym.Env) -> dict[str, Sequence[object]] | None:
    """The named digits of a state number, most significant first."""
    base: Any = env.unwrapped
    if any(map(_changes_observation, layers(env))):
        return None
    match _gymnasium_class(base):
        case "TaxiEnv":
            found = TAXI_DIGITS
        case "FrozenLakeEnv":
            found = {"row": range(base.nrow), "col": range(base.ncol)}
        case "CliffWalkingEnv":
            found = {"row": range(base.shape[0]), "col": range(base.shape[1])}
        case _:
            return None
    return found


def entry_names(env: gym.Env) -> list[str] | None:
    """A name for each entry of the observation, where no wrapper may have moved them."""
    names = _ENTRY_NAMES.get(_gymnasium_class(env.unwrapped), "").split()
    for layer in layers(env):
        if isinstance(layer, wrappers.FrameStackObservation):
            ages = range(layer.stack_size - 1, -1, -1)
            names = [f"{name}[t-{age}]" if age else name for age in ages for name in names]
            if not isinstance(layer.observation_space, gym.spaces.Box):
                return None
        elif isinstance(layer, wrappers.TimeAwareObservation) and layer.flatten and names:
            names = [*names, "time"]
        elif _changes_observation(layer) and not isinstance(layer, _ENTRYWISE):
            return None
    return names or None


def _changes_observation(layer: gym.Wrapper) -> bool:
    return (
        isinstance(layer, gym.ObservationWrapper)
        or layer.observation_space != layer.env.observation_space
    )


def _gymnasium_class(env: gym.Env) -> str:
    ancestors = (kind for kind in type(env).__mro__ if kind.__module__.startswith("gymnasium."))
    return next(ancestors).__name__
