"""Time vrail-pl beside its peers, in turn, on one core. Needs Linux and an idle machine.

    python benchmarks/speed.py [SECTION ...] [--rounds N] [--jax PYTHON]

The sections are steps, paper, grids, images, command, shapes, calls and sizes. With none named,
all run; grids needs MinAtar. `--jax` is the Python of an environment that has
peers/requirements-jax.txt; without it the two JAX peers are left out.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import timeit
from collections import defaultdict
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
ALL_CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {min(ALL_CORES)})

PEERS = Path(__file__).parent / "peers"
ENVS = {"taxi": "Taxi-v4", "cartpole": "CartPole-v1"}
STEPS, SLOW_STEPS = 100_000, 4000
# What the peers do. A potential is learned on top, which they are spared.
SAME_WORK = {
    "env.masks": False,
    "data.capacity": 50_000,
    **{f"agent.{name}": False for name in ("dueling", "layer_norm", "adaptive")},
    **{f"agent.{name}": 0 for name in ("advantage_learning", "weight_decay", "curiosity")},
    "agent.average_steps": None,
    "agent.updates_per_step": 1,
    "agent.n_step": 1,
    "agent.novelty": 0,
    "agent.warmup_steps": 64,
    "agent.target_sync_steps": 500,
    "agent.epsilon_start": 0.1,
    "agent.epsilon_end": 0.1,
}
SILENT = {"wandb.mode": "disabled", "plots": 0, "trainer.enable_progress_bar": False}
UNEVALUATED = {"evaluation.every_cycles": None, "evaluation.final_episodes": 0}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2,+sse4.2"}

_scratch = TemporaryDirectory()
folders = (Path(_scratch.name, str(number)) for number in count())


def spread(numbers, digits=1):
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(
        median(numbers), min(numbers), max(numbers), n=digits
    )


def ratios(tops, bottoms, digits=2):
    return spread([top / bottom for top, bottom in zip(tops, bottoms, strict=True)], digits)


def process(words, **variables):
    """A process's output, seconds and peak megabytes."""
    start = time.perf_counter()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(list(map(str, words)), env=os.environ | variables, **streams) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{words} failed.")
    return printed, time.perf_counter() - start, usage.ru_maxrss / 1024


def vrail(*words, **variables):
    return process([sys.executable, "-m", "vrail_pl", *words], **variables)


def fit_command(settings, **variables):
    """The summary, seconds and peak megabytes of `vrail-pl fit`."""
    out = next(folders)
    flags = [f"--{key}={x if isinstance(x, str) else json.dumps(x)}" for key, x in settings.items()]
    _, seconds, megabytes = vrail("fit", "--out", out, *flags, **variables)
    return json.loads((out / "summary.json").read_text()), seconds, megabytes


def per_step(summary):
    return summary["train_seconds"] / summary["env_steps"] * 1e6


def peer(python, script, *words):
    printed, seconds, _ = process([python, PEERS / script, *words])
    return float(printed.split()[-1]), seconds


def steps(arguments):
    """One environment step plus one update, and what a further update adds."""
    for variables in {}, AVX2:
        fit_command({"env": "Taxi-v4", "steps": 2000}, **variables)  # Compiles.
    for name, env in ENVS.items():
        work = {"env": env, "steps": STEPS, **SAME_WORK}
        times, wholes, further = defaultdict(list), defaultdict(list), defaultdict(list)
        for seed in range(arguments.rounds):
            for label, variables in ("vrail-pl", {}), ("vrail-pl, AVX2 only", AVX2):
                summary, seconds, _ = fit_command({**work, "seed": seed}, **variables)
                times[label].append(per_step(summary))
                wholes[label].append(seconds)
                more = {**work, **SILENT, "seed": seed, "agent.updates_per_step": 3}
                further[label].append(
                    (per_step(fit_command(more, **variables)[0]) - times[label][-1]) / 2
                )
            microseconds, seconds = peer(sys.executable, "sb3_dqn.py", name, SLOW_STEPS)
            times["Stable-Baselines3"].append(microseconds)
            wholes["Stable-Baselines3"].append(seconds + microseconds * (STEPS - SLOW_STEPS) / 1e6)
            for label, script, *flags in arguments.jax_peers:
                microseconds, seconds = peer(arguments.jax, script, name, STEPS, *flags)
                times[label].append(microseconds)
                wholes[label].append(seconds)
        print(f"\n{env}: µs a step | as a multiple of ours | whole process for {STEPS:,} steps, s")
        for label, numbers in times.items():
            row = spread(numbers), ratios(numbers, times["vrail-pl"]), spread(wholes[label])
            print(f"  {label}: {' | '.join(row)}")
        for label, numbers in further.items():
            print(f"  one more update, {label}: {spread(numbers)} µs")


