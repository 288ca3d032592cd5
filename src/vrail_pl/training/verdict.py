"""Whether a run learned its task, and what to try if it did not."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from vrail_pl._utils.averages import margin_of
from vrail_pl.agents.evaluation import Returns
from vrail_pl.replay.collector import Episode

_NEAR_OPTIMUM, _EPISODES_LIKE_EXACT = 0.02, 1000
_FEW_RANDOM_EPISODES = 5
_FEW_EPISODES, _LEAST_ADVISED_STEPS = 10, 10_000


def judge(
    greedy: Returns | None,
    random: Returns | None,
    episodes: Sequence[Episode],
    *,
    steps: int,
    threshold: float | None = None,
    exact: float | None = None,
    optimum: float | None = None,
) -> dict[str, Any]:
    """The `verdict` of summary.json.

    Args:
        greedy: The returns of the policy that the run hands over.
        random: Those of random play.
        episodes: The training episodes.
        steps: The training steps.
        threshold: The return at which the task counts as solved.
        exact: The policy's expected return, where it can be computed.
        optimum: An optimal policy's. Some thresholds lie above it.
    """
    if exact is not None:
        # As certain as very many episodes that all returned the same.
        greedy = Returns(exact, exact, exact, _EPISODES_LIKE_EXACT)
    outcome, text = _outcome(greedy, random, episodes, threshold, optimum)
    has_failed = outcome in ("not_learned", "unclear") or (
        outcome == "learned" and threshold is not None
    )
    return {
        "outcome": outcome,
        "text": text,
        "advice": _advice(episodes, steps, outcome) if has_failed else [],
        "threshold": threshold,
        "random_return": random._asdict() if random else None,
    }


def _outcome(
    greedy: Returns | None,
    random: Returns | None,
    training: Sequence[Episode],
    threshold: float | None,
    optimum: float | None,
) -> tuple[str, str]:
    if greedy is None:
        return "unclear", "Unclear: the policy was not evaluated."
    earns = f"the policy earns {greedy.mean:.4g}"
    if greedy.cut_off == greedy.episodes:
        return "unclear", f"Unclear: {earns}, but no evaluation episode reached its end."
    chance = f" Random play earns {random.mean:.4g}." if random else ""
    if random and random.episodes < _FEW_RANDOM_EPISODES:
        chance = f"{chance[:-1]}, in only {random.episodes} episode{'s' * (random.episodes > 1)}."
    # What an episode would have lost after being cut off is taken to be training's worst.
    worst = min([0.0, *(episode.total_reward for episode in training)])
    at_least = greedy.mean + worst * greedy.cut_off / greedy.episodes
    if threshold is not None and at_least >= threshold:
        return "solved", f"Solved: {earns}, and the threshold is {threshold:g}.{chance}"
    if optimum is not None and greedy.mean >= optimum - _NEAR_OPTIMUM * abs(optimum):
        return "solved", f"Solved: {earns}, and an optimal one {optimum:.4g}.{chance}"
    if threshold is not None:
        earns += f", against a threshold of {threshold:g}"
    if random is None:
        return "unclear", f"Unclear: {earns}, and the run was too short to measure random play."
    lead = greedy.mean - random.mean
    if lead > _lead_by_luck(greedy, random):
        start = "Learned" if threshold is None else "Learned, but not solved"
        return "learned", f"{start}: {earns}.{chance}"
    if lead > 0:
        return "unclear", f"Unclear: {earns}, a lead that may be luck.{chance}"
    # A few random episodes may all have been lucky, which the first of training then show.
    early = [episode.total_reward for episode in training[:_FEW_EPISODES]]
    if random.episodes < _FEW_RANDOM_EPISODES and early and greedy.mean > fmean(early):
        return "unclear", f"Unclear: {earns}, which is more than at first.{chance}"
    return "not_learned", f"Not learned: {earns}.{chance}"


def _lead_by_luck(greedy: Returns, random: Returns) -> float:
    """The 95% margin of Student's two-sample test, and at least two of random play's errors.

    Random episodes are long and so few, and an interval from them alone would hide any lead.
    """
    if (freedom := greedy.episodes + random.episodes - 2) < 1:
        return math.inf
    pooled = sum((x.episodes - 1) * x.episodes * _error(x) ** 2 for x in (greedy, random)) / freedom
    error = math.sqrt(pooled * (1 / greedy.episodes + 1 / random.episodes))
    return max(float(margin_of(error, freedom + 1)), 2 * _error(random))


def _error(returns: Returns) -> float:
    """The standard error behind the interval."""
    if returns.high is None:
        return 0.0
    return (returns.high - returns.mean) / float(margin_of(1.0, returns.episodes))


def _advice(episodes: Sequence[Episode], steps: int, outcome: str) -> list[str]:
    longer = f"Train for longer: add --resume --steps {max(4 * steps, _LEAST_ADVISED_STEPS)}."
    if len(episodes) < _FEW_EPISODES:
        return [
            longer,
            f"Training finished fewer than {_FEW_EPISODES} episodes. If they never end, or take "
            "longer than the task needs, set --env.max_episode_steps.",
        ]
    # Discounting tells an early payment from a late one.
    is_timed = episodes[0].total_reward and len({episode.length for episode in episodes}) > 1
    if len({episode.total_reward for episode in episodes}) == 1 and not is_timed:
        return [
            f"Every training episode returned {episodes[0].total_reward:g}, so there was nothing "
            "to learn from. Reward progress, or start from an easier variant with --potential.",
            longer,
        ]
    if outcome != "not_learned":
        return [longer]
    return [
        longer,
        "Check that the observation holds all that the best action depends on.",
        "If rewards come hundreds of steps after the actions that earn them, raise --agent.gamma.",
    ]
