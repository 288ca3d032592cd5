"""The tasks of the learning benchmark, and how a run on one of them is judged."""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from blackjack import blackjack_return

from vrail_pl import fit
from vrail_pl.agents.evaluation import Evaluator
from vrail_pl.agents.protocol import greedy_policy
from vrail_pl.callbacks.base import LoopCallback
from vrail_pl.config.env import EnvSettings
from vrail_pl.config.loading import read_layers
from vrail_pl.envs.playing import Player

OWN = f"{Path(__file__).with_name('tasks.py')}:"
FIRST_EPISODE_SEED = 7_000_000_000  # No run draws a seed this large.
PASSES = 3


class Task(NamedTuple):
    env: dict
    goal: float
    steps: int  # A run gets twice as many.
    episodes: int | None = 20  # in a check; None computes the exact return
    limit: int | None = None  # A check's episode ends here, with what it has earned.
    hopeless: float = -math.inf  # A check fails early if three episodes or more average below this.
    judged_kwargs: dict | None = None
    exact: Callable | None = None  # From an agent to its return, where there is no table.
    # Then its default runs go on, to judge the policy that is handed over.
    has_target: bool = False


def doorkey(size):
    return {"id": "vrail/DoorKey-v0", "kwargs": {"size": size}}


def three_actions(name):
    wrapper = {"class_path": "gymnasium.wrappers:DiscretizeAction", "init_args": {"bins": 3}}
    return {"id": name, "wrappers": [wrapper]}


def minigrid(name):
    return Task({"id": f"minigrid:MiniGrid-{name}-v0"}, 0.8, 15_000, 10, 40, 0.3)


_WITH_TARGETS = {
    "cart_pole": Task({"id": "CartPole-v1"}, 475, 7000, hopeless=400),
    "acrobot": Task({"id": "Acrobot-v1"}, -100, 5000, hopeless=-250),
    "mountain_car": Task({"id": "MountainCar-v0"}, -110, 8000, hopeless=-160),
    "taxi": Task({"id": "Taxi-v4", "masks": False}, 7.137, 12_000, None),
    "sparse_taxi": Task({"id": "vrail/SparseTaxi-v0", "masks": False}, 19.6, 14_000, None),
    "doorkey_8": Task(doorkey(8), 0.8, 7000, limit=60, hopeless=0.3),
    "doorkey_16": Task(doorkey(16), 0.8, 20_000, limit=150, hopeless=0.3),
    "workshop": Task({"id": f"{OWN}Workshop"}, 0.8, 20_000, limit=120, hopeless=0.3),
    "deep_sea": Task({"id": f"{OWN}DeepSea"}, 0.9, 30_000, 1),
    "shop": Task({"id": f"{OWN}Shop"}, 660, 12_000, hopeless=500),
    "lunar_lander": Task({"id": "LunarLander-v3"}, 200, 60_000, 10, hopeless=130),
}
TASKS = {name: task._replace(has_target=True) for name, task in _WITH_TARGETS.items()} | {
    "knapsack": Task({"id": f"{OWN}Knapsack"}, 16.3, 8000, 30),
    "battery": Task({"id": f"{OWN}Battery"}, 112, 10_000, hopeless=80),
    "decoy": Task({"id": f"{OWN}Decoy"}, 0.9, 8000, 1),
    "detour": Task({"id": f"{OWN}Detour"}, -3, 50_000, 1),
    "noisy_key": Task({"id": f"{OWN}NoisyKey"}, 0.8, 25_000, 20, None, 0.3, {"noise": 0}),
    "heater": Task({"id": f"{OWN}Heater"}, 0.17, 10_000, 3, limit=1000),
    "idle_car": Task({"id": f"{OWN}idle_mountain_car"}, -110, 12_000, hopeless=-160),
    "idle_pole": Task({"id": f"{OWN}idle_cart_pole"}, 475, 12_000, hopeless=400),
    "lottery_taxi": Task({"id": f"{OWN}lottery_taxi"}, 950, 12_000, 100, 30, 500),
    "frozen_lake": Task({"id": "FrozenLake-v1"}, 0.7, 10_000, None),
    "cliff_walking": Task({"id": "CliffWalking-v1"}, -15, 5000, None),
    "blackjack": Task({"id": "Blackjack-v1"}, -0.06, 50_000, exact=blackjack_return),
}
# Other people's environments, which were first run after the defaults had been chosen.
TASKS |= {
    "frozen_lake_8": Task({"id": "FrozenLake8x8-v1"}, 0.8, 25_000, None),
    "slippery_cliff": Task({"id": "CliffWalkingSlippery-v1"}, -72, 15_000, None),
    "rainy_taxi": Task({"id": "Taxi-v4", "kwargs": {"is_rainy": True}}, 3, 20_000, None),
    # On these episodes, value iteration over a fine grid earns -266.
    "pendulum": Task(three_actions("Pendulum-v1"), -300, 10_000, 10, hopeless=-500),
    "costly_car": Task(three_actions("MountainCarContinuous-v0"), 90, 10_000, 3, 400),
    "empty_room": minigrid("Empty-Random-6x6"),
    "lava_gap": minigrid("LavaGapS7"),
    "obstacles": minigrid("Dynamic-Obstacles-6x6"),
    "unlock": minigrid("Unlock"),
}
SILENT = {"wandb.mode": "disabled", "plots": 0, "trainer.enable_progress_bar": False}


