"""Explaining a Stable-Baselines3 model, or a plain function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from vrail_pl._utils.credentials import redacted_errors
from vrail_pl._utils.errors import InputError
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.config.loading import read_tree
from vrail_pl.envs.playing import Player
from vrail_pl.explain.playing import DEFAULT_STEPS, Subject
from vrail_pl.report.explanation import Explanation
from vrail_pl.runs.explaining.in_environment import explain_in_environment
from vrail_pl.runs.explaining.sb3_models import ModelSubject

DEFAULT_GAMMA = 0.99


@redacted_errors()
def explain_agent(
    agent: Any,
    env: str | gym.Env | Callable[..., gym.Env] | Mapping[str, Any],
    *,
    features: Mapping[str, Any] | None = None,
    gamma: float | None = None,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
) -> Explanation:
    """Explain any agent by playing it.

    Args:
        agent: A Stable-Baselines3 DQN, PPO or A2C, or a function from an observation to its
            action values or to an action. A policy alone is valued by its returns.
        env: As for `fit`: an id, an instance (which is left open), a factory, or a config's `env`.
        features: A config's `features` group, for instance `{"names": [...]}`.
        gamma: The discount of a function's values or returns. The default is 0.99.
        steps: About how many steps of the environment to play.
        seed: Decides the episodes.
    """
    is_model = hasattr(agent, "policy") and hasattr(agent, "predict")
    if not (is_model or callable(agent)):
        raise InputError(
            "The agent must be a Stable-Baselines3 model, or a function from an observation to "
            f"action values or an action, but it is a {type(agent).__name__}."
        )
    if is_model and gamma not in (None, agent.gamma):
        raise InputError(f"gamma is {gamma}, but the model's values are for {agent.gamma}.")
    gamma = DEFAULT_GAMMA if gamma is None else gamma
    if not 0 <= gamma <= 1:
        raise InputError(f"gamma is {gamma}, but should be between 0 and 1.")
    # Such an agent is handed observations alone, so it knows of no masks.
    settings = EnvSettings.checked(read_tree({"env": env})["env"] | {"masks": False})
    described = FeatureSettings.checked(features or {})

    def make_subject(player: Player) -> Subject:
        return ModelSubject(agent, player) if is_model else _Function(agent, player, gamma)

    name = env.spec.id if isinstance(env, gym.Env) and env.spec else settings.name
    return Explanation.of(
        explain_in_environment(
            f"{name.rpartition(':')[2]}, {getattr(agent, '__name__', type(agent).__name__)}",
            lambda **env_kwargs: Player(settings, described, **env_kwargs),
            make_subject,
            steps=steps,
            seed=seed,
            can_reopen=not isinstance(settings.id, gym.Env),
        )
    )


class _Function:
    """The `Subject` of a function. It is called once in each state."""

    def __init__(self, function: Callable[[Any], Any], player: Player, gamma: float) -> None:
        self.function, self.player, self.gamma = function, player, gamma
        actions = player.task.actions
        self._numbers = {_key(actions.for_env(number)): number for number in range(actions.n)}

    def observe(self) -> tuple[np.ndarray, float]:
        output = self.function(self.player.observation)
        key, count = _key(output), len(self._numbers)
        if key in self._numbers:
            return np.eye(1, count, self._numbers[key])[0], np.nan
        if len(key) != count or not all(isinstance(x, int | float) for x in key):
            raise InputError(
                f"The agent returned {str(output)[:60]}, which is neither an action of "
                f"{self.player.env.action_space} nor {count} action values."
            )
        if not np.isfinite(best := np.max(key)):
            raise InputError(f"The agent's action values must be finite, but one is {best}.")
        return np.array(key, float), best

    def choose(self, snapshot: tuple[np.ndarray, float]) -> int:
        return int(snapshot[0].argmax())

    def assess(self, snapshots: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        scores, worth = map(np.array, zip(*snapshots, strict=True))
        return scores, worth


def _key(action: Any) -> tuple[Any, ...]:
    """Its numbers, end to end."""
    if isinstance(action, Mapping):
        action = [action[key] for key in sorted(action)]
    if isinstance(action, tuple | list):
        return tuple(number for part in action for number in _key(part))
    array = action.numpy(force=True) if isinstance(action, torch.Tensor) else action
    return tuple(np.ravel(array).tolist())
