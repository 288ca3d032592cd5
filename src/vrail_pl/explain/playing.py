"""Gathering evidence by playing: the agent, the agent with mistakes, chance and the explanation."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, cycle
from time import perf_counter
from typing import Any, NamedTuple, Protocol

import numpy as np

from vrail_pl.envs.making import episode_seed
from vrail_pl.envs.playing import Player
from vrail_pl.explain.evidence import Episode, Visits
from vrail_pl.explain.policy import KNOTS, Preferences

DEFAULT_STEPS, FEWEST_STEPS = 100_000, 1000
_SECONDS, _GRACE_SECONDS = 60.0, 15.0

# Each kind of play has episodes of its own, and a share of the steps and of the time.
_TESTED, _NOISY, _PRACTISED = (n << 33 for n in range(1, 4))
_TEST_SHARE, _RANDOM_SHARE, _NOISY_SHARE, _ROUND_SHARE = 0.1, 0.04, 0.3, 0.04
_TEST_EPISODES, _ROUND_EPISODES = 50, 100
_MISTAKE_RATES = 0.0, 0.2, 0.5, 0.8
# The knots of each round's curves. Where plainer curves play as well, they are the safer choice.
_CURVE_ROUNDS, _PAIR_ROUNDS = (KNOTS, KNOTS, KNOTS, 4, 2), (KNOTS,) * 6
_FIRST_STATES = _ROUND_STATES = 3000
_LATEST_EXPERIMENT = 0.005  # as a share of the steps
_RANDOM_STARTS, _VALUED = 500, 15
_CHUNK = 256

Policy = Callable[[Any], int]  # from a snapshot, or None, to an action's number
Watcher = Callable[[bool], None]  # called in each state, and told whether it is the last


class Subject(Protocol):
    """The agent that is explained, as it faces the player's current state."""

    gamma: float

    def observe(self) -> Any:
        """A snapshot of the current state, which later steps leave as it is."""

    def choose(self, snapshot: Any) -> int:
        """The number of its greedy action, given the snapshot that was just taken."""

    def assess(self, snapshots: Sequence[Any]) -> tuple[np.ndarray, np.ndarray | None]:
        """Its score of each action [n, actions], and of each state [n] if that is not their best.

        A state's score is NaN if the agent has no values.
        """


class Played(NamedTuple):
    episodes: list[Episode]
    visits: list[Visits]  # for each episode, where the agent was asked

    @property
    def mean_return(self) -> float:
        return float(np.mean([episode.rewards.sum() for episode in self.episodes]))


