import json

import pytest

from vrail_pl.config.loading import resolve_config
from vrail_pl.study import manifest, workers
from vrail_pl.study.planning import Plan

ENV = '''
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from rewards import ARRIVAL


class Walk(gym.Env):
    """A slippery corridor. While the file `fault` exists, its text says what goes wrong."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, fault="", log=""):
        self.fault, self.log, self.steps = Path(fault), log, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 150:
            self.midway()
        # The global generator, which runs that share a process must not disturb.
        self.cell += int(action and np.random.random() < 0.8)
        return self.cell, ARRIVAL if self.cell == 3 else -1.0, self.cell == 3, False, {}

    def midway(self):
        if self.log:
            with open(self.log, "a") as log:
                print(os.getpid(), __file__, file=log)
        match self.fault.is_file() and self.fault.read_text():
            case "raise":
                raise RuntimeError("<b>[red]the wheels came off")
            case "die":
                self.fault.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            case "wait":
                self.fault.write_text("waiting")
                while self.fault.exists():
                    time.sleep(0.01)
'''

CONFIG = """
env: {id: walk.py:Walk, max_episode_steps: 20}
cycles: 2
data: {capacity: 1000, rollout_steps: 50, rollouts_per_cycle: 2}
agent: {hidden: [16], warmup_steps: 20, batch_size: 8}
potential: {form: linear}
loop: {window: 3, thresholds: [0]}
evaluation: {episodes: 2, final_episodes: 3, converged_return: 0, solved_return: 0}
wandb: {mode: disabled}
"""


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A config of 200 steps. Its environment is a file that imports a neighbour."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "walk.py").write_text(ENV.replace("rewards", f"rewards_{folder.name}"))
    (folder / f"rewards_{folder.name}.py").write_text("ARRIVAL = 10.0\n")
    (folder / "walk.yaml").write_text(CONFIG)
    return folder / "walk.yaml"


@pytest.fixture(scope="session")
def run_here():
    """In place of `LocalWorkers.run`. It saves the seconds that a worker takes to import torch."""
    return lambda self, jobs, ahead=True: ((job, workers.attempt(job)) for job in jobs)


@pytest.fixture
def in_process(monkeypatch, run_here):
    monkeypatch.setattr(workers.LocalWorkers, "run", run_here)


@pytest.fixture
def learned():
    """What a study's runs learned, by file, without their timings."""

    def read(study):
        names = ("episodes.csv", "potential.json")
        files = [path for name in names for path in study.glob(f"*/seed_*/{name}")]
        return {str(path.relative_to(study)): path.read_text() for path in files}

    return read


@pytest.fixture
def written_study(tmp_path):
    """Write a study's folder without training. A seed is its crossing, None, or a failure's text.

    A seed that crosses at episode n is solved after 100 n steps and has the return -n.
    """

    def write(window=2, **configs):
        goals = {"converged_return": 5, "solved_return": 5}
        loop = {"thresholds": [5], "window": window}
        config = resolve_config({"env": "Taxi-v4", "loop": loop, "evaluation": goals})
        manifest.record(tmp_path, dict.fromkeys(configs, Plan(config, "")), [0])
        for name, seeds in configs.items():
            for seed, at in enumerate(seeds):
                (folder := tmp_path / name / f"seed_{seed}").mkdir(parents=True)
                if isinstance(at, str):
                    (folder / "error.txt").write_text(at)
                    continue
                summary = {
                    "crossings": {"5": at},
                    "evaluations": [],
                    "converged": bool(at),
                    "solved_at": at and {"episode": at, "env_steps": 100 * at, "updates": 50 * at},
                    "greedy_return": {"mean": -(at or 1000)},
                    **dict.fromkeys(["recent_return", "exact_return", "potential_r2"]),
                    **{"episodes": 2, "env_steps": 20, "updates": 10, "train_seconds": 1.0},
                }
                (folder / "summary.json").write_text(json.dumps(summary))
                episodes = f"episode,env_steps,return\n1,10,0\n2,20,{at or -8}\n"
                (folder / "episodes.csv").write_text(episodes)
        return tmp_path

    return write
