"""The Lightning face of the environment and the replay buffer."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.generators import global_generators, set_global_generators
from vrail_pl._utils.lightning import LightningDataModule
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.config.settings import MAX_ENVS, DataSettings
from vrail_pl.envs.playing import Player
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.collector import Collector, Episode, Progress
from vrail_pl.replay.turns import TurnCollector

_DEFAULT = DataSettings()
_VALIDATION_EPISODES, _TEST_EPISODES, _TEST_STEPS = 20, 100, 20_000
_CYCLES_SHARE_OF_RUN, _MOST_ROLLOUTS_IN_CYCLE = 1 / 25, 10
_NUMBERS_FOR_A_ROLLOUT = 100  # of an observation, since a wide one makes a refit slower
_ACTION_LISTS = "actions", "finished_actions"


class Refit:
    """The batch that ends a cycle. The others are the `Collector`, once for each rollout."""

    def __init__(self, data: "ReplayDataModule") -> None:
        self.collector, self._data = data.collector, data

    def take_states(self) -> States:
        """End the cycle, and return the states to fit the potential on."""
        states = self._data.sample_states()
        self.skip()
        return states

    def skip(self) -> None:
        """End the cycle."""
        progress = self._data.progress
        progress.cycles += 1
        progress.rollouts_in_cycle, progress.cycle_first_step = 0, progress.steps


class EvaluationBatch:
    """The one batch of validation or testing: up to `episodes`, none started after `steps`."""

    def __init__(self, collector: Collector, episodes: int, steps: int | None) -> None:
        self.collector, self.episodes, self.steps = collector, episodes, steps


class ReplayDataModule(LightningDataModule):
    """Owns the environment, the replay buffer and their checkpoint state. An epoch is one cycle.

    Args:
        env: An id, `module:id`, `file.py:Class`, a factory, a config's `env` group, or an open
            `Player`.
        seed: Decides every episode's seed and the states of each fit.
        envs: The copies of the environment to train on. Several step in worker processes.
        features: A config's `features` group.
        capacity: The observations that replay holds.
        rollout_episodes: The fewest episodes in a rollout, which is one batch.
        rollout_steps: The fewest steps in a rollout.
        split_episode_steps: A rollout also ends inside an episode that has run this long in it.
        rollouts_per_cycle: The rollouts between two fits of the potential. By default one at
            first (or one for each 100 numbers in an observation), and up to ten as the run grows.
        fit_states: Whether a fit takes each state once, or as often as it was replayed.
        fit_size: The most states in a fit.
        time_limits: `terminate` treats a time limit as the end of the task.
        validation_episodes: The greedy episodes of a validation. By default up to 20, and during
            `fit` none starts after a quarter as many steps as were trained since the last one.
        test_episodes: Those of a test. By default up to 100, none starting after 20,000 steps.

    Attributes:
        task: The features and actions, from which an agent is made.
        env: The environment in this process. It stays open until `close`.
    """

    def __init__(
        self,
        env: Any,
        *,
        seed: int = 0,
        envs: int = 1,
        features: Any = None,
        capacity: int = _DEFAULT.capacity,
        rollout_episodes: int = _DEFAULT.rollout_episodes,
        rollout_steps: int = _DEFAULT.rollout_steps,
        split_episode_steps: int | None = _DEFAULT.split_episode_steps,
        rollouts_per_cycle: int | None = _DEFAULT.rollouts_per_cycle,
        fit_states: Literal["distinct", "replayed"] = _DEFAULT.fit_states,
        fit_size: int = _DEFAULT.fit_size,
        time_limits: Literal["bootstrap", "terminate"] = _DEFAULT.time_limits,
        validation_episodes: int | None = None,
        test_episodes: int | None = None,
    ) -> None:
        given = locals()
        super().__init__()
        self.settings = DataSettings.checked({x: given[x] for x in DataSettings.model_fields})
        if any(count is not None and count < 1 for count in (validation_episodes, test_episodes)):
            raise InputError("validation_episodes and test_episodes must be at least 1.")
        if not 1 <= envs <= MAX_ENVS:
            raise InputError(f"envs is {envs}, but should be from 1 to {MAX_ENVS}.")
        if capacity < 2 * envs:
            raise InputError(f"A replay of {capacity} observations is too small for {envs} copies.")
        self.validation_episodes, self.test_episodes = validation_episodes, test_episodes
        self.feature_settings = FeatureSettings.checked(features or {})
        if not isinstance(env, Player):
            group = env if isinstance(env, dict | EnvSettings) else {"id": env}
            env = Player(EnvSettings.checked(group), self.feature_settings)
        self.player: Player = env
        self.env_settings, self.env, self.task = env.settings, env.env, env.task
        self.function = env.function
        try:
            reader = env.reader if envs == 1 else Reader(env.task, env.function)
            self.buffer = ReplayBuffer(reader, self.settings.capacity, envs)
            kind = Collector if envs == 1 else TurnCollector
            self.collector = kind(env, self.buffer, seed, self.settings)
        except BaseException:
            env.close()
            raise

    @property
    def progress(self) -> Progress:
        """The counts of steps and cycles."""
        return self.collector.progress

    @property
    def episodes(self) -> list[Episode]:
        """The finished training episodes."""
        return self.collector.episodes

    @property
    def rollouts_in_this_cycle(self) -> int:
        """A refit goes through the whole replay, so by default cycles lengthen as that fills."""
        settings, steps = self.settings, self.progress.cycle_first_step
        wanted = round(_CYCLES_SHARE_OF_RUN * steps / settings.rollout_steps)
        breadth = len(self.task.features) + sum(map(math.prod, self.task.image_shapes))
        least = math.ceil(breadth / _NUMBERS_FOR_A_ROLLOUT)
        return settings.rollouts_per_cycle or min(max(wanted, least), _MOST_ROLLOUTS_IN_CYCLE)

    def close(self) -> None:
        """Close the environment, and its copies."""
        self.collector.close()
        self.player.close()

    def sample_states(self) -> States:
        """The states that a fit of the potential would take now."""
        return states_to_fit(self.buffer, self.settings, self.collector.seed, self.progress.cycles)

    def teardown(self, stage: str) -> None:
        self.collector.give_up_place()  # The caller may use the environment before it trains on.
        self.collector.close()

    def on_exception(self, exception: BaseException) -> None:
        self.collector.close()

    def train_dataloader(self) -> "_Cycle":
        return _Cycle(self)

    def val_dataloader(self) -> "_OneBatch":
        episodes, steps, trainer = self.validation_episodes, None, self.trainer
        if episodes is None and trainer and trainer.state.fn == "fit":
            cycles, settings = trainer.check_val_every_n_epoch or 1, self.settings
            steps = 1 + cycles * self.rollouts_in_this_cycle * settings.rollout_steps // 4
        elif episodes is None:
            steps = _TEST_STEPS
        return _OneBatch(EvaluationBatch(self.collector, episodes or _VALIDATION_EPISODES, steps))

    def test_dataloader(self) -> "_OneBatch":
        episodes = self.test_episodes
        steps = None if episodes else _TEST_STEPS
        return _OneBatch(EvaluationBatch(self.collector, episodes or _TEST_EPISODES, steps))

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch

    def state_dict(self) -> dict[str, Any]:
        # Tensors and plain values only, so that checkpoints load with weights_only=True.
        progress = vars(self.progress)
        actions = {x: torch.from_numpy(np.array(progress[x], np.int16)) for x in _ACTION_LISTS}
        return {
            "progress": progress | actions,
            "episodes": torch.from_numpy(np.array(self.episodes, float)),
            "buffer": {
                name: torch.from_numpy(np.ascontiguousarray(array))
                for name, array in self.buffer.state_dict().items()
            },
            "player": self.player.state_dict(),
            "collector": self.collector.state_dict(),
            **global_generators(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        progress, collector = state_dict["progress"], state_dict.get("collector", {})
        if (copies := collector.get("copies", 1)) != self.buffer.copies:
            raise InputError(f"The checkpoint is of a run with envs={copies}. Set envs to that.")
        self.collector.load_state_dict(collector)
        actions = {x: np.asarray(progress.get(x, [])).tolist() for x in _ACTION_LISTS}
        self.collector.progress = Progress(**progress | actions)
        self.collector.episodes = stored_episodes(state_dict)
        self.collector.is_displaced = True
        self.buffer.load_state_dict({k: v.numpy() for k, v in state_dict["buffer"].items()})
        self.player.load_state_dict(state_dict.get("player", {}))
        # Format version 1 held torch's state as a tensor.
        torch_rng = state_dict["torch_rng"]
        is_tensor = isinstance(torch_rng, torch.Tensor)
        set_global_generators(
            state_dict | {"torch_rng": torch_rng.numpy() if is_tensor else torch_rng}
        )


def states_to_fit(buffer: ReplayBuffer, settings: DataSettings, seed: int, cycle: int) -> States:
    """The sample of `buffer` that the fit at the end of `cycle` (from 0) takes."""
    rng, distinct = np.random.default_rng([seed, cycle]), settings.fit_states == "distinct"
    return buffer.states(buffer.sample_slots(settings.fit_size, rng, distinct=distinct))


def stored_episodes(state_dict: dict[str, Any]) -> list[Episode]:
    """The episodes in a `ReplayDataModule`'s state."""
    return [
        Episode(int(number), int(steps), total, int(length), epsilon, any(cut_off))
        for number, steps, total, length, epsilon, *cut_off in state_dict["episodes"].tolist()
    ]


class _OneBatch:
    """Not a list, which Lightning would take for several data loaders."""

    def __init__(self, batch: EvaluationBatch) -> None:
        self._batch = batch

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[EvaluationBatch]:
        yield self._batch


class _Cycle:
    """The batches that remain of the current cycle, wherever a resumed run finds itself."""

    def __init__(self, data: ReplayDataModule) -> None:
        self._data = data

    def __iter__(self) -> Iterator[Collector | Refit]:
        data = self._data
        remaining = data.rollouts_in_this_cycle - data.progress.rollouts_in_cycle
        return iter([*[data.collector] * remaining, Refit(data)])