class Playground:
    """An agent in its environment, with a budget for playing.

    Args:
        subject: The agent.
        player: Its environment, open.
        steps: About how many steps all play may take. Slow play also stops after about a minute.
        seed: Decides the episodes and the random actions.
    """

    def __init__(self, subject: Subject, player: Player, steps: int, seed: int) -> None:
        self.subject, self.player, self.steps, self.seed = subject, player, steps, seed
        self.was_hurried = False
        self._rng = np.random.default_rng(seed)
        self._numbers = count()
        self._longest, self._is_endless = steps, False  # of the agent's own episodes
        player.reset(seed)
        subject.choose(snapshot := subject.observe())  # Compiling is not to count as slow play.
        subject.assess([snapshot])
        self._deadline = perf_counter()

    def agent(self, episodes: int = _TEST_EPISODES, watch: Watcher | None = None) -> Played:
        """Greedy play."""
        policies = [self.subject.choose] * episodes
        played = self._play(policies, _TESTED, _TEST_SHARE, None, watch=watch)
        self._longest = max(len(episode.rewards) for episode in played.episodes)
        self._is_endless = any(episode.cut_off for episode in played.episodes)
        return played

    def random(self) -> Played:
        policies = [self._random_action] * _TEST_EPISODES
        return self._play(policies, _TESTED, _RANDOM_SHARE, self._patience, ask=False)

    def with_mistakes(self) -> Played:
        """Some actions are random, so that the agent also meets the states that it avoids."""

        def policies() -> Iterable[Policy]:
            steps = dict.fromkeys(_MISTAKE_RATES, 0)
            while True:
                rate = min(steps, key=steps.__getitem__)  # Each gets as many steps.
                yield self._erring(rate)
                steps[rate] += self.player.episode_length

        return self._play(policies(), _NOISY, _NOISY_SHARE, self._patience, whole=False)

    def after_mistakes(self) -> Played:
        """For an agent without values: it takes over from random play, and its returns stand in.

        Where random play ends an episode, it takes over shortly before, so also when it is too
        late. The long, uneventful rest of an episode is thinned, or it would drown those states.
        """
        policies = [self._random_action] * _RANDOM_STARTS
        random = self._play(policies, _NOISY, _RANDOM_SHARE, self._patience, ask=False).episodes
        starts: list[int] = []

        def takeovers() -> Iterable[Policy]:
            for episode in cycle(random):
                length, share = len(episode.actions), self._rng.random()
                early = share * min(length, self._longest / 2)
                starts.append(int(length - length**share**2 if episode.terminated else early))
                yield self._after(episode.actions[: starts[-1]].tolist())

        played = self._play(
            takeovers(), _NOISY, _NOISY_SHARE, self._patience, whole=False, period=len(random)
        )
        for episode, visits, start in zip(*played, starts, strict=True):
            own = np.arange(start, len(episode.rewards))
            own = np.union1d(own[:_VALUED], own[:: len(own) // _VALUED + 1])
            visits.worth[own] = episode.returns(self.subject.gamma)[own]
        return played

    def taught(self, visits: Visits, *, pairs: bool) -> tuple[Preferences, float]:
        """Preferences that are refitted with the states that they lead to (Ross et al., 2011).

        Every round plays the same starts. The best is returned, with its return.
        """
        features, seen = self.player.task.features, [visits.sample(_FIRST_STATES)]
        rounds, whole = [], not self.was_hurried and self._longest <= _ROUND_SHARE * self.steps
        for knots in _PAIR_ROUNDS if pairs else _CURVE_ROUNDS:
            model = Preferences.fitted(features, Visits.joined(seen), pairs=pairs, knots=knots)
            policies = [self._following(model)] * _ROUND_EPISODES
            played = self._play(policies, _PRACTISED, _ROUND_SHARE, self._patience, whole=whole)
            seen.append(Visits.joined(played.visits).sample(_ROUND_STATES))
            rounds.append((model, played.mean_return))
        return max(reversed(rounds), key=lambda x: x[1])

    def test(self, model: Preferences, episodes: int) -> Played:
        """On the episodes that the agent played, which the preferences were not fitted to."""
        policies = [self._following(model)] * episodes
        return self._play(policies, _TESTED, 2 * _TEST_SHARE, self._patience, ask=False)

    def depends_on_actions(self, episode: Episode, step: int, feature: int) -> bool | None:
        """Whether other actions, up to `step`, keep `feature` from changing as it did there.

        None if the environment does not repeat the episode, or that would take too long.
        """
        if self.was_hurried or step > _LATEST_EXPERIMENT * self.steps:
            return None
        player, outcomes = self.player, []
        for lead in 1, 3, 10:
            start = max(0, step + 1 - lead)
            player.reset(episode.seed)
            for action in episode.actions[:start].tolist():
                if player.running:
                    player.step(action)
            if not (player.running and np.array_equal(player.reader.values, episode.values[start])):
                return None
            for action in episode.actions[start : step + 1].tolist():
                if player.running:
                    player.step(self._random_action(None, other_than=action))
            if player.episode_length > step:
                outcomes.append(player.reader.values[feature] == episode.values[step, feature])
        return any(outcomes)

    @property
    def _patience(self) -> int:
        """Other play is cut off long after the agent would have finished, or where it was too."""
        return self._longest if self._is_endless else max(1000, 3 * self._longest)

    def _random_action(self, _: Any, other_than: int = -1) -> int:
        allowed = self.player.reader.mask.nonzero()[0]
        if other_than >= 0 and len(allowed) > 1:
            allowed = allowed[allowed != other_than]
        return int(allowed[int(self._rng.random() * len(allowed))])

    def _erring(self, rate: float) -> Policy:
        choose, chance = self.subject.choose, self._rng.random
        return lambda snapshot: (self._random_action if chance() < rate else choose)(snapshot)

    def _after(self, actions: list[int]) -> Policy:
        def policy(snapshot: Any) -> int:
            step = self.player.episode_length
            return actions[step] if step < len(actions) else self.subject.choose(snapshot)

        return policy

    def _following(self, model: Preferences) -> Policy:
        reader = self.player.reader
        return lambda _: model.choose(reader.values, reader.mask)

    def _play(
        self,
        policies: Iterable[Policy],
        first: int,
        share: float,
        limit: int | None,
        *,
        ask: bool = True,
        whole: bool = True,
        period: int = 1 << 32,
        watch: Watcher | None = None,
    ) -> Played:
        """An episode for each policy, while `share` of the budget lasts, and at least one.

        Args:
            policies: One for each episode.
            first: The number of the first episode, which decides its seed.
            share: Of the steps and of the time.
            limit: The most steps in an episode.
            ask: Whether to have the agent assess the states.
            whole: Whether the last episode may run past the budget.
            period: After this many episodes the seeds repeat.
            watch: Is called in each state.
        """
        played, left = Played([], []), int(share * self.steps)
        self._deadline = deadline = max(self._deadline, perf_counter()) + share * _SECONDS
        for number, policy in enumerate(policies):
            seed = episode_seed(self.seed, first + number % period, evaluation=True)
            self.player.reset(seed, limit if whole else min(limit or left, left))
            # An episode gets extra time to finish, since a part of one has no return.
            episode, visits = self._episode(policy, ask, deadline + whole * _GRACE_SECONDS, watch)
            played.episodes.append(episode._replace(seed=seed))
            played.visits.extend(visits)
            left -= len(episode.rewards)
            self.was_hurried |= (is_late := perf_counter() > deadline)
            if left <= 0 or is_late:
                break
        return played

    def _episode(
        self, policy: Policy, ask: bool, deadline: float, watch: Watcher | None
    ) -> tuple[Episode, list[Visits]]:
        player, reader = self.player, self.player.reader
        values, masks, actions, rewards = [reader.values.copy()], [], [], []
        snapshots, assessed = [], []
        is_late = False
        while player.running and not is_late:
            if watch:
                watch(False)
            snapshots.append(self.subject.observe() if ask else None)
            masks.append(reader.mask.copy())
            actions.append(policy(snapshots[-1]))
            player.step(actions[-1])
            values.append(reader.values.copy())
            rewards.append(player.own_reward)
            is_late = perf_counter() > deadline
            if ask and (len(snapshots) == _CHUNK or is_late or not player.running):
                assessed.append(self.subject.assess(snapshots))
                snapshots = []
        if watch:
            watch(True)
        cut_off = player.cut_off or player.running
        episode = Episode(
            np.array(values), np.array(actions), np.array(rewards), player.terminated, cut_off
        )
        if not ask:
            return episode, []
        scores = np.where(masks, np.concatenate([x for x, _ in assessed]), -np.inf)
        own = [worth for _, worth in assessed if worth is not None]
        worth = np.concatenate(own, dtype=float) if own else scores.max(axis=1)
        numbers = np.full(len(scores), next(self._numbers))
        return episode, [Visits(episode.values[:-1], worth, scores, numbers)]
