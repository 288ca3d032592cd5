"""When the agent follows its curiosity, and when the task's values."""

from dataclasses import dataclass

import numpy as np

from vrail_pl.replay.buffer import ReplayBuffer

# The agent keeps to one way of acting until the episode ends, or for this many steps.
STRETCH_STEPS = 200
DISCOVERY_STEPS = 256
# Weights in the networks' own units, in which the task's values have a deviation of 1.
_CURIOUS, _CURIOUS_NOVELTY = 200.0, 100.0
_LEANING, _LEANING_WITH_NO_SIGNAL = 0.2, 2.0
# It rises faster than it falls, or less exploring would find less and so end itself.
_DISCOVERY_RISE, _DISCOVERY_FALL, _LEAST_DISCOVERY = 0.5, 0.08, 0.1

_REWARDS_JUDGED = (512, 1024, 2048)
_FEWEST_REWARDS, _LEAST_DISTINCT = 4, 0.9
_LEAST_CORRELATION = 0.13  # Three deviations of what 512 steps of noise give.
_FIRST_REVIVAL, _FIRST_SEARCH = 1 << 15, 1 << 16


@dataclass
class Exploration:
    """A curious stretch all but ignores the task, so that no small reward can trap the agent.

    The others follow the task's values, and lean a little towards what is unknown.
    """

    is_curious: bool = False
    stretch_end: int = 0  # the step at which the agent chooses again
    discovery: float = 1.0  # how lately the agent has reached a term never seen before
    has_found: bool = False  # such a term, since the last review
    has_signal: bool = False  # Rewards have differed, or an episode has terminated.
    rewards_guide: bool = False
    is_resting: bool = False  # Nothing is counted, and no bonus applies.

    @property
    def interest(self) -> float:
        """From 1, down to 0 once exploring has stopped finding anything new."""
        above = max(0.0, self.discovery - _LEAST_DISCOVERY) / (1 - _LEAST_DISCOVERY)
        return 0.0 if self.is_resting else above

    def weights(self, curiosity: float, novelty: float) -> tuple[float, float]:
        """Of curiosity's values and of little-tried actions, beside 1 for the task's values."""
        if self.is_resting:
            return 0.0, 0.0
        if self.is_curious:
            return _CURIOUS, _CURIOUS_NOVELTY * novelty
        if curiosity and not self.has_signal:
            # The task's values are only noise so far, which curiosity must outweigh.
            return _LEANING_WITH_NO_SIGNAL, novelty
        return _LEANING * self.interest * (curiosity > 0), novelty

    def note_discovery(self, buffer: ReplayBuffer) -> None:
        """Called every `DISCOVERY_STEPS`. With no signal, curiosity is all there is to go by."""
        self.has_signal = self.has_signal or buffer.has_signal(2 * DISCOVERY_STEPS)
        if self.has_signal and not self.is_resting:
            rate = _DISCOVERY_RISE if self.has_found else _DISCOVERY_FALL
            self.discovery += rate * (self.has_found - self.discovery)
        self.has_found = False

    def judge_rewards(self, buffer: ReplayBuffer, steps: int, curiosity: float) -> None:
        """Rest where the rewards guide. Each time that a long run doubles, look round again.

        Such rewards may lead into a dead end, and curiosity may have faded too soon.
        """
        if steps in _REWARDS_JUDGED:
            self.rewards_guide = rewards_guide(buffer)
        doubled_at = 1 << max(steps, 1).bit_length() - 1
        if steps == doubled_at >= _FIRST_REVIVAL:
            self.discovery = 1.0
        searches = curiosity and doubled_at >= _FIRST_SEARCH and steps < doubled_at * 9 / 8
        self.is_resting = self.rewards_guide and not searches
        self.is_curious &= not self.is_resting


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
