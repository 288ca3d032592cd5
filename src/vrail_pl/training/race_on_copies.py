"""The closing race's episodes, several at once."""

from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import Any

from vrail_pl.agents.evaluation import Evaluator, Plan, Played, Recording
from vrail_pl.training.moments import Moment
from vrail_pl.training.race import ranked


class RaceOnCopies:
    """While one copy plays the episode that the race asks for, the others play its next ones.

    Args:
        evaluator: Has the copies.
        candidates: Those in the race, which adds to their returns.
        policy_of: Gives a candidate's policy, which must hold while the others are made.
        first_episode: The number of the first round's episode.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        candidates: Sequence[Moment],
        policy_of: Callable[[Moment], Any],
        first_episode: int,
    ) -> None:
        self.evaluator, self.candidates = evaluator, candidates
        self.policy_of, self.first_episode = policy_of, first_episode
        self._recordings: dict[tuple[Moment, int], Recording] = {}

    def play(self, candidate: Moment, round_number: int, limit: int) -> Played:
        """As if it were played now. `limit` must not grow from call to call."""
        if (candidate, round_number) not in self._recordings:
            self._record(candidate, round_number, limit)
        return self.evaluator.take(self._recordings.pop((candidate, round_number)), limit)

    def _record(self, candidate: Moment, round_number: int, limit: int) -> None:
        assert self.evaluator.copies is not None
        rivals = [x for x in self.candidates if x is not candidate]
        remaining = [candidate, *ranked([x for x in rivals if len(x.returns) >= round_number])]
        unplayed = (
            (moment, number)
            for number in count(round_number)
            for moment in remaining
            if number >= len(moment.returns) and (moment, number) not in self._recordings
        )
        wanted = list(islice(unplayed, self.evaluator.copies.count))
        plans = [Plan(self.first_episode + n, self.policy_of(x), x.player) for x, n in wanted]
        self._recordings.update(zip(wanted, self.evaluator.record(plans, limit), strict=True))
