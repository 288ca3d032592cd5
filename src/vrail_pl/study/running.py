"""`run_study`: what the command does."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from vrail_pl._utils.credentials import redacted_errors
from vrail_pl._utils.errors import Interrupted, listing
from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.progress import ProgressBar
from vrail_pl.config.settings import Config
from vrail_pl.runs import folder as names
from vrail_pl.runs.potentials import check_potential
from vrail_pl.runs.preflight import open_checked
from vrail_pl.runs.signals import DeferredSignals
from vrail_pl.study import manifest, planning
from vrail_pl.study.planning import Configs, Job, plan_job, run_folder
from vrail_pl.study.results import Study
from vrail_pl.study.workers import open_workers


@redacted_errors()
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

    Args:
        configs: Files or shipped names, or a mapping from a name to anything that `fit` takes.
            The first is the baseline.
        seeds: Whole numbers, or text such as "0-9,20".
        out: The study's folder.
        grid: The values to try of each dotted setting. Several settings are crossed.
        jobs: The number of worker processes. The default is one for each core.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        settings: Laid over each config.

    Returns:
        Every run in `out`. Those that failed are in its `failed`.
    """
    study, seeds = Path(out), planning.checked_seeds(seeds)
    plans = planning.plan_configs(configs, settings or {}, grid or {}, len(seeds))
    for plan in manifest.continued(study, plans, seeds).values():
        check_runnable(plan.config, seeds)
    with open_workers(jobs, scheduler) as workers, names.claimed(study):
        plans = manifest.continued(study, plans, seeds)  # Again, now that nobody else can write.
        entries = manifest.record(study, plans, seeds)
        # Seed by seed, so that an interrupted study has as much of one config as of another.
        missing = [
            (name, seed)
            for seed in seeds
            for name in plans
            if not (run_folder(study, name, seed) / names.SUMMARY).exists()
            and not entries[name].changes_in(run_folder(study, name, seed))
        ]
        total = len(seeds) * len(plans)
        done, failed = total - len(missing), 0

        def status() -> tuple[str, float]:
            failures = f" | {failed} failed" if failed else ""
            return f"{study.resolve().name}: {done}/{total} runs{failures}", done / total

        shown = all(plan.config.trainer.enable_progress_bar for plan in plans.values())
        with stopping_at_once(), ProgressBar(status, shown=shown) as progress:
            for name, plan in plans.items():
                if kept := listing(f"{key} {value}" for key, value in plan.kept.items()):
                    progress.print(f"{name} keeps the settings that it was made with: {kept}.")
            queue = (plan_job(study, name, plans[name], seed) for name, seed in missing)
            for job, failure in workers.run(queue):
                record_failure(job, failure)
                done, failed = done + 1, failed + bool(failure)
                if failure:
                    run = f"{job.folder.parent.name}/{job.folder.name}"
                    progress.print(f"{run} failed: {failure.splitlines()[0]}")
        from vrail_pl.study.report import study_page

        results = Study.load(study)
        write_atomically(study / manifest.RESULTS, results.to_csv())
        write_atomically(study / manifest.REPORT, study_page(results))
    return results


def check_runnable(config: Config, seeds: Sequence[int]) -> None:
    """Mistakes that would fail every run are reported once, before any starts."""
    each = {planning.potential_file(config, seed): seed for seed in seeds}.values()
    with open_checked(planning.seeded(config, seeds[0])) as player:
        for seed in each:
            check_potential(planning.seeded(config, seed), player.task)


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """Raise `Interrupted` on Ctrl-C or SIGTERM. The workers have the runs to save."""

    def stop() -> None:
        raise Interrupted(signals.received or 0)

    with DeferredSignals() as signals:
        signals.on_signal = stop
        yield


def record_failure(job: Job, failure: str | None) -> None:
    """Write the cause into the run's folder, or remove that of an earlier attempt."""
    error = job.folder / manifest.ERROR
    if failure is None:
        error.unlink(missing_ok=True)
    else:
        job.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(error, f"{failure.strip()}\n".encode(errors="replace"))
