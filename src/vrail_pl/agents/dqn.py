"""DQN (Mnih et al., 2015) on rewards shaped by a potential, and curious about what is unknown."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, astuple
from typing import Any

import numpy as np
import torch
from torch import nn

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.counts import Counts
from vrail_pl.agents.exploration import Exploration
from vrail_pl.agents.inputs import Scaling
from vrail_pl.agents.kernel_state import KernelState
from vrail_pl.agents.migration import UNKNOWN_STEPS, migrate_state
from vrail_pl.agents.module import AgentModule
from vrail_pl.agents.recipe import curiosity_values, novelty_bonus, task_values
from vrail_pl.agents.rollout import Counters, Rollouts
from vrail_pl.agents.td_kernels import UNIT
from vrail_pl.config.agent import GUIDANCE_NEEDS_FROZEN, AgentSettings
from vrail_pl.config.references import UNNAMED, resolve
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States, Task
from vrail_pl.replay.collector import Collector
from vrail_pl.shaping.potential import PotentialFunction

_DEFAULT = AgentSettings()


class DQNAgent(AgentModule, KernelState):
    """The keywords from `network` on are the settings of a config's `agent` group.

    Args:
        task: The features and actions, as a data module's `task` gives them.
        seed: Of the first weights, and of acting and sampling.
        optimizer: Makes an optimiser from the network's parameters and `lr`, in place of AdamW.
        network: A module, or a function that makes one from the task, in place of the built-in.
        hidden: The widths of the built-in MLP's hidden layers.
        dueling: Whether it splits values into a state's value and the actions' advantages.
        layer_norm: Whether it normalises its hidden layers.
        backend: `compiled` for a ReLU MLP with Adam on the CPU, `autograd` for anything, or `auto`.
        gamma: The discount.
        double: Whether the online network chooses the next action of a target (double DQN).
        n_step: The most steps in a return. None is 1 where states can be counted, else 3.
        cut_returns: Whether a return stops before an action that is clearly not the best.
            Without this, longer returns learn the values of the exploring policy.
        advantage_learning: How much wider the network's gaps between actions are made.
            `q_values` undoes it. None is 0.5, or 0 with action masks.
        loss: `mse` or `huber`.
        adaptive: Whether the scales of inputs and values follow the data, values that run away
            get a ceiling, and bonuses rest where the rewards guide. Otherwise the warm-up sets
            the scales for good.
        reward_scale: A fixed unit for values, in the environment's rewards.
        learning_rate: Of the optimiser.
        learning_rate_half_life_steps: How often it halves. None keeps it constant.
        learning_rate_floor: The share of it that always remains.
        weight_decay: Of the built-in AdamW.
        max_grad_norm: The norm that gradients are clipped to.
        batch_size: Transitions in an update.
        updates_per_step: None is 4, or 1 above 200 features, or 0.25 with images.
        warmup_steps: Random steps before learning starts.
        target_sync_steps: Steps between moves of the target network.
        target_sync_episodes: Episodes between them.
        target_tau: How far it moves. With none of these three, it follows every update.
        average_steps: The greedy policy and `q_values` use the weights averaged over about
            this many steps. None uses the latest.
        curiosity: The greatest share of stretches in which the agent seeks what is unknown.
        novelty: The bonus, when acting, for an action that is untried in this state. With it
            and `adaptive`, actions with noisy outcomes are also tried again. None is 30 where
            states can be counted, else 0.
        epsilon_start: The chance of a random action at first.
        epsilon_end: The least that it falls to.
        epsilon_decay_per_episode: It is multiplied by this after each episode.
        epsilon_half_life_steps: It also halves this often.
        persistence: The chance that a random action repeats the last one.
        optimism: Added to the first value of every action, in units of a typical reward.
        guidance: The share of the next value that a frozen potential stands in for at first.
        guidance_half_life_steps: How often that halves.
        absorb: Whether Q′ + Φ stays as it was when the potential is refitted.
        terminal_potential: `zero`, or `kept` as in the authors' code, which can change the policy.
    """

    can_pause_anywhere = can_take_turns = True

    def __init__(
        self,
        task: Task | dict[str, Any],
        *,
        seed: int = 0,
        optimizer: Callable[..., torch.optim.Optimizer] | str | None = None,
        network: Any = _DEFAULT.network,
        hidden: Sequence[int] = _DEFAULT.hidden,
        dueling: bool = _DEFAULT.dueling,
        layer_norm: bool = _DEFAULT.layer_norm,
        backend: str = _DEFAULT.backend,
        gamma: float = _DEFAULT.gamma,
        double: bool = _DEFAULT.double,
        n_step: int | None = _DEFAULT.n_step,
        cut_returns: bool = _DEFAULT.cut_returns,
        advantage_learning: float | None = _DEFAULT.advantage_learning,
        loss: str = _DEFAULT.loss,
        adaptive: bool = _DEFAULT.adaptive,
        reward_scale: float | None = _DEFAULT.reward_scale,
        learning_rate: float = _DEFAULT.learning_rate,
        learning_rate_half_life_steps: int | None = _DEFAULT.learning_rate_half_life_steps,
        learning_rate_floor: float = _DEFAULT.learning_rate_floor,
        weight_decay: float = _DEFAULT.weight_decay,
        max_grad_norm: float | None = _DEFAULT.max_grad_norm,
        batch_size: int = _DEFAULT.batch_size,
        updates_per_step: float | None = _DEFAULT.updates_per_step,
        warmup_steps: int = _DEFAULT.warmup_steps,
        target_sync_steps: int | None = _DEFAULT.target_sync_steps,
        target_sync_episodes: int | None = _DEFAULT.target_sync_episodes,
        target_tau: float | None = _DEFAULT.target_tau,
        average_steps: int | None = _DEFAULT.average_steps,
        curiosity: float = _DEFAULT.curiosity,
        novelty: float | None = _DEFAULT.novelty,
        epsilon_start: float = _DEFAULT.epsilon_start,
        epsilon_end: float = _DEFAULT.epsilon_end,
        epsilon_decay_per_episode: float = _DEFAULT.epsilon_decay_per_episode,
        epsilon_half_life_steps: int | None = _DEFAULT.epsilon_half_life_steps,
        persistence: float = _DEFAULT.persistence,
        optimism: float = _DEFAULT.optimism,
        guidance: float | None = _DEFAULT.guidance,
        guidance_half_life_steps: int = _DEFAULT.guidance_half_life_steps,
        absorb: bool = _DEFAULT.absorb,
        terminal_potential: str = _DEFAULT.terminal_potential,
    ) -> None:
        given = {name: x for name, x in locals().items() if name in AgentSettings.model_fields}
        super().__init__()
        self.task, self.settings = Task.checked(task), AgentSettings.checked(given)
        plain = self.settings.model_dump(mode="json", include=set(given))
        # Loading a checkpoint imports no code, so that is to be passed again.
        code = {"network": network, "optimizer": optimizer}
        plain |= {name: None if x is None else f"{UNNAMED}:{name}" for name, x in code.items()}
        self.save_hyperparameters(
            {"task": self.task.model_dump(mode="json"), "seed": seed, **plain}, logger=False
        )
        self.gamma, self.novelty = self.settings.gamma, novelty_bonus(self.settings, self.task)
        self.potential: PotentialFunction | None = None
        self.scaling = Scaling(self.task)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.values = task_values(self.task, self.settings, self.scaling, resolve(optimizer))
            self.curiosity = curiosity_values(self.task, self.scaling) if curiosity else None
        self.q_functions = [self.values, *filter(None, [self.curiosity])]
        self.counts = Counts(self.task, terms=curiosity > 0, tries=self.novelty > 0)
        self.counters, self.exploration = Counters(), Exploration()
        self.rng = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._rollouts: Rollouts | None = None

    @property
    def unit(self) -> np.float64:
        """The reward that an output of 1 stands for. It is zero until a reward has been seen."""
        return self.values.scale[UNIT]

    @property
    def policy_network(self) -> nn.Module:
        """The network whose largest allowed output is the greedy action."""
        return self.values.networks[-1]

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [function.optimizer for function in self.q_functions]

    def play(self, collector: Collector) -> dict[str, float]:
        """Act and learn for one rollout. Reports `updates` and their mean `loss`, if any."""
        buffer, rollouts = collector.buffer, self._rollouts
        collector.prepare_for(self)
        buffer.set_potential(self.potential)
        backends = [function.backend(buffer, self.rng) for function in self.q_functions]
        if rollouts is None or rollouts.backends != backends:
            rollouts = self._rollouts = Rollouts(self, buffer)
        if self.counters.steps == UNKNOWN_STEPS:
            self.counters = Counters(collector.progress.steps, len(collector.episodes))
            self.scaling.measure(buffer.values(buffer.left_slots()))
            rollouts.recount()
        with ExitStack() as stack:
            for backend in backends:
                stack.enter_context(backend.holding_weights())
            rollouts.play(collector)
        updates, loss = rollouts.updates, backends[0].parts.learning.loss_sum[0]
        return {"updates": updates, "loss": float(loss / updates)} if updates else {}

    def forward(self, states: States) -> torch.Tensor:
        """The shaped values Q′ [n, actions], in reward units."""
        outputs = self.values.inputs.outputs(self.policy_network, states)
        masks = None if states.masks is None else torch.tensor(states.masks, device=outputs.device)
        return self.values.in_reward_units(outputs.double(), masks)

    def q_values(self, states: States) -> np.ndarray:
        """The unshaped values Q′ + Φ [n, actions], in reward units."""
        return self.values.q_values(states) + self._potential_of(states)[:, None]

    def greedy(self, reader: Reader) -> Callable[[], int] | None:
        """A compiled greedy policy for the states that `reader` reads, where there can be one."""
        return self.values.compiled_policy(reader)

    def set_potential(self, potential: PotentialFunction, states: States | None = None) -> None:
        """Shape rewards with `potential`. With `states`, Q′ + Φ stays as it was on them."""
        if states is not None and self.settings.guidance:
            raise InputError(GUIDANCE_NEEDS_FROZEN)
        if states is not None and self.settings.absorb:
            self.values.lower(states, potential(states.values) - self._potential_of(states))
        self.potential = potential

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(
            [*astuple(self.counters), *astuple(self.exploration)], dtype=torch.float64
        )

    def set_extra_state(self, state: torch.Tensor) -> None:
        numbers = iter(state.tolist())
        for group in self.counters, self.exploration:
            for name, value in asdict(group).items():
                setattr(group, name, type(value)(next(numbers)))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        migrate_state(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_rollouts": None}

    def _potential_of(self, states: States) -> np.ndarray:
        return self.potential(states.values) if self.potential else np.zeros(len(states.values))
