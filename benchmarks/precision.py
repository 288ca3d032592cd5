"""Whether the CNN learns as well with bfloat16 products as in float32, on Catch from pixels.

python benchmarks/precision.py [--seeds N] [--steps N]
"""

import argparse
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
from suite import SILENT

from vrail_pl import fit
from vrail_pl.agents.backends.bfloat16 import HAS_BFLOAT16
from vrail_pl.agents.evaluation import Returns

CELLS, CELL_PIXELS, FIRST_SEED = 6, 6, 3000


class Catch(gym.Env):
    """A ball falls down one column of a noisy screen, and a paddle in the bottom row can move."""

    observation_space = gym.spaces.Box(0, 255, (CELLS * CELL_PIXELS,) * 2 + (3,), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, (self.ball, self.paddle) = 0, self.np_random.integers(CELLS, size=2)
        return self.screen(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action - 1, 0), CELLS - 1)
        has_landed = self.row == CELLS - 1
        return self.screen(), float(has_landed and self.ball == self.paddle), has_landed, False, {}

    def screen(self):
        cells = self.np_random.integers(40, size=(CELLS, CELLS, 3), dtype=np.uint8)
        cells[self.row, self.ball, 0] = cells[-1, self.paddle, 1] = 255
        return cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)


def caught(backend, seed, steps):
    settings = {"agent.backend": backend, "agent.batch_size": 32, "evaluation.every_cycles": None}
    with TemporaryDirectory() as out:
        run = fit(
            SILENT | settings,
            env=Catch,
            steps=steps,
            seed=seed,
            out=out,
            evaluation={"final_episodes": 100},
        )
        return run.summary["greedy_return"]["mean"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()
    if not HAS_BFLOAT16:
        raise SystemExit("This processor has no bfloat16 products, so both would be float32.")
    for label, backend in ("bfloat16", "auto"), ("float32", "autograd"):
        seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
        found = Returns.of([caught(backend, seed, arguments.steps) for seed in seeds])
        print(f"{label}: {found.mean:.1%} caught ({found.low:.1%} to {found.high:.1%})", flush=True)
