"""Greedy evaluation during a run, and the choice of the policy that the run hands over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from vrail_pl.agents import metrics
from vrail_pl.agents.evaluation import Evaluator, Played, Returns
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.config.settings import EvaluationSettings
from vrail_pl.training import allowance
from vrail_pl.training.closing import ClosingEvaluation
from vrail_pl.training.loop import CycleReport, RolloutReport
from vrail_pl.training.moments import Moment

PASSES_TO_SOLVE = 3

_DEFAULT = EvaluationSettings()
# Where a setting gives only one of the two, or a fixed cadence gives neither.
_EPISODES, _STEPS = 20, 2000
# The shares of training's steps that periodic evaluations take: brief ones, and full-sized ones.
_BRIEF_STEPS, _BRIEF_SHARE, _FULL_SHARE = 300, 0.05, 0.2
# The recent policies that enter the race, and the share of the run between two of them.
_SNAPSHOTS, _SNAPSHOT_SPACING = 4, 1 / 16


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
            # They play in one environment, so beside several copies each step costs more waiting.
            share = _BRIEF_SHARE / self.data.buffer.copies if self._is_brief else _FULL_SHARE
            is_affordable = self._periodic_steps_left() >= allowance.usual_length(
                self.data.collector
            )
            self._is_due = self._steps_taken <= share * progress.steps and is_affordable
        else:
            self._is_due |= progress.cycles % every == 0
        self._evaluate_if_due()

    def on_pause(self) -> None:
        if self.settings.stop_when_solved and self.solved_at:
            self.trainer.should_stop = True

    def on_train_end(self, *_: Any) -> None:
        with self._trying_other_weights() as last:
            candidates = [self.initial, last, self.best, *reversed(self._snapshots)]
            self._conclude(list(filter(None, candidates)) if self._every_cycles else [last])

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
        self.evaluator.copies = self.data.collector.lend_copies()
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
        if not self._is_due or self.data.collector.holds_player:
            return
        if not self.data.progress.between_cycles:
            return
        settings, before = self.settings, self.evaluator.steps_taken
        with self._playing():
            if self._is_brief:
                played = self.evaluator.episodes(
                    _EPISODES,
                    _BRIEF_STEPS,
                    total_limit=self._periodic_steps_left(),
                    episode_limit=allowance.episode_limit(self.data.collector),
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

    def _conclude(self, candidates: list[Moment]) -> None:
        closing = ClosingEvaluation(self.loop, self.data, self.evaluator, self.settings)
        before = self.evaluator.steps_taken
        chosen = closing.choose_and_measure(candidates, self._steps_taken)
        if self.should_stop():
            self.unfinished = closing.greedy
            return
        self.best, potential = chosen, chosen.potential(self.loop, self.data.env_settings.name)
        self.exported_potential = potential.to_json() if potential else None
        source: Any = potential or chosen.estimator(self.loop)
        self.results = closing.results(chosen, source.over(self.data.task.features))
        self.results["evaluation_steps"] = self._steps_taken + self.evaluator.steps_taken - before

    def _periodic_steps_left(self) -> int:
        return allowance.periodic_steps_left(self.data.progress.steps, self._steps_taken)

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
