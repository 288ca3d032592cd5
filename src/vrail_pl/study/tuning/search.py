"""Optuna's trials as jobs for a study's workers. A trial that is not pruned is resumed."""

from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState

from vrail_pl._utils.errors import InputError
from vrail_pl.study.manifest import Settings
from vrail_pl.study.planning import Job
from vrail_pl.study.tuning.scoring import Result
from vrail_pl.study.tuning.space import Space

# A trial is scored after 1, 3 and 6 sixths of its steps. The best third goes on each time.
RUNGS = (1, 3, 6)
INTERRUPTED = "interrupted"
_RANDOM_TRIALS = 10


def sampler(space: Space, seed: int) -> optuna.samplers.BaseSampler:
    """Random at first, unless the space has first trials of its own."""
    random = 0 if space.first_trials else _RANDOM_TRIALS
    return optuna.samplers.TPESampler(n_startup_trials=random, seed=seed)


def pruner() -> optuna.pruners.BasePruner:
    """Successive halving, at the first two of `RUNGS`."""
    return optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)


def finished_trials(study: optuna.Study) -> list[FrozenTrial]:
    """Best first: by how far each got, then by its score there. Failed ones come last."""
    trials = [
        trial
        for trial in study.get_trials(deepcopy=False)
        if trial.state.is_finished() and INTERRUPTED not in trial.user_attrs
    ]
    return sorted(trials, key=standing, reverse=True)


def standing(trial: FrozenTrial) -> tuple[int, float]:
    """The last rung that a trial reached, and its score there. Zeros if it failed."""
    if trial.state == TrialState.FAIL or trial.last_step is None:
        return 0, 0.0
    return trial.last_step, trial.intermediate_values[trial.last_step]


class _Running(NamedTuple):
    trial: optuna.Trial
    rung: int = 0
    seconds: float = 0.0  # That its earlier rungs took.
    started: float = 0.0


class Search:
    """An iterator of jobs that must be told how each ended.

    Args:
        study: Optuna's, with any earlier trials.
        space: What to vary.
        make_job: From a trial's number, its settings and a share of the full steps.
        most_trials: How many to finish, counting earlier ones. None has no limit.
        has_time: Whether more work may start.
    """

    def __init__(
        self,
        study: optuna.Study,
        space: Space,
        make_job: Callable[[int, Settings, float], Job],
        most_trials: int | None,
        has_time: Callable[[], bool],
    ) -> None:
        self.study, self.space, self._make_job = study, space, make_job
        self._most_trials, self._has_time = most_trials, has_time
        self._running: dict[Path, _Running] = {}
        self._promoted: list[_Running] = []
        if not study.trials:
            for parameters in space.first_trials:
                study.enqueue_trial(parameters)
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            optuna.Trial(study, trial._trial_id).set_user_attr(INTERRUPTED, True)
            study.tell(trial.number, state=TrialState.FAIL)
            study.enqueue_trial(trial.params)
        self._started = len(finished_trials(study))

    def __iter__(self) -> "Search":
        return self

    def __next__(self) -> Job:
        while self._promoted or self._may_start():
            if self._promoted:
                entry = self._promoted.pop()
            else:
                entry = _Running(self.study.ask(self.space.distributions))
                self._started += 1
            trial, share = entry.trial, RUNGS[entry.rung] / RUNGS[-1]
            try:
                job = self._make_job(trial.number, self.space.settings(trial.params), share)
            except InputError as error:  # Values that are valid alone may not be together.
                self._fail(trial, str(error))
                continue
            self._running[job.folder] = entry._replace(started=monotonic())
            return job
        raise StopIteration

    def tell(self, job: Job, failure: str | None) -> None:
        """Record a job's score, and decide whether its trial goes on."""
        trial, rung, seconds, started = self._running.pop(job.folder)
        seconds += monotonic() - started
        if failure or not (result := Result.read(job.folder)):
            self._fail(trial, failure or "It was too short to evaluate.")
        else:
            trial.report(result.score, RUNGS[rung])
            if rung + 1 == len(RUNGS):
                trial.set_user_attr("seconds", seconds)
                self.study.tell(trial, result.score)
            elif trial.should_prune() or (self._has_a_leader() and not self._has_time()):
                self.study.tell(trial, state=TrialState.PRUNED)
            else:
                self._promoted.append(_Running(trial, rung + 1, seconds))
                return
        for checkpoint in job.folder.glob("*.ckpt"):  # Hundreds of replays would fill a disk.
            checkpoint.unlink()

    def _may_start(self) -> bool:
        has_room = self._most_trials is None or self._started < self._most_trials
        return has_room and (self._has_time() or not self._started)

    def _has_a_leader(self) -> bool:
        return bool(self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))

    def _fail(self, trial: optuna.Trial, cause: str) -> None:
        trial.set_user_attr("error", cause.partition("\n")[0])
        self.study.tell(trial, state=TrialState.FAIL)
