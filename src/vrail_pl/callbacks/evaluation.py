"""Greedy evaluation during a run, and the choice of the policy that the run hands over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from vrail_pl.agents import metrics
from vrail_pl.agents.evaluation import FIRST_HELD_OUT_EPISODE, Evaluator, Played, Returns
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.config.settings import EvaluationSettings
from vrail_pl.shaping.potential import PotentialFunction
from vrail_pl.training import selection
from vrail_pl.training.loop import CycleReport, RolloutReport
from vrail_pl.training.moments import Moment
from vrail_pl.training.verdict import judge

PASSES_TO_SOLVE = 3

_DEFAULT = EvaluationSettings()
# Where a setting gives only one of the two, or a fixed cadence gives neither.
_EPISODES, _STEPS, _FINAL_EPISODES, _FINAL_STEPS = 20, 2000, 100, 20_000
# The shares of training's steps that periodic evaluations take: brief ones, and full-sized ones.
_BRIEF_STEPS, _BRIEF_SHARE, _FULL_SHARE = 300, 0.05, 0.2
# Of the steps that are left at the end. The rest go to choosing the policy.
_MEASURING_SHARE, _RANDOM_SHARE = 0.3, 0.08
_FIRST_RACE_EPISODE = 1 << 31
# The recent policies that enter the race, and the share of the run between two of them.
_SNAPSHOTS, _SNAPSHOT_SPACING = 4, 1 / 16
_RECENT_EPISODES, _LEAST_EPISODE_LIMIT = 20, 200


class GreedyEvaluation(LoopCallback):
    """Plays the greedy policy between training episodes, in the environment that training uses.

    It logs `eval/greedy_return`. When training ends, the final policy, a few recent ones and the
    best evaluated one play the same episodes, and the winner is measured on fresh ones.

    Args:
        every_cycles: The cycles between evaluations. `auto` follows the steps that they may take.
            `None` evaluates only at the end, and hands over the final policy.
        episodes: The most episodes in an evaluation.
        steps: No episode starts after this many steps.
        final_episodes: The most episodes that measure the chosen policy.
        final_steps: None of those starts after this many steps.
        converged_return: Not used here; a run's summary compares its training returns with it.
        solved_return: The return that three checks in a row must reach.
        stop_when_solved: Whether they end training.

    Attributes:
        history: A row for each periodic evaluation.
        best: The best evaluated moment so far, and after training the chosen one.
        results: After training, the chosen policy's figures as in summary.json.
        exported_potential: After training, its potential as JSON.
        potential_function: After training, the same as a function. A custom form has one too.
        initial: A trained policy that the run began with, which also enters the race.
        should_stop: Once this is true, an evaluation ends at its next step and counts for nothing.
    """

    def __init__(
        self,
        *,
        every_cycles: int | Literal["auto"] | None = _DEFAULT.every_cycles,
        episodes: int | None = _DEFAULT.episodes,
        steps: int | None = _DEFAULT.steps,
        final_episodes: int | None = _DEFAULT.final_episodes,
        final_steps: int | None = _DEFAULT.final_steps,
        converged_return: float | None = _DEFAULT.converged_return,
        solved_return: float | None = _DEFAULT.solved_return,
        stop_when_solved: bool = _DEFAULT.stop_when_solved,
    ) -> None:
        given = locals()
        self.settings = EvaluationSettings.checked(
            {name: given[name] for name in EvaluationSettings.model_fields}
        )
        self.history: list[dict[str, Any]] = []
        self.best: Moment | None = None
        self.initial: Moment | None = None
        self.results: dict[str, Any] = {}
        self.exported_potential: str | None = None
        self.potential_function: PotentialFunction | None = None
        self.should_stop: Callable[[], object] = lambda: False
        self.unfinished: Returns | None = None  # of an evaluation that was stopped
        self.is_playing = False
        self._snapshots: list[Moment] = []
        self._passes: list[dict[str, int]] = []
        self._steps_taken = 0
        self._is_due = False

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        self.evaluator = Evaluator(self.loop.agent, self.data.player, self.data.collector.seed)
        self.evaluator.should_stop = self.should_stop
        monitored = {getattr(callback, "monitor", None) for callback in trainer.callbacks}
        self._every_cycles = self.settings.every_cycles
        if self._every_cycles == "auto" and monitored & {"greedy_return", "eval/greedy_return"}:
            self._every_cycles = 1

    @property
    def solved_at(self) -> dict[str, int] | None:
        """The episode, steps and updates at the first of three passing checks in a row."""
        return self._passes[0] if len(self._passes) >= PASSES_TO_SOLVE else None

    def on_train_start(self, *_: Any) -> None:
        self._evaluate_if_due()  # The run may have been stopped inside an evaluation.
        self.on_pause()

    def on_rollout_end(self, report: RolloutReport) -> None:
        is_whole = report.episodes and self.data.collector.between_rollouts
        if is_whole and self._is_unsolved() and self.evaluator.table:
            self._check_solved(self.evaluator.exact_return())

    def on_cycle_end(self, report: CycleReport) -> None:
        progress, every = self.data.progress, self._every_cycles
        if every is None:
            return
        latest = self._snapshots[-1].env_steps if self._snapshots else 0
        if progress.steps - latest >= _SNAPSHOT_SPACING * progress.steps:
            self._snapshots = [*self._snapshots, Moment.now(self.loop, self.data)][-_SNAPSHOTS:]
        if every == "auto":
            share = _BRIEF_SHARE if self._is_brief else _FULL_SHARE
            is_affordable = self._periodic_steps_left() >= self._usual_length()
            self._is_due = self._steps_taken <= share * progress.steps and is_affordable
        else:
            self._is_due |= progress.cycles % every == 0
        self._evaluate_if_due()

    def on_pause(self) -> None:
        if self.settings.stop_when_solved and self.solved_at:
            self.trainer.should_stop = True

    def on_train_end(self, *_: Any) -> None:
        with self._trying_other_weights() as last:
            self._conclude(last)

    @contextmanager
    def holding_best(self) -> Iterator[Evaluator]:
        """Once training has ended, an evaluator whose agent has the chosen weights."""
        assert self.best is not None
        with self._trying_other_weights(), self.data.player.frozen():
            self.best.restore(self.loop, self.data)
            yield self.evaluator

    @contextmanager
    def _trying_other_weights(self) -> Iterator[Moment]:
        last = Moment.now(self.loop, self.data)
        self.data.collector.give_up_place()
        try:
            with self._playing():
                yield last
        finally:
            last.restore(self.loop, self.data)

    @property
    def _is_brief(self) -> bool:
        """Whether periodic evaluations may be as short as the allowance needs."""
        settings = self.settings
        decides_solved = settings.solved_return is not None and not self.evaluator.table
        has_size = settings.episodes or settings.steps
        return self._every_cycles == "auto" and not (has_size or decides_solved)

    def _evaluate_if_due(self) -> None:
        # Inside an episode the environment is training's, so evaluation waits for a later cycle.
        if not self._is_due or self.data.collector.episode_steps:
            return
        if not self.data.progress.between_cycles:
            return
        settings, before = self.settings, self.evaluator.steps_taken
        with self._playing():
            if self._is_brief:
                limits = self._periodic_steps_left(), self._episode_limit()
                played = self.evaluator.episodes(
                    _EPISODES, _BRIEF_STEPS, total_limit=limits[0], episode_limit=limits[1]
                )
            else:
                count, steps = settings.episodes or _EPISODES, settings.steps or _STEPS
                played = self.evaluator.episodes(count, steps)
        if self.should_stop():
            self.unfinished = Returns.of_played(played) if played[0].length else None
            return
        self._is_due = False
        self._steps_taken += self.evaluator.steps_taken - before
        self._record(played)

    def _record(self, played: list[Played]) -> None:
        progress, returns = self.data.progress, Returns.of_played(played)
        self.history.append(
            {"cycle": progress.cycles, "env_steps": progress.steps, **returns._asdict()}
        )
        self._log(returns)
        moment = Moment.now(self.loop, self.data)
        moment.returns, moment.cut_off = [x.total_reward for x in played], returns.cut_off
        moment.greedy_return = returns.mean
        if self.best is None or self.best.cut_off or not self.best.beats(moment):
            moment.make_fit(self.loop, self.data.sample_states)
            self.best = moment
        if self._is_unsolved() and not self.evaluator.table:
            self._check_solved(returns.mean)

    def _conclude(self, last: Moment) -> None:
        """Choose and measure a policy. None of this is saved, so the run can still be extended."""
        evaluator, steps = self.evaluator, self.data.progress.steps
        before, allowed = evaluator.steps_taken, selection.allowance(steps)
        # Evaluations of a size that the settings asked for do not use up the closing ones' steps.
        allowed -= min(self._steps_taken, allowed // 2)
        most = int(selection.MOST_SHARE * steps) - min(self._steps_taken, steps // 4)

        is_measured = self.settings.final_episodes != 0
        # A better policy than training has seen may last until the time limit.
        whole_episode = min(self.data.player.own_time_limit or 0, allowed // 2)
        kept = max(int(_MEASURING_SHARE * allowed), whole_episode, self._longest_recent_episode())
        spare = allowed - kept
        random = self._play_at_random(int(_RANDOM_SHARE * allowed), spare) if is_measured else None
        chosen = self._choose(last, max(0, spare - (evaluator.steps_taken - before)))
        chosen.restore(self.loop, self.data)
        chosen.make_fit(self.loop, self.data.sample_states)
        taken = evaluator.steps_taken - before
        greedy = self._measure(allowed - taken, most - taken) if is_measured else None
        if self.should_stop():
            self.unfinished = greedy
            return

        self.best = chosen = replace(chosen, greedy_return=greedy.mean if greedy else None)
        potential = chosen.potential(self.loop, self.data.env_settings.name)
        self.exported_potential = potential.to_json() if potential else None
        source: Any = potential or chosen.estimator(self.loop)
        self.potential_function = function = source.over(self.data.task.features)
        exact, has_potential = evaluator.exact_return(), self.loop.estimator or self.loop.frozen
        self.results = {
            "policy": {"cycle": chosen.cycle, "env_steps": chosen.env_steps},
            "greedy_return": greedy._asdict() if greedy else None,
            "exact_return": exact,
            "potential_r2": evaluator.exact_r2(function) if has_potential else None,
            "verdict": judge(
                greedy,
                random,
                self.data.episodes,
                steps=steps,
                threshold=self._threshold(random),
                exact=exact,
                optimum=evaluator.optimal_return(),
            ),
            "evaluation_steps": self._steps_taken + evaluator.steps_taken - before,
        }

    def _choose(self, last: Moment, steps: int) -> Moment:
        if self._every_cycles is None:
            return last
        by_step = {last.env_steps: last}
        for moment in filter(None, [self.initial, self.best, *reversed(self._snapshots)]):
            by_step.setdefault(moment.env_steps, moment)
        candidates = [replace(moment, returns=[]) for moment in by_step.values()]
        candidates = candidates[: max(1, int(steps / self._usual_length()))]
        episode_limit = self._episode_limit()

        def play(moment: Moment, episode: int, steps_left: int) -> Played:
            if self.should_stop():
                return Played(0.0, steps_left, cut_off=True)
            moment.restore(self.loop, self.data)
            first, limit = _FIRST_RACE_EPISODE + episode, min(steps_left, episode_limit)
            return self.evaluator.episodes(1, first_episode=first, episode_limit=limit)[0]

        return selection.race(candidates, play, steps)

    def _play_at_random(self, steps: int, most: int) -> Returns | None:
        """None where `most` steps would not reach the end of an episode."""
        early = [x.length for x in self.data.episodes[:_RECENT_EPISODES] if not x.cut_off]
        if not early or early[0] > most or self.should_stop():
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
        if self.should_stop():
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

    def _periodic_steps_left(self) -> int:
        return self.data.progress.steps // 4 - self._steps_taken

    def _usual_length(self) -> float:
        lengths = [episode.length for episode in self.data.episodes[-_RECENT_EPISODES:]]
        return max(float(np.mean(lengths or [1])), self.data.collector.episode_steps)

    def _episode_limit(self) -> int:
        """Where there is no time limit, a policy that walks in circles must not take every step."""
        own_limit = self.data.player.own_time_limit
        return own_limit or max(_LEAST_EPISODE_LIMIT, 3 * self._longest_recent_episode())

    def _longest_recent_episode(self) -> int:
        return max((x.length for x in self.data.episodes[-_RECENT_EPISODES:]), default=0)

    def _threshold(self, random: Returns | None) -> float | None:
        if self.settings.solved_return is not None:
            return self.settings.solved_return
        spec = self.data.env.unwrapped.spec
        threshold = None if spec is None else spec.reward_threshold
        # Another time limit or reward can make the registered threshold meaningless.
        is_trivial = threshold is not None and random and random.mean >= threshold
        return None if is_trivial else threshold

    def _log(self, returns: Returns) -> None:
        row = {"eval/greedy_return": returns.mean, "eval/cut_off": returns.cut_off}
        metrics.log_rows(self.trainer, [metrics.axes(self.data.collector) | row])

    @contextmanager
    def _playing(self) -> Iterator[None]:
        self.is_playing = True
        try:
            yield
        finally:
            self.is_playing = False

    def _is_unsolved(self) -> bool:
        return self.settings.solved_return is not None and not self.solved_at

    def _check_solved(self, greedy_return: Any) -> None:
        if greedy_return < self.settings.solved_return:
            self._passes.clear()
            return
        counts = len(self.data.episodes), self.data.progress.steps, self.loop.updates
        self._passes.append(dict(zip(("episode", "env_steps", "updates"), counts, strict=True)))

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": self.history,
            "best": vars(self.best) if self.best else None,
            "initial": vars(self.initial) if self.initial else None,
            "snapshots": [vars(moment) for moment in self._snapshots],
            "passes": self._passes,
            "steps_taken": self._steps_taken,
            "is_due": self._is_due,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self._passes = state_dict["history"], state_dict["passes"]
        self.best = state_dict["best"] and Moment.stored_in(state_dict["best"])
        self.initial = state_dict.get("initial") and Moment.stored_in(state_dict["initial"])
        self._snapshots = [Moment.stored_in(x) for x in state_dict.get("snapshots", ())]
        self._steps_taken = state_dict.get("steps_taken", 0)
        self._is_due = state_dict.get("is_due", False)
