"""From the agent's settings to its two Q-functions."""

from collections.abc import Callable
from functools import partial

import torch

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.inputs import Inputs, Scaling
from vrail_pl.agents.networks import default_network, mlp, users_network
from vrail_pl.agents.output_layer import output_layer
from vrail_pl.agents.q_function import QFunction
from vrail_pl.agents.td_kernels import LARGEST_REWARD, OFFSET, UNIT, Rule
from vrail_pl.config.agent import AgentSettings
from vrail_pl.features.task import Task
from vrail_pl.replay.buffer import state_count

_ADVANTAGE_LEARNING = 0.5
# Curiosity's rewards are the same on every task, so none of this is a setting. They change with
# each visit, so a share of every batch is of the latest steps.
_CURIOSITY = Rule(
    gamma=0.98,
    n_step=1,
    cuts_returns=False,
    double=False,
    huber=False,
    advantage_learning=_ADVANTAGE_LEARNING,
    normalises=True,
    keeps_terminal_potential=False,
    recent_share=0.25,
    is_curious=True,
)


def task_values(
    task: Task,
    settings: AgentSettings,
    scaling: Scaling,
    optimizer: Callable[..., torch.optim.Optimizer] | None,
) -> QFunction:
    inputs = Inputs(task, scaling)
    if settings.network is None:
        shape = {"dueling": settings.dueling, "layer_norm": settings.layer_norm}
        network = default_network(task, settings.hidden, **shape)
    else:
        network = users_network(settings.network, task, inputs)
    if optimizer and "weight_decay" in settings.changed() and settings.weight_decay:
        raise InputError("weight_decay is for the built-in optimiser, but optimizer replaces it.")
    widening, n_step = settings.advantage_learning, settings.n_step
    n_step = n_step or (1 if state_count(task) else 3)
    rule = Rule(
        gamma=float(settings.gamma),
        n_step=n_step,
        cuts_returns=settings.cut_returns and n_step > 1,
        double=settings.double,
        huber=settings.loss == "huber",
        # Undoing it takes the best allowed action, which a caller with no mask cannot know.
        advantage_learning=float(
            _ADVANTAGE_LEARNING * (not task.masked) if widening is None else widening
        ),
        normalises=settings.adaptive
        and settings.reward_scale is None
        and output_layer(network, inputs) is not None,
        keeps_terminal_potential=settings.terminal_potential == "kept",
        recent_share=0.0,
        is_curious=False,
    )
    values = QFunction(
        network,
        inputs,
        rule,
        partial(optimizer or _adamw(settings.weight_decay), lr=settings.learning_rate),
        batch_size=settings.batch_size,
        max_grad_norm=settings.max_grad_norm,
        backend=settings.backend,
        averages=settings.average_steps is not None,
    )
    values.scale[[UNIT, OFFSET]] = settings.reward_scale or 0, settings.optimism
    return values


def curiosity_values(task: Task, scaling: Scaling) -> QFunction:
    """A network of its own, so the task's values are untouched, whatever network holds them."""
    values = QFunction(
        mlp(task.features, (64, 64), task.n_actions, dueling=True, layer_norm=True),
        Inputs(task, scaling, images=False),
        _CURIOSITY,
        partial(_adamw(0.1), lr=1e-3),
        batch_size=64,
    )
    values.scale[[UNIT, LARGEST_REWARD]] = 1, 5
    return values


def novelty_bonus(settings: AgentSettings, task: Task) -> float:
    if settings.novelty is None:
        return 30.0 if state_count(task) else 0.0
    return float(settings.novelty)


def _adamw(weight_decay: float) -> Callable[..., torch.optim.Optimizer]:
    return partial(torch.optim.AdamW, weight_decay=weight_decay, fused=True)
