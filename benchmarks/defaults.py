"""Whether `fit` with no config solves five tasks, at three scales of reward.

    python benchmarks/defaults.py [ENV ...]

Each scale has ten seeds of its own, none of which was tuned on.
"""

import sys
import time
from functools import partial
from operator import mul
from statistics import median
from tempfile import TemporaryDirectory

import gymnasium as gym

from vrail_pl import fit
from vrail_pl.training.evaluation import FIRST_HELD_OUT_EPISODE, Evaluator

# The return to reach, and the episodes to measure it on where there is no exact answer.
TARGETS = {
    "CartPole-v1": (475, 100),
    "Acrobot-v1": (-100, 100),
    "FrozenLake-v1": (0.70, None),
    "CliffWalking-v1": (-15, None),
    "Blackjack-v1": (-0.06, 50_000),
}
FIRST_SEEDS = {1: 1000, 100: 1010, 0.01: 1020}
SILENT = {"wandb.mode": "disabled", "plots": 0, "trainer.enable_progress_bar": False}


def scaled(name, scale):
    return gym.wrappers.TransformReward(gym.make(name), partial(mul, scale))


def final_return(name, scale, seed):
    """In the task's usual units, with the CPU seconds that `fit` took."""
    start = time.process_time()
    with TemporaryDirectory() as out:
        run = fit(SILENT, env=partial(scaled, name, scale), seed=seed, out=out)
    seconds = time.process_time() - start
    evaluator, episodes = Evaluator(run.agent, gym.make(name), seed=seed), TARGETS[name][1]
    if episodes is None:
        return evaluator.exact_return(), seconds
    return evaluator.play(episodes, first_episode=FIRST_HELD_OUT_EPISODE).mean, seconds


for name in sys.argv[1:] or TARGETS:
    for scale, first in FIRST_SEEDS.items():
        runs = [final_return(name, scale, seed) for seed in range(first, first + 10)]
        returns, seconds = zip(*runs, strict=True)
        reached = sum(value >= TARGETS[name][0] for value in returns)
        print(
            f"{name} x{scale}: {reached}/10 reach it; median {median(returns):.3f}, "
            f"worst {min(returns):.3f}; at most {max(seconds):.0f} CPU s",
            flush=True,
        )
