"""What five minutes of `vrail-pl tune` gain, measured on seeds that it never saw.

    python benchmarks/tuning.py [TASK ...] [--minutes 5 | --trials N --steps N] [--seeds 30]

Limited by time, it needs two idle cores. The first three tasks need
`pip install --no-deps popgym mazelib flappy-bird-gymnasium`.
A task is a name below or anything that `--env` takes. Each is tuned once. Then the defaults
and `best.yaml` are trained on further seeds for as many steps as the search's runs had.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from vrail_pl.study.planning import run_folder
from vrail_pl.study.running import run_study
from vrail_pl.study.terminal import print_tables
from vrail_pl.study.tuning.confirmation import Confirmation
from vrail_pl.study.tuning.running import tune
from vrail_pl.study.tuning.scoring import Result

TASKS = {
    "position_only": "popgym:popgym-PositionOnlyCartPoleEasy-v0",
    "repeat_previous": "popgym:popgym-RepeatPreviousEasy-v0",
    "flappy_bird": {
        "id": "flappy_bird_gymnasium:FlappyBird-v0",
        "kwargs": {"use_lidar": False},
        "max_episode_steps": 1000,
    },
    "noisy_key": f"{Path(__file__).parent / 'tasks.py'}:NoisyKey",
    "detour": f"{Path(__file__).parent / 'tasks.py'}:Detour",
}
FIRST_SEED = 5000


def cpu_seconds() -> float:
    return sum(os.times()[:4])  # With the workers, once they have ended.


def measure(env: str | dict, out: Path, limits: dict[str, float], count: int, jobs: int) -> None:
    started, used = time.monotonic(), cpu_seconds()
    tuning = tune(env=env, out=out / "tuning", jobs=jobs, **limits)
    took = f"{time.monotonic() - started:.0f} s and {cpu_seconds() - used:.0f} CPU s"
    print(f"{env}: tuned in {took}, on runs of {tuning.steps:,} steps")
    print(tuning.conclusion, flush=True)
    if not (tuning.changes and count):
        return
    configs = {"defaults": {"env": env}, "tuned": tuning.best}
    seeds, study = range(FIRST_SEED, FIRST_SEED + count), out / "check"
    settings = {"steps": tuning.steps, "wandb.mode": "disabled", "evaluation.final_episodes": 20}
    run_study(configs, seeds=seeds, out=study, settings=settings, jobs=jobs)
    runs = ([Result.read(run_folder(study, name, seed)) for seed in seeds] for name in configs)
    print_tables([Confirmation(*runs).table()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), metavar="TASK")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--trials", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", type=int, default=30, help="for the check afterwards")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="keep the folders here")
    arguments = parser.parse_args()
    limits = {x: vars(arguments)[x] for x in ("minutes", "trials", "steps") if vars(arguments)[x]}
    with TemporaryDirectory() as scratch:
        for number, task in enumerate(arguments.tasks):
            out = Path(arguments.out or scratch, task if task in TASKS else str(number))
            measure(TASKS.get(task, task), out, limits, arguments.seeds, arguments.jobs)
