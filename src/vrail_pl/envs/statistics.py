"""The running statistics that wrappers such as `NormalizeObservation` keep.

They belong to a run as its weights do: a policy means nothing under other statistics.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from vrail_pl._utils.errors import InputError, listing
from vrail_pl.features.known import layers

_SWITCHES = "update_running_mean", "_update_running_mean"

State = dict[str, dict[str, Any]]  # plain values, by wrapper and attribute


class WrapperStatistics:
    """Saves, restores and freezes the statistics of every wrapper around `env` that has some."""

    def __init__(self, env: gym.Env) -> None:
        keepers = filter(_keeps_statistics, layers(env))
        self.wrappers = {f"{n}:{type(x).__name__}": x for n, x in enumerate(keepers)}
        self._initial = self._current()

    def state_dict(self) -> State:
        """What has changed since the wrappers were made, which leaves their arguments out."""
        changes = {
            name: {key: x for key, x in state.items() if x != self._initial[name].get(key)}
            for name, state in self._current().items()
        }
        return {name: state for name, state in changes.items() if state}

    def load_state_dict(self, state: State) -> None:
        if missing := [name.partition(":")[2] for name in state if name not in self.wrappers]:
            raise InputError(
                f"The run was trained under the statistics of {listing(missing)}, which this "
                "environment's wrappers lack."
            )
        for name, wrapper in self.wrappers.items():
            _restore(wrapper, self._initial[name] | state.get(name, {}))

    def freeze(self) -> list[Any]:
        """Stop the updates of the wrappers that have a switch for it, and return those."""
        running = [x for x in self.wrappers.values() if getattr(x, _SWITCHES[0], False)]
        for wrapper in running:
            setattr(wrapper, _SWITCHES[0], False)
        return running

    @contextmanager
    def frozen(self) -> Iterator[None]:
        before, stopped = self.state_dict(), self.freeze()
        try:
            yield
        finally:
            self.load_state_dict(before)
            for wrapper in stopped:
                setattr(wrapper, _SWITCHES[0], True)

    def _current(self) -> State:
        return {name: _state_of(wrapper) for name, wrapper in self.wrappers.items()}


def is_normalizer(wrapper: gym.Wrapper) -> bool:
    """Whether it keeps a running mean, itself or in an attribute such as `obs_rms`."""
    held = (x for name, x in vars(wrapper).items() if name != "env")
    return any(map(_has_moments, (wrapper, *held)))


def _keeps_statistics(wrapper: gym.Wrapper) -> bool:
    """Other wrappers are left alone: winding back a logger's counters would damage its log."""
    is_users = not type(wrapper).__module__.startswith("gymnasium.")
    return (
        _saves_itself(wrapper)
        or is_normalizer(wrapper)
        or (is_users and isinstance(wrapper, gym.ObservationWrapper | gym.RewardWrapper))
    )


def _saves_itself(wrapper: gym.Wrapper) -> bool:
    return hasattr(wrapper, "state_dict") and hasattr(wrapper, "load_state_dict")


def _has_moments(holder: object) -> bool:
    return _is_numeric(getattr(holder, "__dict__", {}).get("mean"))


def _is_numeric(value: object) -> bool:
    is_numpy = isinstance(value, np.ndarray | np.generic)
    return value.dtype.kind in "biuf" if is_numpy else isinstance(value, int | float)  # type: ignore[attr-defined]


def _state_of(wrapper: Any) -> dict[str, Any]:
    if _saves_itself(wrapper):
        return {"": _plain(wrapper.state_dict())}
    attributes = dict(vars(wrapper))
    for name, holder in vars(wrapper).items():
        if name != "env" and _has_moments(holder):
            attributes |= {f"{name}.{key}": x for key, x in vars(holder).items()}
    return {k: _plain(x) for k, x in attributes.items() if _is_numeric(x) and k not in _SWITCHES}


def _restore(wrapper: Any, state: dict[str, Any]) -> None:
    if _saves_itself(wrapper):
        wrapper.load_state_dict(_from_plain(state[""]))
        return
    for key, value in state.items():
        holder, _, name = key.rpartition(".")
        vars(vars(wrapper)[holder] if holder else wrapper)[name] = _from_plain(value)


def _plain(value: Any) -> Any:
    """Checkpoints load with `weights_only=True`, which refuses NumPy's types."""
    match value:
        case np.ndarray() | np.generic():
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {"<numpy>": kind, "dtype": value.dtype.name, "data": value.tolist()}
        case dict():
            return {key: _plain(x) for key, x in value.items()}
        case list() | tuple():
            return [_plain(x) for x in value]
        case None | int() | float() | str():
            return value
    raise InputError(
        "A wrapper's state_dict may hold numbers, text, NumPy arrays, lists and dicts, but not "
        f"{type(value).__name__}."
    )


def _from_plain(value: Any) -> Any:
    match value:
        case {"<numpy>": kind, "dtype": dtype, "data": data}:
            array = np.array(data, dtype)
            return array if kind == "array" else array[()]
        case dict():
            return {key: _from_plain(x) for key, x in value.items()}
        case list():
            return [_from_plain(x) for x in value]
    return value