def command(arguments):
    """The README's main job, as a whole process."""
    fit_command({"config": "quad", "cycles": 1})  # Compiles.
    rows = defaultdict(list)
    for _ in range(arguments.rounds):
        step = peer(sys.executable, "sb3_dqn.py", "taxi", SLOW_STEPS)[0] / 1e6
        one_core = fit_command({"config": "quad"})[1]
        os.sched_setaffinity(0, ALL_CORES)  # Plots and W&B have a process of their own.
        summary, seconds, megabytes = fit_command({"config": "quad"})
        first = fit_command({"config": "quad"}, NUMBA_CACHE_DIR=str(next(folders)))[1]
        bare = fit_command({"config": "quad", **SILENT})[1]
        os.sched_setaffinity(0, {min(ALL_CORES)})
        rows["main job, s"].append(seconds)
        rows["  of which training, s"].append(summary["train_seconds"])
        rows["  in Stable-Baselines3 steps"].append(seconds / step)
        rows["  peak memory, MB"].append(megabytes)
        rows["  without W&B and plots, s"].append(bare)
        rows["  on one core, s"].append(one_core)
        rows["compiling adds, s"].append(first - seconds)
        rows["--help, s"].append(vrail("--help")[1])
    print()
    for label, numbers in rows.items():
        print(f"{label}: {spread(numbers, 2)}")


def fit_per_step(env, steps, **settings):
    from vrail_pl import fit

    work = {"env": env, "steps": 64 + steps, **SAME_WORK, **SILENT, **UNEVALUATED, **settings}
    summary = fit(work, out=next(folders)).summary
    return summary["train_seconds"] / summary["updates"] * 1e6


def paper(arguments):
    """A step and an update through the paper's procedure, with its fits."""
    ours, theirs = [], []
    for seed in range(arguments.rounds):
        ours.append(per_step(fit_command({"config": "paper/quad", "seed": seed, **SILENT})[0]))
        theirs.append(peer(sys.executable, "sb3_dqn.py", "taxi", SLOW_STEPS)[0])
    print(f"\npaper/quad: {spread(ours)} µs a step; Stable-Baselines3 {ratios(theirs, ours, 1)}x")


def grids(arguments):
    """The learner's share of a step: that of the whole, less the environment's own."""
    import gymnasium as gym
    from minatar.gym import BaseEnv
    from peers.sb3_dqn import microseconds_per_step

    class Timed(gym.Wrapper):
        seconds = 0.0

        def step(self, action):
            return self.timed(self.env.step, action)

        def reset(self, **arguments):
            return self.timed(self.env.reset, **arguments)

        def timed(self, method, *arguments, **keywords):
            start = time.perf_counter()
            outcome = method(*arguments, **keywords)
            Timed.seconds += time.perf_counter() - start
            return outcome

    def one_hot(env):
        """For the peer, MiniGrid's view as its own wrapper codes it."""
        from minigrid.wrappers import ImgObsWrapper, OneHotPartialObsWrapper

        return gym.wrappers.FlattenObservation(ImgObsWrapper(OneHotPartialObsWrapper(env)))

    def learners_share(per_step, steps):
        share, Timed.seconds = per_step - Timed.seconds / steps * 1e6, 0.0
        return share

    def game(name):
        return partial(BaseEnv, name, use_minimal_action_set=True), gym.wrappers.FlattenObservation

    print("\nThe learner's µs a step: vrail-pl | Stable-Baselines3 | its multiple")
    for name, (make, flat) in {
        "MinAtar Breakout": game("breakout"),
        "MinAtar Freeway": game("freeway"),
        "MiniGrid DoorKey-8x8": (partial(gym.make, "minigrid:MiniGrid-DoorKey-8x8-v0"), one_hot),
    }.items():
        ours, theirs = [], []
        for _ in range(arguments.rounds):
            # Without a unit for values, updates would wait for the first reward.
            unit = {"agent.reward_scale": 1}
            whole = fit_per_step(lambda make=make: Timed(make()), 20_000, **unit)
            ours.append(learners_share(whole, 20_064))
            theirs.append(learners_share(microseconds_per_step(Timed(flat(make())), 2000), 2300))
        print(f"  {name}: {spread(ours)} | {spread(theirs, 0)} | {ratios(theirs, ours, 1)}")


def images(arguments):
    """The CNN of Mnih et al. on 84x84 images, with batches of 32."""
    import gymnasium as gym
    import numpy as np
    from peers.sb3_dqn import microseconds_per_step

    def pictures():
        noise = np.random.default_rng(0).integers(0, 256, (84, 84, 3), np.uint8)
        space = gym.spaces.Box(0, 255, noise.shape, np.uint8)
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda _: noise, space)

    work, ours, theirs = {"agent.hidden": [512], "agent.batch_size": 32}, [], []
    for _ in range(arguments.rounds):
        ours.append(fit_per_step(pictures, 500, **work))
        theirs.append(microseconds_per_step(pictures(), 300, "CnnPolicy", 32, net_arch=[]))
    print(f"\nCNN: {spread(ours, 0)} µs a step; Stable-Baselines3 {ratios(theirs, ours)}x")


