"""Where a default run's CPU time goes, beside acting and learning. It needs no idle machine.

python benchmarks/overheads.py [TASK ...] [--seed N]

The potential's share is that of the refits, of reshaping the replay after each, and of evaluating
it at each step, in the time that `train_seconds` covers. The last task needs MinAtar.
"""

import argparse
import timeit
from collections import Counter
from functools import wraps
from tempfile import TemporaryDirectory
from time import thread_time

import gymnasium as gym
from precision import Catch
from suite import SILENT

from vrail_pl import fit
from vrail_pl.callbacks.base import LoopCallback


def breakout():
    from minatar.gym import BaseEnv

    return gym.wrappers.TimeLimit(BaseEnv("breakout", use_minimal_action_set=True), 5000)


TASKS = {
    "cart_pole": ("CartPole-v1", 6000),
    "acrobot": ("Acrobot-v1", 6000),
    "mountain_car": ("MountainCar-v0", 8000),
    "taxi": ("Taxi-v4", 12_000),
    "lunar_lander": ("LunarLander-v3", 30_000),
    "catch_from_pixels": (Catch, 10_000),
    "minigrid": ("minigrid:MiniGrid-DoorKey-8x8-v0", 15_000),
    "minatar": (breakout, 15_000),
}


class Timers(LoopCallback):
    def __init__(self):
        self.seconds = Counter()

    def timed(self, owner, name, label):
        method = getattr(owner, name)

        @wraps(method)
        def timing(*args, **kwargs):
            started = thread_time()
            try:
                return method(*args, **kwargs)
            finally:
                self.seconds[label] += thread_time() - started

        setattr(owner, name, timing)

    def on_train_start(self, *_):
        self.timed(self.loop.agent, "play", "rollouts")
        self.timed(self.loop, "_dl_stage", "refits")
        self.timed(self.data.buffer, "set_potential", "reshaping")
        self.seconds["whole"] = -thread_time()

    def on_train_end(self, *_):
        self.seconds["whole"] += thread_time()
        at, values = self.loop.agent.potential.at, self.data.player.reader.values
        call = min(timeit.repeat(lambda: at(values), number=1000, repeat=3)) / 1000
        self.seconds["evaluating"] = call * (self.data.progress.steps + len(self.data.episodes))
        self.features, self.cycles = len(self.data.task.features), self.data.progress.cycles


def measure(env, steps, seed):
    timers = Timers()
    unevaluated = {"evaluation": {"every_cycles": None, "final_episodes": 0}}
    with TemporaryDirectory() as out:
        fit(SILENT, env=env, steps=steps, seed=seed, out=out, callbacks=[timers], **unevaluated)
    return timers


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=TASKS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(
        "| Task | Features | Steps | Training, s | A refit, ms | The potential's share | Other, s |"
    )
    print("|---" * 7 + "|")
    for name in arguments.tasks:
        env, steps = TASKS[name]
        measure(env, 1500, arguments.seed)  # Loads the kernels.
        timers = measure(env, steps, arguments.seed)
        seconds = timers.seconds
        training = seconds["rollouts"] + seconds["refits"]
        share = (seconds["refits"] + seconds["reshaping"] + seconds["evaluating"]) / training
        print(
            f"| {name} | {timers.features} | {steps:,} | {training:.2f} "
            f"| {1000 * seconds['refits'] / timers.cycles:.1f} | {share:.1%} "
            f"| {seconds['whole'] - training:.2f} |",
            flush=True,
        )
