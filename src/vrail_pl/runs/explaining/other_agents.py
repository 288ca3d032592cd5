"""Explaining a Stable-Baselines3 model, or a plain function."""

import copy
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import concatenate, create_empty_array

from vrail_pl._utils.credentials import redacted_errors
from vrail_pl._utils.errors import InputError, located
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.config.loading import read_tree
from vrail_pl.envs.playing import Player
from vrail_pl.explain.playing import DEFAULT_STEPS, Subject
from vrail_pl.report.explanation import Explanation
from vrail_pl.runs.explaining.in_environment import explain_in_environment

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
        return _Model(agent, player) if is_model else _Function(agent, player, gamma)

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


def load_model(path: Path, trust_code: bool) -> Any:
    """A Stable-Baselines3 DQN, PPO or A2C from its zip file, which holds pickles."""
    try:
        with zipfile.ZipFile(path) as archive:
            saved = json.loads(archive.read("data"))
        module = saved["policy_class"]["__module__"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a Stable-Baselines3 model.") from error
    if not trust_code:
        raise InputError(
            f"{path} holds pickles, so loading it runs code. If you trust it, add --trust-code."
        )
    try:
        import stable_baselines3 as library
    except ImportError as error:
        raise InputError(
            f"{path} needs Stable-Baselines3: pip install stable-baselines3"
        ) from error
    kind: Any = library.PPO if "clip_range" in saved else library.A2C
    try:
        if "exploration_fraction" in saved:
            return library.DQN.load(path, device="cpu", buffer_size=1)
        return kind.load(path, device="cpu")
    except Exception as error:  # Unpickling runs the file's own code.
        raise InputError(
            f"Cannot load {path} ({module}) as a DQN, PPO or A2C: {located(error)}"
        ) from error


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


class _Model:
    """The `Subject` of a DQN, by its action values, or of an actor and its critic."""

    def __init__(self, model: Any, player: Player) -> None:
        self.player, self.policy, self.gamma = player, model.policy, model.gamma
        self._normaliser = model.get_vec_normalize_env()
        if not (hasattr(self.policy, "q_net") or hasattr(self.policy, "action_dist")):
            raise InputError(f"The model is a {type(model).__name__}, not a DQN, PPO or A2C.")
        if model.action_space != player.env.action_space:
            raise InputError(
                f"The model acts in {model.action_space}, but the environment has "
                f"{player.env.action_space}."
            )
        self.policy.set_training_mode(False)
        player.reset(seed=0)
        try:
            self.assess([self.observe()])
        except (AssertionError, KeyError, RuntimeError, ValueError) as error:
            raise InputError(
                f"The model observes {model.observation_space}, but the environment gives "
                f"{player.env.observation_space}. Add the wrappers that it was trained with."
            ) from error

    def observe(self) -> Any:
        observation = self.player.observation
        return observation.copy() if type(observation) is np.ndarray else copy.deepcopy(observation)

    @torch.no_grad()
    def choose(self, snapshot: Any) -> int:
        return int(self._scores(self._tensor(snapshot)).argmax())

    @torch.no_grad()
    def assess(self, snapshots: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        space = self.player.env.observation_space
        empty: Any = create_empty_array(space, len(snapshots))
        batch = self._tensor(concatenate(space, snapshots, empty))
        scores = self._scores(batch).numpy(force=True)
        if hasattr(self.policy, "q_net"):
            worth = scores.max(axis=1)
        else:
            worth = self.policy.predict_values(batch).numpy(force=True)[:, 0]
        if self._normaliser is not None:
            worth = self._normaliser.unnormalize_reward(worth)
        return scores, worth

    def _tensor(self, observation: Any) -> Any:
        if self._normaliser is not None:
            observation = self._normaliser.normalize_obs(observation)
        return self.policy.obs_to_tensor(observation)[0]

    def _scores(self, batch: Any) -> torch.Tensor:
        policy, actions = self.policy, self.player.task.actions
        if hasattr(policy, "q_net"):
            return policy.q_net(batch)
        features = policy.extract_features(batch)
        features = features[0] if isinstance(features, tuple) else features
        logits = policy.action_net(policy.mlp_extractor.forward_actor(features))
        if isinstance(self.player.env.action_space, gym.spaces.MultiBinary):
            logits = torch.stack([torch.zeros_like(logits), logits], dim=2).flatten(1)
        # The parts of an action are chosen independently, so their logits add.
        scores, *others = logits.split(list(actions.sizes), dim=1)
        for part in others:
            scores = (scores[:, :, None] + part[:, None]).flatten(1)
        return scores


def _key(action: Any) -> tuple[Any, ...]:
    """Its numbers, end to end."""
    if isinstance(action, Mapping):
        action = [action[key] for key in sorted(action)]
    if isinstance(action, tuple | list):
        return tuple(number for part in action for number in _key(part))
    array = action.numpy(force=True) if isinstance(action, torch.Tensor) else action
    return tuple(np.ravel(array).tolist())
