"""Settings that change as a run goes on. None depends on the budget, so a run can be extended."""

from vrail_pl.config.agent import AgentSettings

DEFAULT_TARGET_SYNC_STEPS = 200


def epsilon(settings: AgentSettings, episodes: int, steps: int) -> float:
    decay = settings.epsilon_decay_per_episode**episodes
    decay *= _halving(steps, settings.epsilon_half_life_steps)
    return max(settings.epsilon_end, settings.epsilon_start * decay)


def learning_rate(settings: AgentSettings, steps: int) -> float:
    decay = _halving(steps, settings.learning_rate_half_life_steps)
    return settings.learning_rate * max(settings.learning_rate_floor, decay)


def guidance(settings: AgentSettings, steps: int) -> float:
    return settings.guidance * _halving(steps, settings.guidance_half_life_steps)


def target_sync_steps(settings: AgentSettings) -> int | None:
    if settings.target_sync_steps or settings.target_sync_episodes:
        return settings.target_sync_steps
    return 1 if settings.target_tau < 1 else DEFAULT_TARGET_SYNC_STEPS


def _halving(steps: int, half_life: int | None) -> float:
    return 0.5 ** (steps / half_life) if half_life else 1.0
