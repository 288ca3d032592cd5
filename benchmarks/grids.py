"""What the default agent earns on MiniGrid and MinAtar, as they come.

    python benchmarks/grids.py OUT [--tasks A,B] [--seeds N] [--jobs N]

MinAtar needs `pip install minatar`. Finished runs are kept in OUT.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
from learning import FIRST_SEED, print_table
from suite import SILENT

from vrail_pl import fit

GAMES = "Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"
TASKS = {
    "DoorKey-8x8": ("minigrid:MiniGrid-DoorKey-8x8-v0", 60_000),
    "MultiRoom-N4-S5": ("minigrid:MiniGrid-MultiRoom-N4-S5-v0", 500_000),
    **{game: (f"MinAtar/{game}-v1", 1_000_000) for game in GAMES},
}


def register_minatar():
    from minatar.gym import register_envs

    if "MinAtar/Breakout-v1" not in gym.registry:
        register_envs()


def run_once(out, job):
    name, seed = job
    (env, steps), path = TASKS[name], out / name / f"{seed}.json"
    if path.exists():
        return
    if name in GAMES:
        register_minatar()
    measured = {"final_episodes": 50, "final_steps": 30_000}
    settings = {"checkpoint_seconds": sys.maxsize, "evaluation": measured}
    started = time.process_time()
    with TemporaryDirectory() as folder:
        summary = fit(SILENT, env=env, steps=steps, seed=seed, out=folder, **settings).summary
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([summary["greedy_return"]["mean"], time.process_time() - started]))


def row_of(out, name):
    returns, seconds = np.array([json.loads(x.read_text()) for x in (out / name).iterdir()]).T
    each = ", ".join(f"{x:.3g}" for x in sorted(returns))
    return [name, f"{TASKS[name][1]:,}", f"{np.median(returns):.3g}", each, f"{seconds.mean():.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    seeds, out = range(FIRST_SEED, FIRST_SEED + arguments.seeds), arguments.out
    jobs = [(name, seed) for seed in seeds for name in arguments.tasks.split(",")]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        list(pool.map(partial(run_once, out), jobs))
    rows = [row_of(out, name) for name in TASKS if (out / name).exists()]
    print_table(["Task", "Steps", "Median return", "Each seed's", "CPU s a run"], rows)
