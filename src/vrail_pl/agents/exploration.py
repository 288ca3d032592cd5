"""When the agent follows its curiosity, and when the task's values."""

from dataclasses import dataclass

import numpy as np

from vrail_pl.replay.buffer import ReplayBuffer

# The agent keeps to one way of acting until the episode ends, or for this many steps.
STRETCH_STEPS = 200
# Weights in the networks' own units, in which the task's values have a deviation of 1.
_CURIOUS, _LEANING = 200.0, 0.1
_CURIOUS_NOVELTY = 100.0
_DISCOVERY_RATE = 0.05
_LEAST_DISCOVERY = 0.01
_FEWEST_REWARDS = 4
_LEAST_DISTINCT, _LEAST_CORRELATION = 0.9, 0.13


@dataclass
class Exploration:
    """A curious stretch all but ignores the task, so that no small reward can trap the agent.

    The others follow the task's values, and lean a little towards what is unknown.
    """

    is_curious: bool = False
    stretch_end: int = 0  # the step at which the agent chooses again
    discovery: float = 1.0  # how often the recent steps have reached a term never seen before
    has_found: bool = False
    rewards_guide: bool = False

    def curious_share(self, curiosity: float) -> float:
        """It falls as exploring stops finding anything new."""
        return 0.0 if self.rewards_guide else curiosity * max(self.discovery, _LEAST_DISCOVERY)

    def weights(self, curiosity: float, novelty: float) -> tuple[float, float]:
        """Of curiosity's values and of little-tried actions, beside 1 for the task's values."""
        if self.is_curious:
            return _CURIOUS, _CURIOUS_NOVELTY * novelty
        if self.rewards_guide:
            return 0.0, 0.0
        return _LEANING * self.discovery * (curiosity > 0), novelty

    def note_discovery(self) -> None:
        """Called at regular steps."""
        self.discovery += _DISCOVERY_RATE * (self.has_found - self.discovery)
        self.has_found = False


def rewards_guide(buffer: ReplayBuffer) -> bool:
    """Whether the rewards grade nearly every step, by more than noise, or nearly every episode.

    The task then leads the agent on by itself, and curiosity would only fill the replay with
    states that no good policy visits.
    """
    rewards = buffer.rewards()
    if _are_distinct(rewards):
        ranks = rewards.argsort(kind="stable").argsort()
        return bool(np.corrcoef(ranks[1:], ranks[:-1])[0, 1] > _LEAST_CORRELATION)
    return _are_distinct(np.array([x.rewards[-1] for x in buffer.trajectories(100)]))


def _are_distinct(rewards: np.ndarray) -> bool:
    return len(rewards) >= _FEWEST_REWARDS and len(set(rewards)) >= _LEAST_DISTINCT * len(rewards)
