"""Loading a Stable-Baselines3 model, and asking it for its actions and values."""

import copy
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import concatenate, create_empty_array

from vrail_pl._utils.errors import InputError, located
from vrail_pl.envs.playing import Player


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


class ModelSubject:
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
