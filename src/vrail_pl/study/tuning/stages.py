"""The stages of tuning, and how the time is shared among them."""

import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from vrail_pl._utils.errors import TrainingError
from vrail_pl.config.loading import resolve_config
from vrail_pl.config.settings import Config
from vrail_pl.study import manifest
from vrail_pl.study.manifest import Settings
from vrail_pl.study.planning import Job, Plan, plan_job
from vrail_pl.study.running import record_failure
from vrail_pl.study.tuning.confirmation import Confirmation
from vrail_pl.study.tuning.pilot import run_size
from vrail_pl.study.tuning.scoring import Result
from vrail_pl.study.tuning.search import Search, finished_trials
from vrail_pl.study.tuning.space import Space
from vrail_pl.study.workers import Workers

CONFIRMATION, START = "confirmation", "start"

# A run of the starting settings takes at most these shares of all the workers' time, and of one's.
_SHARE_OF_ALL, _SHARE_OF_ONE = 1 / 110, 1 / 15
_FINALISTS, _ROUNDS = 3, 3
_FEWEST_SEEDS, _USUAL_SEEDS, _MOST_SEEDS = 5, 10, 20
_LEAST_RESERVE, _MOST_RESERVE = 0.3, 0.6
# Each stage has seeds of its own. The search's are its trials' numbers.
_PILOT_SEEDS, _FINAL_SEEDS, _FRESH_SEEDS = 1_000_000, 2_000_000, 3_000_000


class Limits(NamedTuple):
    """What the user has decided about the size of a search."""

    seconds: float  # Infinite where only the trials are limited.
    trials: int | None
    seeds: int | None  # For the confirmation.
    has_fixed_steps: bool


