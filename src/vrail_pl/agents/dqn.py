"""DQN (Mnih et al., 2015) on rewards shaped by a potential."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError, TrainingError
from vrail_pl.agents import schedules
from vrail_pl.agents.absorbing import absorb, chunks
from vrail_pl.agents.backends.autograd import AutogradBackend, Backend, Parts
from vrail_pl.agents.backends.compiled.backend import CompiledBackend, can_compile, compiled_policy
from vrail_pl.agents.backends.compiled.packing import is_packable
from vrail_pl.agents.module import AgentModule
from vrail_pl.agents.networks import Inputs, default_network
from vrail_pl.agents.td_kernels import new_learning
from vrail_pl.config import references
from vrail_pl.config.agent import GUIDANCE_NEEDS_FROZEN, AgentSettings
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States, Task
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.collector import Collector
from vrail_pl.shaping.potential import PotentialFunction

# Before any reward is seen, values still rank the actions but are zero in replay's float32. A
# potential fitted to them must not be taken for a measure of the rewards.
_NO_UNIT = 1e-100


class DQNAgent(AgentModule):
    """`settings` are those of a config's `agent` group.

    `network` may be a module, or a function that makes one from the task. `optimizer` makes an
    optimiser from the network's parameters and `lr`.
    """

    # A typical reward. The network works in these units, so no setting depends on their scale.
    # It is zero until a reward has been seen.
    unit: torch.Tensor

    def __init__(
        self,
        task: Task,
        *,
        seed: int = 0,
        optimizer: Callable[..., torch.optim.Optimizer] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.task, self.settings = task, AgentSettings.checked(settings)
        self.gamma = self.settings.gamma
        self.potential: PotentialFunction | None = None
        self.inputs = Inputs(task)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.online = self._make_network()
        self.target = copy.deepcopy(self.online)
        make_optimizer = optimizer or _fused_adam
        self.optimizer = make_optimizer(self.online.parameters(), lr=self.settings.learning_rate)
        self.register_buffer(
            "unit", torch.tensor(self.settings.reward_scale or 0.0, dtype=torch.float64)
        )
        self._rng = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._backend: Backend | None = None
        if self.settings.backend == "compiled":
            self._backend_class()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def play(self, collector: Collector) -> dict[str, float]:
        settings, progress = self.settings, collector.progress
        collector.buffer.set_potential(self.potential)
        backend = self._backend_for(collector.buffer)
        learning = backend.parts.learning
        learning.loss_sum[0], learning.inverse_unit[0] = 0.0, self._inverse_unit()
        first_update = self._updates_due(progress.steps)
        with backend.holding_weights():
            while True:
                episodes, steps = len(collector.episodes), collector.episode_first_step
                epsilon = schedules.epsilon(settings, episodes, steps)
                if not collector.begin_episode(epsilon):
                    break
                if settings.learning_rate_half_life_steps:
                    backend.set_learning_rate(schedules.learning_rate(settings, steps))
                learning.guidance[0] = schedules.guidance(settings, steps)
                self._play_episode(collector, backend, epsilon)
                if not math.isfinite(learning.loss_sum[0]):
                    raise TrainingError(
                        f"The loss became {learning.loss_sum[0]} in episode {episodes + 1}. "
                        "Try a lower agent.learning_rate, or agent.max_grad_norm."
                    )
                every = settings.target_sync_episodes
                if every and not progress.actions and len(collector.episodes) % every == 0:
                    backend.move_target(settings.target_tau)
        updates = self._updates_due(progress.steps) - first_update
        if not updates:
            return {}
        # In reward units, like every value shown.
        loss = learning.loss_sum[0] / updates * self.unit.item() ** 2
        return {"updates": updates, "loss": float(loss)}

    def _play_episode(self, collector: Collector, backend: Backend, epsilon: float) -> None:
        settings, progress = self.settings, collector.progress
        act, step, learn = backend.act, collector.step, backend.learn
        while collector.running and progress.steps < settings.warmup_steps:
            step(act(1.0))
            if progress.steps == settings.warmup_steps:
                self.inputs.measure(collector.buffer.ring.values[: len(collector.buffer)])
                backend.rescale()
                self._measure_unit(backend)

        rate, warmup = settings.updates_per_step, settings.warmup_steps
        sync_steps = schedules.target_sync_steps(settings)
        done, has_unit = self._updates_due(progress.steps), self.unit.item() > 0
        while collector.running:
            reward = step(act(epsilon))
            if reward and not has_unit:
                has_unit = self._measure_unit(backend)
            due = int((progress.steps - warmup) * rate)
            learn(due - done)
            done = due
            if sync_steps and progress.steps % sync_steps == 0:
                backend.move_target(settings.target_tau)

    def forward(self, states: States) -> torch.Tensor:
        """The network's outputs [n, actions]."""
        return torch.cat([self.online(*self.inputs(chunk)) for chunk in chunks(states)])

    def q_values(self, states: States) -> np.ndarray:
        was_training = self.online.training
        self.online.eval()
        with torch.no_grad():
            outputs = self(states).numpy(force=True).astype(float)
        self.online.train(was_training)
        shaped = (outputs + self.settings.optimism) * (self.unit.item() or _NO_UNIT)
        return shaped + self._potential_of(states)[:, None]

    def greedy(self, reader: Reader) -> Callable[[], int] | None:
        if self.settings.backend == "autograd" or self.task.images or not is_packable(self.online):
            return None
        return compiled_policy(self.online, self.inputs, reader)

    def set_potential(self, potential: PotentialFunction, states: States | None = None) -> None:
        if states is not None and self.settings.guidance:
            raise InputError(GUIDANCE_NEEDS_FROZEN)
        if states is not None and self.settings.absorb:
            change = (potential(states.values) - self._potential_of(states)) * self._inverse_unit()
            for network in self.online, self.target:
                absorb(network, self.inputs, states, torch.tensor(change))
        self.potential = potential

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(self._rng.view(np.int64))

    def set_extra_state(self, state: torch.Tensor) -> None:
        self._rng.view(np.int64)[0] = state.item()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_backend": None}

    def _make_network(self) -> nn.Module:
        settings, task = self.settings, self.task
        if settings.network is None:
            return default_network(task, settings.hidden, dueling=settings.dueling)
        network = references.resolve(settings.network)
        blank = States(
            np.zeros((2, len(task.features)), np.float32),
            tuple(np.zeros((2, *shape), np.uint8) for shape in task.image_shapes),
        )
        arguments = self.inputs(blank)
        try:
            network = network if isinstance(network, nn.Module) else network(task)
            with torch.no_grad():
                shape = list(network.eval()(*arguments).shape)
        except (TypeError, RuntimeError, AttributeError) as error:
            shape = [f"{type(error).__name__}: {error}"]
        if shape != [2, task.n_actions]:
            raise InputError(
                "agent.network must be a module, or make one from the task, that maps "
                f"{[list(x.shape) for x in arguments]} to [2, {task.n_actions}]. It gave {shape}."
            )
        return network.train()

    def _backend_class(self) -> Callable[[Parts], Backend]:
        wanted = self.settings.backend
        if wanted != "autograd" and can_compile(self.online, self.inputs, self.optimizer):
            return CompiledBackend
        if wanted == "compiled":
            raise InputError("agent.backend: compiled needs a ReLU MLP with plain Adam on the CPU.")
        return AutogradBackend

    def _backend_for(self, buffer: ReplayBuffer) -> Backend:
        settings, kind, backend = self.settings, self._backend_class(), self._backend
        if backend is None or type(backend) is not kind or backend.parts.buffer is not buffer:
            learning = new_learning(settings, buffer, self._rng)
            networks = self.inputs, self.online, self.target
            backend = kind(
                Parts(*networks, self.optimizer, settings.max_grad_norm, buffer, learning)
            )
        self._backend = backend
        return backend

    def _measure_unit(self, backend: Backend) -> bool:
        if not self.unit:
            self.unit.fill_(backend.parts.buffer.typical_reward(self.gamma))
        backend.parts.learning.inverse_unit[0] = self._inverse_unit()
        return bool(self.unit)

    def _inverse_unit(self) -> float:
        return 1 / self.unit.item() if self.unit else 0.0

    def _updates_due(self, steps: int) -> int:
        return int(max(0, steps - self.settings.warmup_steps) * self.settings.updates_per_step)

    def _potential_of(self, states: States) -> np.ndarray:
        return self.potential(states.values) if self.potential else np.zeros(len(states.values))


def _fused_adam(parameters: Iterable[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=lr, fused=True)