class Judge(LoopCallback):
    """Plays the greedy policy in a copy of the environment that the run never sees."""

    every_steps = 1000

    def __init__(self, task, stops):
        self.task, self.stops, self.player = task, stops, None
        self.returns, self.times, self.solved_at = [], [], None
        self.started = time.process_time()  # It moves on by the time that the checks take.

    def on_steps(self):
        if self.solved_at is None:
            self.check(self.loop.agent)
            self.trainer.should_stop |= self.stops and self.solved_at is not None

    def check(self, agent):
        self.times.append(time.process_time() - self.started)
        self.returns.append(self.judge(agent))
        self.started = time.process_time() - self.times[-1]
        if len(self.returns) >= PASSES and min(self.returns[-PASSES:]) >= self.task.goal:
            self.solved_at = (len(self.returns) - PASSES + 1) * self.every_steps

    def result(self):
        return {
            "solved_at": self.solved_at,
            "seconds_to_solve": self.solved_at and self.times[-PASSES],
            "seconds": time.process_time() - self.started,
            "checks": self.returns,
        }

    def policy(self, agent):
        return greedy_policy(agent, self.player.reader)

    def judge(self, agent):
        task = self.task
        if self.player is None:
            env = task.env | ({"kwargs": task.judged_kwargs} if task.judged_kwargs else {})
            self.player = Player(EnvSettings.checked(env), task=getattr(agent, "task", None))
        player = self.player
        if task.exact:
            return task.exact(agent, player.reader)
        if task.episodes is None:
            return Evaluator(agent, player).exact_return()
        policy, returns = self.policy(agent), []
        while len(returns) < task.episodes:
            player.reset(FIRST_EPISODE_SEED + len(returns), task.limit)
            while player.running:
                player.step(policy())
            returns.append(player.episode_return)
            if len(returns) >= 3 and np.mean(returns) < task.hopeless:
                break
        return float(np.mean(returns))


def trial(name, seed, settings, *, whole=False):
    """One run. A `whole` one goes on after solving, and its handed-over policy is judged too."""
    task = TASKS[name]
    judge = Judge(task, stops=not whole)
    unevaluated = {"evaluation": {"every_cycles": None, "final_episodes": 0}}
    base = {"env": task.env, "steps": 2 * task.steps, "checkpoint_seconds": sys.maxsize}
    with TemporaryDirectory() as out:
        config = read_layers(SILENT, base, {} if whole else unevaluated, settings)
        run = fit(config, seed=seed, out=out, callbacks=[judge])
        steps = run.summary["env_steps"]
    result = judge.result() | {"steps": steps}
    result["handed_over"] = judge.judge(run.agent) if whole else None
    if judge.player:
        judge.player.close()
    return result
