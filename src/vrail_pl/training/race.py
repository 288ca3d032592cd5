"""Choosing the best of a few policies with few steps."""

import math
from collections.abc import Callable, Sequence

from vrail_pl.agents.evaluation import Played
from vrail_pl.training.moments import Moment

_MOST_ROUNDS = 400


def ranked(candidates: Sequence[Moment]) -> list[Moment]:
    """Best first. Each stands above every earlier one that does not clearly beat it.

    The policy that a run began with counts as the latest, so it stays unless it is beaten.
    """
    ranking: list[Moment] = []
    for candidate in sorted(candidates, key=lambda x: x.env_steps or math.inf):
        beaten_by = [place for place, earlier in enumerate(ranking) if earlier.beats(candidate)]
        ranking.insert(max(beaten_by, default=-1) + 1, candidate)
    return ranking


def race(
    candidates: Sequence[Moment], play: Callable[[Moment, int, int], Played], steps: int
) -> Moment:
    """The best of `candidates`, by successive halving (Karnin, Koren and Somekh, 2013).

    In each round all that remain play the same episode, so luck with starts cancels out.

    Args:
        candidates: Without returns, and the most promising first: the steps may not reach all.
        play: Plays a candidate for the episode of this number, for at most so many steps.
        steps: The most steps to take.
    """
    remaining, rounds = list(candidates), 0
    while len(remaining) > 1:
        stages = math.ceil(math.log2(len(remaining)))
        steps_kept = steps - steps // stages
        last_round = rounds + _MOST_ROUNDS // stages
        while True:
            for candidate in remaining:
                played = play(candidate, rounds, steps)
                steps -= played.length
                if steps or not played.cut_off:
                    candidate.returns.append(played.total_reward)
                if not steps:
                    return ranked([x for x in remaining if x.returns] or remaining[:1])[0]
            rounds += 1
            if steps <= steps_kept or rounds >= last_round:
                break
        remaining = ranked(remaining)
        if len(remaining) > 2:  # The first few episodes must not put the initial policy out.
            remaining.sort(key=lambda x: x.env_steps > 0)
        del remaining[math.ceil(len(remaining) / 2) :]
    return remaining[0]
