"""The Lightning face of the environment and the replay buffer."""

import random
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from vrail_pl._utils.lightning import LightningDataModule
from vrail_pl.config import references
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.config.settings import DataSettings
from vrail_pl.envs.describing import open_task
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.collector import Collector, Episode, Progress


class Refit:
    """The batch that ends a cycle. The others are the `Collector`, once for each rollout."""

    def __init__(self, data: "ReplayDataModule") -> None:
        self._data = data

    def take_states(self) -> States:
        """End the cycle, and return the states to fit the potential on."""
        states = self._data.sample_states()
        self.skip()
        return states

    def skip(self) -> None:
        self._data.progress.cycles += 1
        self._data.progress.rollouts_in_cycle = 0


class ReplayDataModule(LightningDataModule):
    """Owns the environment, the buffer and their checkpoint state. One epoch is one cycle.

    `env` is an id, `module:id`, `file.py:Class`, a factory, or a config's `env` group; `features`
    is its `features` group; `settings` are those of its `data` group.
    """

    def __init__(self, env: Any, *, seed: int = 0, features: Any = None, **settings: Any) -> None:
        super().__init__()
        self.settings = DataSettings.checked(settings)
        is_group = isinstance(env, dict | EnvSettings)
        self.env_settings = EnvSettings.checked(env if is_group else {"id": env})
        feature_settings = FeatureSettings.checked(features or {})
        self.env, self.task = open_task(self.env_settings, feature_settings)
        self.function = references.resolve(feature_settings.function)
        self.buffer = ReplayBuffer(Reader(self.task, self.function), self.settings.capacity)
        self.collector = Collector(self.env, self.buffer, seed, self.settings)

    @property
    def progress(self) -> Progress:
        return self.collector.progress

    @property
    def episodes(self) -> list[Episode]:
        return self.collector.episodes

    def train_dataloader(self) -> "_Cycle":
        return _Cycle(self)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch

    def sample_states(self) -> States:
        rng = np.random.default_rng([self.collector.seed, self.progress.cycles])
        distinct = self.settings.fit_states == "distinct"
        slots = self.buffer.sample_slots(self.settings.fit_size, rng, distinct=distinct)
        return self.buffer.states(slots)

    def state_dict(self) -> dict[str, Any]:
        # Tensors and plain values only, so that checkpoints load with weights_only=True.
        numpy_state: Any = np.random.get_state()
        return {
            "progress": asdict(self.progress),
            "episodes": torch.from_numpy(np.array(self.episodes, float)),
            "buffer": {
                name: torch.from_numpy(np.ascontiguousarray(array))
                for name, array in self.buffer.state_dict().items()
            },
            # Users' environments and networks may draw from the global generators.
            "python_rng": random.getstate(),
            "numpy_rng": (numpy_state[0], numpy_state[1].tolist(), *numpy_state[2:]),
            "torch_rng": torch.get_rng_state(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.collector.progress = Progress(**state_dict["progress"])
        self.collector.episodes = [
            Episode(int(number), int(steps), total, int(length), epsilon)
            for number, steps, total, length, epsilon in state_dict["episodes"].tolist()
        ]
        self.buffer.load_state_dict({k: v.numpy() for k, v in state_dict["buffer"].items()})
        random.setstate(state_dict["python_rng"])
        np.random.set_state(state_dict["numpy_rng"])
        torch.set_rng_state(state_dict["torch_rng"])


class _Cycle:
    """The batches that remain of the current cycle, wherever a resumed run finds itself."""

    def __init__(self, data: ReplayDataModule) -> None:
        self._data = data

    def __iter__(self) -> Iterator[Collector | Refit]:
        data = self._data
        remaining = data.settings.rollouts_per_cycle - data.progress.rollouts_in_cycle
        return iter([*[data.collector] * remaining, Refit(data)])
