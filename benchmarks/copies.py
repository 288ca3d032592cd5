"""What several copies of a slow environment save, and whether the agent learns as well with them.

    python benchmarks/copies.py [--jobs highway,waiting] [--scale 1]
    python benchmarks/copies.py --learning cart_pole,mountain_car [--seeds 30]

Times are by the clock, so the machine must be idle. The highway job needs highway-env.
"""

import argparse
import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np

FIRST_SEED = 3000


class Waiting(gym.Wrapper):
    """CartPole behind a connection: each reset and each step waits 20 ms."""

    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

    def reset(self, **arguments):
        time.sleep(0.02)
        return super().reset(**arguments)

    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


# The environment, the copies and the steps.
JOBS = {
    "highway": ("highway_env:highway-fast-v0", 2, 1500),
    "waiting": (f"{Path(__file__).resolve()}:Waiting", 8, 2000),
}


def seconds(env, envs, steps):
    """Of training, and of all of `fit`: that adds evaluating and starting the workers."""
    from suite import SILENT  # Not at the top, since workers import this file.

    from vrail_pl import fit

    with TemporaryDirectory() as out:
        started = time.perf_counter()
        run = fit(env=env, envs=envs, steps=steps, out=out, **SILENT)
        return run.summary["train_seconds"], time.perf_counter() - started


def compare_times(names, scale):
    seconds("CartPole-v1", 1, 1000)  # Imports torch and loads the kernels.
    print("| Environment | Steps | Copies | Training, s | Faster | With evaluation, s | Faster |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        env, envs, steps = JOBS[name]
        steps = round(scale * steps)
        pairs = zip(seconds(env, 1, steps), seconds(env, envs, steps), strict=True)
        cells = [f"{one:.1f} to {several:.1f} | {one / several:.2f}×" for one, several in pairs]
        print(f"| {name} | {steps:,} | {envs} | {' | '.join(cells)} |", flush=True)


def compare_learning(names, seeds):
    from suite import trial

    print("| Median steps to solve (unsolved) | 1 copy | 8 copies |\n|---|---|---|")
    for name in names:
        cells = []
        for envs in 1, 8:
            trials = (trial(name, FIRST_SEED + n, {"envs": envs}) for n in range(seeds))
            steps = [result["solved_at"] or math.inf for result in trials]
            cells.append(f"{np.median(steps):,.0f} ({steps.count(math.inf)})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", default=",".join(JOBS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the jobs' steps")
    parser.add_argument("--learning", metavar="TASKS", help="names from suite.py")
    parser.add_argument("--seeds", type=int, default=30)
    arguments = parser.parse_args()
    if arguments.learning:
        compare_learning(arguments.learning.split(","), arguments.seeds)
    else:
        compare_times(arguments.jobs.split(","), arguments.scale)


if __name__ == "__main__":
    main()
