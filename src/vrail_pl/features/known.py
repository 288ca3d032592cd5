"""Real names for the observations of well-known environments."""

import sys
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from vrail_pl.features.history import past_name

OTHER = "other"  # the label of every code that has no name
FACING = ("east", "south", "west", "north")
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
            names = [past_name(name, age) for age in ages for name in names]
            if not isinstance(layer.observation_space, gym.spaces.Box):
                return None
        elif isinstance(layer, wrappers.TimeAwareObservation) and layer.flatten and names:
            names = [*names, "time"]
        elif _changes_observation(layer) and not isinstance(layer, _ENTRYWISE):
            return None
    return names or None


def is_minigrid(env: gym.Env) -> bool:
    """Whether it is a MiniGrid whose arrays only MiniGrid's own wrappers have changed."""
    changers = filter(_changes_observation, layers(env))
    return _comes_from(env.unwrapped, "minigrid") and all(
        _comes_from(layer, "minigrid") or isinstance(layer, wrappers.FilterObservation)
        for layer in changers
    )


def labels(env: gym.Env) -> dict[str, Sequence[object]]:
    """Labels for the categories of a well-known environment, by feature."""
    parts = getattr(env.observation_space, "spaces", {})
    has_direction = isinstance(parts, dict) and parts.get("direction") == gym.spaces.Discrete(4)
    return {"direction": FACING} if has_direction and is_minigrid(env) else {}


def channel_labels(env: gym.Env) -> list[list[str]] | None:
    """The meaning of the codes in each of MiniGrid's three channels."""
    wrapped_in = {type(layer).__name__ for layer in layers(env)}
    if not is_minigrid(env) or "SymbolicObsWrapper" in wrapped_in:
        return None
    # Read from the package, since users add objects and colours to its tables.
    constants = sys.modules["minigrid.core.constants"]
    tables = [constants.OBJECT_TO_IDX, constants.COLOR_TO_IDX, constants.STATE_TO_IDX]
    if "FullyObsWrapper" in wrapped_in:
        tables[2] = {str(code): code for code in range(4)}  # The agent's cell holds its direction.
    names = [{code: name for name, code in table.items()} for table in tables]
    return [[*(x.get(code, str(code)) for code in range(max(x) + 1)), OTHER] for x in names]


def channel_names(env: gym.Env, count: int) -> list[str] | None:
    """A name for each of the `count` channels of a MiniGrid's or MinAtar's grid."""
    base: Any = env.unwrapped
    names = []
    if found := channel_labels(env):
        one_hot = [label for labels in found for label in labels[:-1]]
        names = ["object", "color", "state"] if count == 3 else one_hot
    elif _comes_from(base, "minatar") and not any(map(_changes_observation, layers(env))):
        names = sorted(base.game.env.channels, key=base.game.env.channels.get)
    return names if len(names) == count else None


def _comes_from(instance: object, package: str) -> bool:
    return any(kind.__module__.startswith(f"{package}.") for kind in type(instance).__mro__)


def _changes_observation(layer: gym.Wrapper) -> bool:
    return (
        isinstance(layer, gym.ObservationWrapper)
        or layer.observation_space != layer.env.observation_space
    )


def _gymnasium_class(env: gym.Env) -> str:
    ancestors = (kind for kind in type(env).__mro__ if kind.__module__.startswith("gymnasium."))
    return next(ancestors).__name__
