"""Making environments from their settings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from vrail_pl._utils.errors import InputError, listing, located
from vrail_pl.config import references
from vrail_pl.config.arguments import from_plain
from vrail_pl.config.env import EnvSettings
from vrail_pl.config.fields import Component
from vrail_pl.envs import interface
from vrail_pl.features.known import layers

_ADAPTERS = {
    "vrail/SparseTaxi-v0": "taxi:SparseTaxi",
    "vrail/WallTaxi-v0": "taxi:WallTaxi",
    "vrail/DoorKey-v0": "doorkey:DoorKey",
    "vrail/Crafter-v0": "crafter:Crafter",
}
# Our configs name Taxi-v4. Older Gymnasium has the same dynamics as Taxi-v3.
if "Taxi-v4" not in gym.registry:
    gym.register("Taxi-v4", gym.spec("Taxi-v3").entry_point, 8, max_episode_steps=200)
for _id, _entry in _ADAPTERS.items():
    gym.register(
        _id, f"vrail_pl.envs.adapters.{_entry}", max_episode_steps=200 if "Taxi" in _id else None
    )


def make_env(settings: EnvSettings, **extra_kwargs: Any) -> gym.Env:
    """The environment with its wrappers. If that fails, what was made of it is closed."""
    env = None
    try:
        with _as_input_errors(settings):
            kwargs = from_plain(settings.kwargs, "env.kwargs") | extra_kwargs
            env = _make_base(settings, kwargs)
            interface.require_single_env(env)
            interface.accept_options(env)
            if settings.max_episode_steps and time_limit(env) is None:
                # Inside the wrappers, where `gym.make` puts it too.
                env = gym.wrappers.TimeLimit(env, settings.max_episode_steps)
            for wrapper in settings.wrappers:
                env = _wrapped(env, wrapper)
                interface.accept_options(env)
        for space in ("observation_space", "action_space"):
            if not isinstance(getattr(env, space, None), gym.Space):
                raise InputError(f"The environment needs a Gymnasium space as its {space}.")
        return _limited(env, settings.max_episode_steps)
    except BaseException:
        close_env(settings, env)
        raise


def close_env(settings: EnvSettings, env: Any) -> None:
    """An environment that was given as an instance is left for the user to close."""
    if hasattr(env, "close") and not interface.is_instance(settings.id):
        env.close()


@contextmanager
def _as_input_errors(settings: EnvSettings) -> Iterator[None]:
    try:
        yield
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


def _limited(env: gym.Env, limit: int | None) -> gym.Env:
    own_limit = time_limit(env)
    if limit is None or limit == own_limit:
        return env
    if own_limit and limit > own_limit:
        raise InputError(f"env.max_episode_steps is {limit}, but a wrapper cuts at {own_limit}.")
    return gym.wrappers.TimeLimit(env, limit)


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
    if interface.is_instance(target):
        if kwargs:
            raise InputError(
                f"The environment is already made, so it cannot be given {listing(kwargs)}. Pass "
                "its class or a function that makes it."
            )
        return target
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
    """The shortest limit among the `TimeLimit` wrappers, or None if there is none."""
    limits = [x._max_episode_steps for x in layers(env) if isinstance(x, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def episode_seed(run_seed: int, episode: int, *, evaluation: bool = False) -> int:
    """A seed below 2**31 that depends on nothing that happened before the episode."""
    mixed = (2 * run_seed + evaluation + 1) * 0x9E3779B97F4A7C15 + episode
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed %= 1 << 64
        mixed = (mixed ^ mixed >> 29) * multiplier
    return mixed % (1 << 64) >> 33
