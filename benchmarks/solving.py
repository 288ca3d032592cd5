"""CPU seconds to solve a task: vrail-pl with no config, and Stable-Baselines3's DQN as tuned.

    python benchmarks/solving.py [TASK ...] [--seeds 30] [--peer-seeds 5] [--jobs N]

Both are judged as in suite.py, and run in turn in the same processes. Imports and the judge's
checks are not counted. A run that does not solve the task counts as endless for vrail-pl, and as
the time that it took for the peer.
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import torch
from learning import FIRST_SEED, described, print_table
from stable_baselines3 import DQN
from suite import TASKS, Judge, trial

from vrail_pl.study import statistics
from vrail_pl.study.tables import with_interval

KEYS = (
    "learning_rate",
    "batch_size",
    "buffer_size",
    "learning_starts",
    "gamma",
    "target_update_interval",
    "train_freq",
    "gradient_steps",
    "exploration_fraction",
    "exploration_final_eps",
)
# The budget and the values of KEYS, from hyperparams/dqn.yml of RL Baselines3 Zoo.
ZOO = {
    "cart_pole": (50_000, (2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04)),
    "acrobot": (100_000, (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1)),
    "mountain_car": (120_000, (4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07)),
    "lunar_lander": (100_000, (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1)),
}


class PeersJudge(Judge):
    def policy(self, model):
        return lambda: int(model.predict(self.player.observation, deterministic=True)[0])


def peers_trial(name, seed):
    task, (budget, values) = TASKS[name], ZOO[name]
    judge = PeersJudge(task, stops=True)
    settings = dict(zip(KEYS, values, strict=True), policy_kwargs={"net_arch": [256, 256]})
    model = DQN("MlpPolicy", task.env["id"], seed=seed, device="cpu", **settings)

    def goes_on(*_):
        if model.num_timesteps % judge.every_steps == 0:
            judge.check(model)
        return judge.solved_at is None

    model.learn(budget, goes_on)
    return judge.result()


def result_of(job):
    name, seed, is_peer = job
    if is_peer:
        return peers_trial(name, seed)
    # It evaluates as any run does, which is part of its time.
    return trial(name, seed, {"evaluation": {"every_cycles": "auto"}})


def warm_up():
    torch.set_num_threads(1)
    trial("cart_pole", 0, {"steps": 1500, "evaluation": {"every_cycles": "auto"}})


def row_of(name, ours, theirs):
    our_seconds = [x["seconds_to_solve"] or math.inf for x in ours]
    their_seconds = [x["seconds_to_solve"] or x["seconds"] for x in theirs]
    return [
        name,
        *(described([(x["solved_at"] or math.inf) / 1000 for x in r]) for r in (ours, theirs)),
        with_interval(statistics.median(our_seconds), "{:.2f}".format),
        with_interval(statistics.median(their_seconds), "{:.1f}".format),
        with_interval(statistics.median_ratio(their_seconds, our_seconds), "{:.0f}".format),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=list(ZOO))
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--peer-seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    counts = {False: arguments.seeds, True: arguments.peer_seeds}
    # In order of how far each library is through its seeds, so that both meet the same machine.
    jobs = [
        (name, FIRST_SEED + number, is_peer)
        for name, is_peer in product(arguments.tasks, counts)
        for number in range(counts[is_peer])
    ]
    jobs.sort(key=lambda job: (job[1] - FIRST_SEED) / counts[job[2]])
    results = {key: [] for key in product(arguments.tasks, counts)}
    with ProcessPoolExecutor(arguments.jobs, initializer=warm_up) as pool:
        for (name, _, is_peer), result in zip(jobs, pool.map(result_of, jobs), strict=True):
            results[name, is_peer].append(result)
    print_table(
        ["Task", "Thousands of steps", "The peer's", "CPU s", "The peer's", "Its multiple"],
        [row_of(name, results[name, False], results[name, True]) for name in arguments.tasks],
    )