def shapes(arguments):
    """Other networks and settings, through the Python `fit`."""
    from peers.sb3_dqn import make_env, microseconds_per_step
    from torch import nn

    everything = {"agent.double": True, "agent.dueling": True, "agent.n_step": 3}
    print("\nµs a step: automatic | autograd | Stable-Baselines3 | its multiple of automatic")
    for name, hidden, batch, extras in [
        ("cartpole", [32], 32, {}),
        ("taxi", [32, 32, 32], 512, {}),
        ("cartpole", [50, 37], 100, {}),
        ("taxi", [64, 64], 64, everything),
        ("cartpole", [128, 128], 64, {}),
        ("taxi", [128, 128, 128], 64, {}),
        ("cartpole", [128, 128, 128], 64, everything),
        ("taxi", [256, 256], 256, {}),
        ("cartpole", [512], 512, {}),
        ("cartpole", [512, 512, 512], 32, {}),
        ("cartpole", [512, 512, 512], 512, everything),
    ]:
        length = max(60, min(1500, int(3e9 / (batch * sum(width**2 for width in hidden)))) // 2)
        work = {"agent.hidden": hidden, "agent.batch_size": batch, **extras}
        ours = fit_per_step(ENVS[name], 4 * length, **work)
        autograd = fit_per_step(ENVS[name], length, **work, **{"agent.backend": "autograd"})
        theirs = microseconds_per_step(make_env(name), length, batch_size=batch, net_arch=hidden)
        label = f"{name} {hidden} batch {batch}" + " double dueling 3-step" * bool(extras)
        print(
            f"  {label}: {ours:.0f} | {autograd:.0f} | {theirs:.0f} | {theirs / ours:.1f}",
            flush=True,
        )

    def tanh_network(task):
        layers = nn.Linear(task.n_inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()
        return nn.Sequential(*layers, nn.Linear(64, task.n_actions))

    ours = fit_per_step("CartPole-v1", 3000, **{"agent.network": tanh_network})
    theirs = microseconds_per_step(make_env("cartpole"), 3000, activation_fn=nn.Tanh)
    print(f"  custom tanh MLP: {ours:.0f} | | {theirs:.0f} | {theirs / ours:.1f}")


def calls(arguments):
    """What the wrapper adds to a step, and a call of `run.act`."""
    import gymnasium as gym

    from vrail_pl import ShapedReward, fit

    def microseconds(call):
        return min(timeit.repeat(call, number=5000, repeat=5)) / 5000 * 1e6

    print()
    for name in ENVS.values():
        run = fit({"env": name, "steps": 3000, **SAME_WORK, **SILENT}, out=next(folders))
        env = gym.make(name)
        observation, _ = env.reset(seed=0)
        outcome = env.step(0)
        env.step = lambda _, outcome=outcome: outcome
        shaped = ShapedReward(env, run.folder / "potential.json")
        shaped.reset(seed=0)
        wrapper = microseconds(lambda shaped=shaped: shaped.step(0))
        act = microseconds(lambda run=run, observation=observation: run.act(observation))
        print(f"{name}: ShapedReward {wrapper:.1f} µs, run.act {act:.1f} µs")


def sizes(arguments):
    """Whole commands at the usual size and at ten times that."""
    usual = {"env": "CartPole-v1", "steps": 100_000, "data.capacity": 100_000}
    print("\nseconds (peak MB): fit | resume for one more step | evaluate | explain")
    for label, settings in {
        "CartPole, 100,000 steps": usual,
        "ten times the steps and replay": {**usual, "steps": 10**6, "data.capacity": 10**6},
        "Taxi, 600 episodes": {"config": "quad"},
        "Taxi, 6,000 episodes": {"config": "quad", "cycles": 120},
    }.items():
        summary, *fitting = fit_command(settings)
        out = max(Path(_scratch.name).iterdir(), key=lambda folder: int(folder.name))
        more = "--cycles", "null", "--steps", summary["env_steps"] + 1
        others = [("fit", "--resume", *more, "--out"), ("evaluate",), ("explain",)]
        costs = [fitting, *(vrail(*words, out, "--trust-code")[1:] for words in others)]
        print(f"  {label}: " + " | ".join(f"{s:.1f} ({mb:.0f})" for s, mb in costs), flush=True)


def main():
    sections = {
        section.__name__: section
        for section in (steps, paper, grids, images, command, shapes, calls, sizes)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--jax", metavar="PYTHON")
    arguments = parser.parse_args()
    jax_peers = [
        ("rejax, sampler fixed", "rejax_dqn.py", "--fast-sampler"),
        ("JAX loop", "jax_scan_dqn.py"),
    ]
    arguments.jax_peers = jax_peers if arguments.jax else []
    for name in arguments.sections or sections:
        sections[name](arguments)


if __name__ == "__main__":
    main()
