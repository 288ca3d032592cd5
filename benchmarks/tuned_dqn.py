"""The baseline: plain DQN, with settings of its own for each task in tuned_dqn.yaml.

    python benchmarks/tuned_dqn.py TASK

searches for such settings by successive halving, on seeds below 10, and prints the best.
"""

import random
import sys
from pathlib import Path

import numpy as np
from suite import TASKS, trial

from vrail_pl.config.yaml_text import format_yaml, parse_yaml

STORED = parse_yaml(Path(__file__).with_suffix(".yaml").read_text(), "tuned_dqn.yaml")
SPACE = {
    "gamma": [0.97, 0.99, 0.99, 0.997],
    "dueling": [True, True, False],
    "double": [True, False],
    "n_step": [1, 1, 3, 5],
    "learning_rate": [3e-4, 7e-4, 2e-3],
    "updates_per_step": [1, 2, 4, 4],
    "target_sync_steps": [5, 20, 100],
    "epsilon_half_life_steps": [300, 1000, 4000],
    "epsilon_end": [0.01, 0.05, 0.2],
    "persistence": [0, 0, 0.8],
    "optimism": [0, 0, 4],
    "novelty": [0, None],
    "warmup_steps": [200, 500],
}
ROUNDS = (24, 6, 2)  # How many settings are left. Each round triples the seeds.


def plain_dqn(agent):
    return {"agent": STORED["plain"] | agent, "potential": {"form": "none"}}


def tuned(name):
    return plain_dqn(STORED[name]) if name in STORED else None


def search(name):
    rng, task = random.Random(0), TASKS[name]
    drawn = [{key: rng.choice(values) for key, values in SPACE.items()} for _ in range(ROUNDS[0])]
    candidates = [(agent, []) for agent in drawn]
    for number, left in enumerate(ROUNDS):
        candidates = candidates[:left]
        for agent, results in candidates:
            seeds = range(len(results), 3**number)
            results += [trial(name, seed, plain_dqn(agent)) for seed in seeds]
        # Among settings that never solve it, the best return decides.
        candidates.sort(
            key=lambda candidate: (
                np.mean([x["solved_at"] or 3 * task.steps for x in candidate[1]]),
                -np.mean([max(x["checks"]) for x in candidate[1]]),
            )
        )
    return candidates[0][0]


if __name__ == "__main__":
    print(format_yaml({name: search(name) for name in sys.argv[1:]}), end="")
