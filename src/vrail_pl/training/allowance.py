"""How many steps of the environment evaluation may take, unless the settings say."""

import numpy as np

from vrail_pl.replay.collector import Collector

# Evaluation takes half as many steps as training at first, and about a tenth in a long run.
MOST_SHARE, _BASE_STEPS, _LONG_RUN_SHARE = 0.5, 4000, 1 / 12
_RECENT_EPISODES, _LEAST_EPISODE_LIMIT = 20, 200


def allowance(training_steps: int) -> int:
    """The steps that all of a run's evaluations are meant to take."""
    return int(min(MOST_SHARE * training_steps, _BASE_STEPS + _LONG_RUN_SHARE * training_steps))


def periodic_steps_left(training_steps: int, taken: int) -> int:
    """The most that the next periodic evaluation may take."""
    return int(MOST_SHARE * training_steps) // 2 - taken


def closing_steps(training_steps: int, taken: int) -> tuple[int, int]:
    """The steps that the closing evaluation is meant to take, and the most that it may.

    Periodic evaluations of a size that the settings asked for do not use these up.
    """
    allowed, most = allowance(training_steps), int(MOST_SHARE * training_steps)
    return allowed - min(taken, allowed // 2), most - min(taken, most // 2)


def usual_length(collector: Collector) -> float:
    """What an episode is expected to cost."""
    lengths = [episode.length for episode in collector.episodes[-_RECENT_EPISODES:]]
    return max(float(np.mean(lengths or [1])), collector.episode_steps)


def longest_recent_episode(collector: Collector) -> int:
    return max((episode.length for episode in collector.episodes[-_RECENT_EPISODES:]), default=0)


def episode_limit(collector: Collector) -> int:
    """Where there is no time limit, a policy that walks in circles must not take every step."""
    own_limit = collector.player.own_time_limit
    return own_limit or max(_LEAST_EPISODE_LIMIT, 3 * longest_recent_episode(collector))
