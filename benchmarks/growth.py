"""How CPU time and peak memory grow with a job. Each row is a fork, so imports are left out.

python benchmarks/growth.py
"""

import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from kills import exit_status, fork

from vrail_pl import fit, load_run


class Noise(gym.Env):
    """Episodes of ten steps that cost next to nothing, so that only our own work shows."""

    action_space = gym.spaces.Discrete(4)

    def __init__(self, shape: list[int]) -> None:
        kind = np.uint8 if len(shape) > 1 else np.float32
        self.observation_space = gym.spaces.Box(0, 255, shape, kind, seed=0)
        self.pool = [self.observation_space.sample() for _ in range(997)]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.place, self.steps = seed or 0, 0
        return self.pool[self.place % 997], {}

    def step(self, action: Any) -> Any:
        self.place, self.steps = self.place + action + 1, self.steps + 1
        return self.pool[self.place % 997], float(action == 0), self.steps == 10, False, {}


def job(shape: list[int], steps: int, capacity: int, **settings: Any) -> dict[str, Any]:
    env = {"id": Noise, "kwargs": {"shape": shape}}
    quiet = {"plots": 0, "wandb.mode": "disabled", "trainer.enable_progress_bar": False}
    return {"env": env, "steps": steps, "data.capacity": capacity, **quiet, **settings}


# Few updates, which would otherwise hide the cost of storing and saving.
_FEWER = {"agent.updates_per_step": 0.25}
_STORING = {"agent.updates_per_step": 0.0005, "potential.form": "linear", "agent.epsilon_end": 1}
JOBS = {
    "The default 200,000 steps and replay, 8 features": job([8], 200_000, 200_000, **_FEWER),
    "10× the steps and replay": job([8], 2_000_000, 2_000_000, **_FEWER),
    "80 features, 20,000 steps": job([80], 20_000, 20_000),
    "10× the features": job([800], 20_000, 20_000),
    "Storing 5,000 images of 84×84": job([84, 84], 5_000, 5_000, **_STORING),
    "Storing 50,000 images of 84×84": job([84, 84], 50_000, 50_000, **_STORING),
}


def measure(name: str, folder: Path) -> int:
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    started = time.process_time()
    fit(out=folder, **JOBS[name])
    trained = time.process_time()
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    load_run(folder)
    opened = time.process_time()
    fit(out=folder, resume=True, **JOBS[name])
    times = f"{trained - started:.1f} | {opened - trained:.2f} | {time.process_time() - opened:.2f}"
    size = (folder / "last.ckpt").stat().st_size / 2**20
    print(f"| {name} | {times} | {grown:.0f} | {size:.1f} |", flush=True)
    return 0


def main() -> None:
    print("| Job | `fit`, s | `load_run`, s | Resume and save, s | Added MiB | `last.ckpt`, MiB |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        fit(out=scratch, **job([8], 2000, 2000))  # Loads the kernels.
    for name in JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            assert exit_status(fork(partial(measure, name, Path(scratch)))) == 0


if __name__ == "__main__":
    main()
