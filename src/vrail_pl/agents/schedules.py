"""Settings that change as a run goes on. None depends on the budget, so a run can be extended."""

from vrail_pl.config.agent import AgentSettings
from vrail_pl.features.task import Task

_STEPS_BETWEEN_COPIES = 200
_TARGET_RATE_AN_UPDATE = 0.08
_FIRST_MOST_GAP = 0.1
_AVERAGED_PART = 24
_MOST_FEATURES_AT_FULL_RATE = 200


def epsilon(settings: AgentSettings, episodes: int, steps: int) -> float:
    decay = settings.epsilon_decay_per_episode**episodes
    decay *= _halving(steps, settings.epsilon_half_life_steps)
    return max(settings.epsilon_end, settings.epsilon_start * decay)


def learning_rate(settings: AgentSettings, steps: int) -> float:
    decay = _halving(steps, settings.learning_rate_half_life_steps)
    return settings.learning_rate * max(settings.learning_rate_floor, decay)


def most_gap(settings: AgentSettings, steps: int) -> float:
    """A gap below the values' noise does not cut a return. Both fade, which leaves Q* unbiased."""
    return _FIRST_MOST_GAP * learning_rate(settings, steps) / settings.learning_rate


def guidance(settings: AgentSettings, steps: int) -> float:
    return (settings.guidance or 0.0) * _halving(steps, settings.guidance_half_life_steps)


def updates_per_step(settings: AgentSettings, task: Task) -> float:
    """By default, fewer where an update costs more."""
    is_wide = len(task.features) > _MOST_FEATURES_AT_FULL_RATE
    return settings.updates_per_step or (0.25 if task.images else 1.0 if is_wide else 4.0)


def target_rate(updates: float) -> float:
    """How far a target that follows every update moves in a step."""
    return 1 - (1 - _TARGET_RATE_AN_UPDATE) ** updates


def target_moves(
    settings: AgentSettings, updates: float, *, slow: bool
) -> tuple[int | None, float]:
    """The steps between moves of the target network, and how far each takes it.

    By default it follows every update. Where rewards guide, values need not travel far, and a
    `slow` target keeps them steadier.
    """
    tau = settings.target_tau
    if settings.target_sync_steps or settings.target_sync_episodes:
        return settings.target_sync_steps, tau or 1.0
    return _STEPS_BETWEEN_COPIES if tau == 1 else 1, tau or target_rate(
        updates / 2 if slow else updates
    )


def average_rate(settings: AgentSettings, learning_steps: int) -> float:
    """At first the average is over a small part of the run, so that it does not lag."""
    if settings.average_steps is None:
        return 0.0
    return 1 / max(1, min(settings.average_steps, learning_steps / _AVERAGED_PART))


def _halving(steps: int, half_life: int | None) -> float:
    return 0.5 ** (steps / half_life) if half_life else 1.0
