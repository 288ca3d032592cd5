"""`run_study`: what the command does."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from vrail_pl._utils.errors import InputError, Interrupted
from vrail_pl._utils.files import write_atomically
from vrail_pl.config.settings import Config
from vrail_pl.envs.describing import open_task
from vrail_pl.runs import folder as names
from vrail_pl.runs.potentials import check_potential
from vrail_pl.runs.signals import DeferredSignals
from vrail_pl.study import manifest, planning
from vrail_pl.study.planning import Configs, Job, plan_job, run_folder
from vrail_pl.study.results import Study
from vrail_pl.study.terminal import StudyProgress
from vrail_pl.study.workers import Outcome, available_cores, run_locally, start_server


def run_study(
    configs: Configs,
    *,
    seeds: Iterable[int] | str,
    out: str | PathLike[str],
    grid: Mapping[str, Sequence[Any]] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Study:
    """Train whichever runs `out` lacks, then write `results.csv` and `report.html` there.

    `configs` are files or shipped names, or a mapping from a name to anything `fit` takes.
    `settings` are laid over each. Runs that failed are in the result's `failed`.
    """
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs is for this machine. With --scheduler the cluster decides.")
    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be at least 1.")
    if scheduler == "":
        raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    study, seeds = Path(out), planning.checked_seeds(seeds)
    planned = planning.plan_configs(configs, settings or {}, grid or {}, len(seeds))
    for config in planned.values():
        _check_runnable(config, seeds)
    with _runner(jobs, scheduler) as run, names.claimed(study):
        manifest.record(study, planned, seeds)
        # Seed by seed, so that an interrupted study has as much of one config as of another.
        missing = [
            (name, seed)
            for seed in seeds
            for name in planned
            if not (run_folder(study, name, seed) / names.SUMMARY).exists()
        ]
        if missing and scheduler is None:
            start_server()  # Its imports overlap the next one.
        from vrail_pl.study.report import study_page

        total = len(seeds) * len(planned)
        shown = all(config.trainer.enable_progress_bar for config in planned.values())
        _follow(
            run(plan_job(study, name, planned[name], seed) for name, seed in missing),
            StudyProgress(study.resolve().name, total, total - len(missing), shown=shown),
        )
        results = Study.load(study)
        write_atomically(study / manifest.RESULTS, results.to_csv())
        write_atomically(study / manifest.REPORT, study_page(results))
    return results


@contextmanager
def _runner(
    jobs: int | None, scheduler: str | None
) -> Iterator[Callable[[Iterable[Job]], Generator[Outcome]]]:
    if scheduler is None:
        yield partial(run_locally, processes=jobs or available_cores())
        return
    from vrail_pl.study.cluster import connect, run_on_cluster

    with connect(scheduler) as client:
        yield partial(run_on_cluster, client=client)


def _check_runnable(config: Config, seeds: Sequence[int]) -> None:
    """Mistakes that would fail every run are reported once, before any starts."""
    env, task = open_task(config.env, config.features)
    env.close()
    for seed in {planning.potential_file(config, seed): seed for seed in seeds}.values():
        check_potential(planning.seeded(config, seed), task)


def _follow(outcomes: Generator[Outcome], progress: StudyProgress) -> None:
    def stop_at_once() -> None:
        raise Interrupted(signals.received or 0)

    with DeferredSignals() as signals, progress, closing(outcomes):
        signals.on_signal = stop_at_once
        for job, failure in outcomes:
            error = job.folder / manifest.ERROR
            if failure is None:
                error.unlink(missing_ok=True)
            else:
                job.folder.mkdir(parents=True, exist_ok=True)
                write_atomically(error, f"{failure.strip()}\n".encode(errors="replace"))
            progress.advance(f"{job.folder.parent.name}/{job.folder.name}", failure)
