"""The evaluation that ends a run: it chooses the policy to hand over, and measures that."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.agents.evaluation import FIRST_HELD_OUT_EPISODE, Evaluator, Played, Policy, Returns
from vrail_pl.agents.protocol import greedy_policy
from vrail_pl.config.settings import EvaluationSettings
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.shaping.potential import PotentialFunction
from vrail_pl.training import allowance
from vrail_pl.training.loop import BiLevelLoop
from vrail_pl.training.moments import Moment
from vrail_pl.training.race import race
from vrail_pl.training.race_on_copies import RaceOnCopies
from vrail_pl.training.verdict import judge

# Where the settings give only one of the two.
_FINAL_EPISODES, _FINAL_STEPS = 100, 20_000
# Of the steps that are left at the end. The rest go to choosing the policy.
_MEASURING_SHARE, _RANDOM_SHARE = 0.3, 0.08
_FIRST_RACE_EPISODE = 1 << 31
_FIRST_EPISODES = 20  # Those of training show how long random play lasts.


class ClosingEvaluation:
    """It leaves other weights in the loop. Nothing of it is checkpointed, so a run can be extended.

    Args:
        loop: The trained loop.
        data: Its data module.
        evaluator: Plays the loop's agent in the data module's environment.
        settings: A config's `evaluation` group.
    """

    def __init__(
        self,
        loop: BiLevelLoop,
        data: ReplayDataModule,
        evaluator: Evaluator,
        settings: EvaluationSettings,
    ) -> None:
        self.loop, self.data, self.evaluator, self.settings = loop, data, evaluator, settings
        self.greedy: Returns | None = None
        self.random: Returns | None = None
        self._policies: dict[Moment, Policy | None] = {}

    def choose_and_measure(self, candidates: Sequence[Moment], periodic_steps: int) -> Moment:
        """The best of `candidates`, with its fit and its return.

        Args:
            candidates: The most promising first.
            periodic_steps: The steps that evaluations took during training.
        """
        evaluator, data, before = self.evaluator, self.data, self.evaluator.steps_taken
        allowed, most = allowance.closing_steps(data.progress.steps, periodic_steps)
        # A better policy than training has seen may last until the time limit.
        whole_episode = min(data.player.own_time_limit or 0, allowed // 2)
        longest = allowance.longest_recent_episode(data.collector)
        spare = allowed - max(int(_MEASURING_SHARE * allowed), whole_episode, longest)
        is_measured = self.settings.final_episodes != 0

        if is_measured:
            self.random = self._play_at_random(int(_RANDOM_SHARE * allowed), spare)
        chosen = self._choose(candidates, max(0, spare - (evaluator.steps_taken - before)))
        chosen.restore(self.loop, data)
        chosen.make_fit(self.loop, data.sample_states)
        if is_measured:
            taken = evaluator.steps_taken - before
            self.greedy = self._measure(allowed - taken, most - taken)
        return replace(chosen, greedy_return=self.greedy.mean if self.greedy else None)

    def results(self, chosen: Moment, potential: PotentialFunction) -> dict[str, Any]:
        """The chosen policy's entries in summary.json."""
        evaluator, has_potential = self.evaluator, self.loop.estimator or self.loop.frozen
        exact = evaluator.exact_return()
        return {
            "policy": {"cycle": chosen.cycle, "env_steps": chosen.env_steps},
            "greedy_return": self.greedy._asdict() if self.greedy else None,
            "exact_return": exact,
            "potential_r2": evaluator.exact_r2(potential) if has_potential else None,
            "verdict": judge(
                self.greedy,
                self.random,
                self.data.episodes,
                steps=self.data.progress.steps,
                threshold=self._threshold(self.random),
                exact=exact,
                optimum=evaluator.optimal_return(),
            ),
        }

    def _choose(self, candidates: Sequence[Moment], steps: int) -> Moment:
        collector = self.data.collector
        by_step: dict[int, Moment] = {}
        for moment in candidates:
            by_step.setdefault(moment.env_steps, replace(moment, returns=[]))
        affordable = max(1, int(steps / allowance.usual_length(collector)))
        episode_limit = allowance.episode_limit(collector)
        entrants = list(by_step.values())[:affordable]
        on_copies = RaceOnCopies(self.evaluator, entrants, self._policy_of, _FIRST_RACE_EPISODE)

        def play(moment: Moment, episode: int, steps_left: int) -> Played:
            if self.evaluator.should_stop():
                return Played(0.0, steps_left, cut_off=True)
            first, limit = _FIRST_RACE_EPISODE + episode, min(steps_left, episode_limit)
            if self.evaluator.copies:
                return on_copies.play(moment, episode, limit)
            policy = self._policy_of(moment)
            return self.evaluator.episodes(1, None, first, episode_limit=limit, policy=policy)[0]

        return race(entrants, play, steps)

    def _policy_of(self, moment: Moment) -> Policy | None:
        """Make `moment` the one that plays. None stands for the loop's agent."""
        if policy := self._policies.get(moment):
            self.data.player.load_state_dict(moment.player)
            return policy
        moment.restore(self.loop, self.data)
        # Restoring takes longer than a short episode, and a compiled policy has its own weights.
        if isinstance(agent := self.loop.agent, DQNAgent):
            self._policies[moment] = agent.greedy(self.evaluator.reader)
        if self.evaluator.copies and not self._policies.get(moment):  # Several play at once.
            self._policies[moment] = greedy_policy(copy.deepcopy(agent), self.evaluator.reader)
        return self._policies.get(moment)

    def _play_at_random(self, steps: int, most: int) -> Returns | None:
        """None where `most` steps would not reach the end of an episode."""
        early = [x.length for x in self.data.episodes[:_FIRST_EPISODES] if not x.cut_off]
        if not early or early[0] > most or self.evaluator.should_stop():
            return None
        played = self.evaluator.episodes(
            _FINAL_EPISODES,
            max(steps, 1),
            FIRST_HELD_OUT_EPISODE,
            total_limit=min(most, max(steps, 2 * max(early))),
            policy=self.evaluator.random_policy(),
        )
        whole = [episode for episode in played if not episode.cut_off]
        return Returns.of_played(whole) if whole else None

    def _measure(self, allowed: int, most: int) -> Returns | None:
        settings, evaluator = self.settings, self.evaluator
        count = settings.final_episodes or _FINAL_EPISODES
        if self.evaluator.should_stop():
            return None
        if settings.final_episodes or settings.final_steps:
            steps = settings.final_steps or _FINAL_STEPS
            return evaluator.play(count, steps, FIRST_HELD_OUT_EPISODE)
        if most < 1:
            return None
        # An episode that is known to end may run past the allowance, but an endless one may not.
        longest = max((x.length for x in self.data.episodes if not x.cut_off), default=0)
        limit = min(most, max(allowed, 2 * longest))
        played = evaluator.episodes(count, allowed, FIRST_HELD_OUT_EPISODE, total_limit=limit)
        return Returns.of_played(played)

    def _threshold(self, random: Returns | None) -> float | None:
        if self.settings.solved_return is not None:
            return self.settings.solved_return
        spec = self.data.env.unwrapped.spec
        threshold = None if spec is None else spec.reward_threshold
        # Another time limit or reward can make the registered threshold meaningless.
        is_trivial = threshold is not None and random and random.mean >= threshold
        return None if is_trivial else threshold