class Tuner:
    """Measures the starting settings, searches, picks among the leaders, and confirms one.

    Each stage keeps what it has done in `study` and `folder`, so it can be called again.
    """

    def __init__(
        self,
        config: Config,
        space: Space,
        limits: Limits,
        folder: Path,
        study: optuna.Study,
        workers: Workers,
        started: float,
    ) -> None:
        self.config, self.space, self.limits = config, space, limits
        self.folder, self.study, self.workers = folder, study, workers
        self._started = started - study.user_attrs.get("seconds", 0.0)
        self._stage, self._share_done = "starting", 0.0
        self._changes: dict[int, Settings] = {}
        self._stored: dict[str, Any] = study.user_attrs
        if self._stored.get("limits") != repr(limits):  # With more time, the search goes on.
            self._store(limits=repr(limits), finalists=None, winner=None, seeds=None)

    @property
    def elapsed(self) -> float:
        return monotonic() - self._started

    @property
    def steps(self) -> int:
        """Of a full run."""
        return self._stored["steps"]

    def status(self) -> tuple[str, float]:
        return self._stage, min(1.0, max(self._share_done, self.elapsed / self.limits.seconds))

    def measure(self) -> None:
        """Train the starting settings for as long as a run may take, to decide on its steps."""
        if self._stored.get("steps") and self.study.trials:
            return
        self._stage = "timing the starting settings"
        self._store(evaluation={})
        shutil.rmtree(self.folder / "pilot", ignore_errors=True)
        share = min(self.workers.count * _SHARE_OF_ALL, _SHARE_OF_ONE)
        allowed = math.inf if self.limits.has_fixed_steps else self.limits.seconds * share
        self._store(**run_size(self.config, allowed, self._pilot)._asdict())

    def search(self) -> None:
        if self._stored["finalists"] is not None:
            return

        def make_job(number: int, settings: Settings, share: float) -> Job:
            return self._job(f"trials/{number}", settings, number, math.ceil(share * self.steps))

        search = Search(self.study, self.space, make_job, self.limits.trials, self._may_search)
        self._stage = "searching"
        for job, failure in self._run(search):
            search.tell(job, failure)
            count, leaders = len(finished_trials(self.study)), self._leaders()
            best = f" | best score {leaders[0].value:.4g}" if leaders else ""
            self._stage = f"searching | {count} trial{'s' * (count != 1)}{best}"
            self._share_done = 0.6 * count / (self.limits.trials or math.inf)
        self._store(finalists=[trial.number for trial in self._leaders()])

    def choose(self) -> FrozenTrial | None:
        """The best of the leaders over further seeds, since one seed's score is partly luck."""
        trials = [self.study.trials[number] for number in self._stored["finalists"]]
        if self._stored["winner"] is None and trials:
            self._stage = f"trying the best {len(trials)} on more seeds"
            scores = {trial.number: [trial.value or 0.0] for trial in trials}
            numbers = {}

            def jobs() -> Iterator[Job]:
                each = sum(map(_seconds, trials)) / self.workers.count
                for seed in range(_ROUNDS * (len(trials) > 1)):
                    if self._left() < each + self._time_to_confirm(trials, _USUAL_SEEDS - 2):
                        return
                    for trial in trials:
                        name = f"finalists/{trial.number}/seed_{seed}"
                        numbers[self.folder / name] = trial.number
                        yield self._job(name, self.changes(trial), _FINAL_SEEDS + seed, self.steps)

            for job, _ in self._run(jobs()):
                result = Result.read(job.folder)
                scores[numbers[job.folder]].append(result.score if result else -math.inf)
            self._store(winner=max(scores, key=lambda number: np.mean(scores[number])))
        return self.study.trials[self._stored["winner"]] if trials else None

    def confirm(self, winner: FrozenTrial) -> Confirmation:
        """As a study. The clock decides how many seeds there are, and their results never do."""
        is_timed = self.limits.seconds < math.inf and not self.limits.seeds
        most = (
            self._stored["seeds"]
            or self.limits.seeds
            or (_MOST_SEEDS if is_timed else _USUAL_SEEDS)
        )
        seeds = [self._seed(_FRESH_SEEDS + n) for n in range(most)]
        configs = {START: {}, f"trial_{winner.number}": self.changes(winner)}
        plans = {name: Plan(self._config(x, self.steps), name) for name, x in configs.items()}
        (study := self.folder / CONFIRMATION).mkdir(exist_ok=True)
        manifest.record(study, plans, seeds)
        pairs = [
            [plan_job(study, name, plan, seed) for name, plan in plans.items()] for seed in seeds
        ]
        started: list[list[Job]] = []

        def may_start(pair: list[Job]) -> bool:
            has_time = self._left() > self._time_to_confirm([winner], 1) + _seconds(winner)
            return (
                not is_timed
                or bool(self._stored["seeds"])
                or len(started) < _FEWEST_SEEDS
                or has_time
            )

        def jobs() -> Iterator[Job]:
            for pair in takewhile(may_start, pairs):
                started.append(pair)
                self._stage = f"confirming on fresh seed {len(started)}"
                self._share_done = 0 if is_timed else 0.7 + 0.3 * (len(started) - 1) / most
                yield from (job for job in pair if not Result.read(job.folder))

        for _ in self._run(jobs()):
            pass
        self._store(seeds=len(started))
        self._stage, self._share_done = "done", 1.0
        return Confirmation(*([Result.read(pair[n].folder) for pair in started] for n in (0, 1)))

    def changes(self, trial: FrozenTrial) -> Settings:
        """The settings in which a trial differs from the starting ones."""
        if trial.number not in self._changes:
            self._changes[trial.number] = {
                key: value
                for key, value in self.space.settings(trial.params).items()
                if resolve_config(self.config, {key: value}) != self.config
            }
        return self._changes[trial.number]

    def _pilot(self, steps: int) -> list[Result]:
        jobs = [
            self._job(f"pilot/seed_{n}", {}, _PILOT_SEEDS + n, steps, self.config.cycles)
            for n in range(min(2, self.workers.count))
        ]
        failures = [failure for _, failure in self._run(jobs) if failure]
        if results := [result for job in jobs if (result := Result.read(job.folder))]:
            return results
        cause = failures[0].partition("\n")[0] if failures else "They end before any evaluation."
        raise TrainingError(f"The starting settings do not train: {cause}")

    def _leaders(self) -> list[FrozenTrial]:
        """The best trials that ran to the end and differ from the start and from each other."""
        distinct: dict[str, FrozenTrial] = {}
        for trial in finished_trials(self.study):
            if trial.state != TrialState.COMPLETE or len(distinct) == _FINALISTS:
                break
            if self.changes(trial):
                distinct.setdefault(repr(sorted(trial.params.items())), trial)
        return list(distinct.values())

    def _may_search(self) -> bool:
        leaders, total = self._leaders(), self.limits.seconds
        needed = self._time_to_confirm(leaders, self.limits.seeds or _USUAL_SEEDS)
        needed += 2 * sum(map(_seconds, leaders)) / self.workers.count
        return total == math.inf or self._left() > np.clip(
            needed, _LEAST_RESERVE * total, _MOST_RESERVE * total
        )

    def _time_to_confirm(self, trials: Sequence[FrozenTrial], seeds: int) -> float:
        pair = self._stored["run_seconds"] + max(map(_seconds, trials), default=0)
        return seeds * pair / self.workers.count

    def _left(self) -> float:
        return 0.98 * self.limits.seconds - self.elapsed  # The rest is for writing the page.

    def _seed(self, number: int) -> int:
        return (self.config.seed * 10_000_000 + number) % 2**32

    def _config(self, settings: Settings, steps: int, cycles: int | None = None) -> Config:
        own = {"steps": steps, "cycles": cycles, **self._stored.get("evaluation", {})}
        return resolve_config(self.config, settings, own)

    def _job(
        self, name: str, settings: Settings, seed: int, steps: int, cycles: int | None = None
    ) -> Job:
        plan = Plan(self._config(settings, steps, cycles), name.partition("/")[0])
        return plan_job(self.folder, name, plan, self._seed(seed))._replace(
            folder=self.folder / name
        )

    def _run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, str | None]]:
        for job, failure in self.workers.run(jobs, ahead=False):
            record_failure(job, failure)
            self._store(seconds=self.elapsed)
            yield job, failure

    def _store(self, **values: Any) -> None:
        self._stored |= values
        for name, value in values.items():
            self.study.set_user_attr(name, value)


def _seconds(trial: FrozenTrial) -> float:
    return trial.user_attrs["seconds"]
