"""Judging the greedy policy, by playing it and, where there is a transition table, exactly."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from vrail_pl._utils.averages import margin_of, r_squared
from vrail_pl._utils.generators import borrowed_global_generators
from vrail_pl.agents.protocol import Agent, greedy_actions, greedy_policy
from vrail_pl.envs.exact import TransitionTable, table_of
from vrail_pl.envs.making import episode_seed
from vrail_pl.envs.playing import Player
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import States
from vrail_pl.shaping.potential import PotentialFunction

if TYPE_CHECKING:
    from vrail_pl.envs.copies import Copies

# Reported returns come from other episodes than the ones that chose the policy.
FIRST_HELD_OUT_EPISODE = 1 << 32

Policy = Callable[[], int]  # the action for the state that the reader last read


class Step(NamedTuple):
    """An action and where it led. An episode's first step has no action."""

    action: int | None
    reward: float
    terminated: bool
    info: dict[str, Any]


class Played(NamedTuple):
    """One evaluation episode."""

    total_reward: float
    length: int
    cut_off: bool  # by us and not by the environment, so its return is incomplete


class Plan(NamedTuple):
    """An episode for a copy to play."""

    episode: int
    policy: Policy
    player: dict[str, Any]  # the `Player.state_dict` to play it under


@dataclass
class Recording:
    """An episode that a copy played before it was known to be wanted, and to what length."""

    returns: list[float] = field(default_factory=list)  # after its reset, and after each step
    cut_off: bool = False
    is_stopped: bool = False


class Returns(NamedTuple):
    """A mean return with its 95% Student's t interval, which one episode does not have."""

    mean: float
    low: float | None
    high: float | None
    episodes: int
    cut_off: int = 0  # how many of the episodes we stopped before their end

    @classmethod
    def of(cls, returns: Sequence[float], cut_off: int = 0) -> Self:
        mean, count = float(np.mean(returns)), len(returns)
        if count == 1:
            return cls(mean, None, None, 1, cut_off)
        margin = float(margin_of(np.std(returns, ddof=1) / count**0.5, count))
        return cls(mean, mean - margin, mean + margin, count, cut_off)

    @classmethod
    def of_played(cls, played: Sequence[Played]) -> Self:
        return cls.of([x.total_reward for x in played], sum(x.cut_off for x in played))


class Evaluator:
    """Plays an agent's greedy policy. As a context manager it closes the environment.

    Args:
        agent: Whose policy to play.
        player: The environment. If training uses it too, evaluate between its episodes.
        seed: Decides each numbered episode's seed.

    Attributes:
        should_stop: Asked before every step. Once it is true, the episodes so far are returned.
        steps_taken: All the steps that this evaluator has played.
        copies: If set, `episodes` plays on these, several at once. The results are those of
            playing one after another: what that would not have reached is dropped, and not counted.
    """

    def __init__(self, agent: Agent, player: Player, seed: int = 0) -> None:
        self.agent, self.player, self.seed = agent, player, seed
        self.env, self.reader = player.env, player.reader
        self.should_stop: Callable[[], object] = lambda: False
        self.steps_taken = 0
        self.copies: Copies | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.player.close()

    def steps(
        self, episode: int, policy: Policy | None = None, limit: int | None = None
    ) -> Iterator[Step]:
        """Play one episode of up to `limit` steps. `reader` holds each state that is reached."""
        player, policy = self.player, policy or greedy_policy(self.agent, self.reader)
        player.reset(episode_seed(self.seed, episode, evaluation=True), limit)
        yield Step(None, 0.0, False, player.info)
        while player.running and not self.should_stop():
            player.step(action := policy())
            self.steps_taken += 1
            yield Step(action, player.own_reward, player.terminated, player.info)

    def play(self, episodes: int, steps: int | None = None, first_episode: int = 0) -> Returns:
        """Up to `episodes` episodes; none starts once `steps` steps have been taken."""
        return Returns.of_played(self.episodes(episodes, steps, first_episode))

    def episodes(
        self,
        count: int,
        steps: int | None = None,
        first_episode: int = 0,
        *,
        total_limit: int | None = None,
        episode_limit: int | None = None,
        policy: Policy | None = None,
    ) -> list[Played]:
        """Play at least one episode, and leave the wrappers' statistics as they were.

        Args:
            count: The most episodes.
            steps: No episode starts after this many steps.
            first_episode: The number of the first, from which its seed is derived.
            total_limit: The most steps. Only an episode longer than the earlier ones is cut by it.
            episode_limit: The most steps in one episode.
            policy: What to play in place of the greedy policy.
        """
        player, policy = self.player, policy or greedy_policy(self.agent, self.reader)
        played: list[Played] = []
        left, taken, longest = total_limit or sys.maxsize, 0, 1
        seed = episode_seed(self.seed, first_episode, evaluation=True)
        recordings: list[Recording] = []
        if self.copies:
            state, numbers = player.state_dict(), range(first_episode, first_episode + count)
            plans = (Plan(number, policy, state) for number in numbers)
            recordings = self.record(
                plans, min(left, episode_limit or left), min(left, steps or left)
            )
        with borrowed_global_generators(seed), player.frozen():
            while len(played) < count and taken < (steps or sys.maxsize) and longest <= left:
                limit = min(left, episode_limit or left)
                if not self.copies:
                    episode, is_stopped = self._play_here(
                        first_episode + len(played), policy, limit
                    )
                elif len(played) < len(recordings):
                    recording = recordings[len(played)]
                    episode, is_stopped = self.take(recording, limit), recording.is_stopped
                else:
                    break
                if not (is_stopped and played):
                    played.append(episode)
                if is_stopped:
                    break
                length = episode.length
                left, taken, longest = left - length, taken + length, max(longest, length)
        return played

    def _play_here(self, episode: int, policy: Policy, limit: int) -> tuple[Played, bool]:
        """The episode, and whether it was stopped."""
        for _ in self.steps(episode, policy, limit):
            pass
        player = self.player
        is_cut = player.cut_off or player.running
        return Played(player.episode_return, player.episode_length, is_cut), player.running

    def record(
        self, plans: Iterable[Plan], limit: int, steps: int = sys.maxsize
    ) -> list[Recording]:
        """Play on the copies, for up to `limit` steps each. No episode starts after `steps`."""
        copies = self.copies
        assert copies is not None
        waiting, before = iter(plans), self.steps_taken
        playing: dict[int, tuple[Policy, Recording]] = {}
        recordings: list[Recording] = []

        def begin(copy: int) -> None:
            if self.steps_taken - before < steps and (plan := next(waiting, None)):
                seed = episode_seed(self.seed, plan.episode, evaluation=True)
                copies.reset(copy, seed, plan.player, limit, frozen=True)
                recordings.append(Recording())
                playing[copy] = plan.policy, recordings[-1]

        for copy in range(copies.count):
            begin(copy)
        while playing:
            is_stopping = self.should_stop()
            for copy, (policy, recording) in list(playing.items()):
                outcome = copies.receive(copy, self.reader)
                recording.returns.append(outcome.episode_return)
                if outcome.running and not is_stopping:
                    copies.step(copy, policy())
                    self.steps_taken += 1  # Only for now, so that the progress display moves.
                    continue
                recording.cut_off, recording.is_stopped = outcome.cut_off, outcome.running
                del playing[copy]
                if not is_stopping:
                    begin(copy)
        self.steps_taken = before
        return recordings

    def take(self, recording: Recording, limit: int) -> Played:
        """A recorded episode, as if it were played now for up to `limit` steps."""
        recorded = len(recording.returns) - 1
        length = min(limit, recorded)
        self.steps_taken += length
        is_cut = recording.cut_off or recording.is_stopped or length < recorded
        return Played(recording.returns[length], length, is_cut)

    def random_policy(self) -> Policy:
        """Any allowed action, with equal chances."""
        rng, mask = np.random.default_rng(self.seed), self.reader.mask

        def choose() -> int:
            allowed = mask.nonzero()[0]
            return int(allowed[int(rng.random() * len(allowed))])

        return choose

    @cached_property
    def table(self) -> TransitionTable | None:
        return table_of(self.player)

    @cached_property
    def table_states(self) -> States:
        assert self.table is not None
        # Not our own reader, which may hold the state of an unfinished training episode.
        states = Reader(self.agent.task, self.player.function).read_all(self.table.observations)
        return states._replace(masks=self.table.masks if self.agent.task.masked else None)

    def exact_return(self) -> float | None:
        """The greedy policy's expected return, where there is a transition table."""
        if self.table is None:
            return None
        return self.table.expected_return(greedy_actions(self.agent, self.table_states))

    def optimal_return(self) -> float | None:
        """The expected return of a policy that is optimal under the agent's discount."""
        if self.table is None or self.agent.gamma == 1:
            return None
        return self.table.expected_return(self.table.optimal_q(self.agent.gamma).argmax(axis=1))

    def exact_r2(self, potential: PotentialFunction) -> float | None:
        """R² of the potential against V*, over the states in which an agent can have to act."""
        if self.table is None or self.agent.gamma == 1:
            return None
        reachable = self.table.reachable()
        optimal = self.table.optimal_q(self.agent.gamma).max(axis=1)
        return r_squared(potential(self.table_states.values[reachable]), optimal[reachable])
