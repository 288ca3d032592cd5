"""Measure whether explanations are right, and what they cost.

python benchmarks/explain.py tasks [--seeds 2000-2009] [--only CartPole Taxi] [--keep DIR]
python benchmarks/explain.py ppo
python benchmarks/explain.py planted
python benchmarks/explain.py wide
"""

import argparse
import tempfile
from pathlib import Path
from time import process_time

import gymnasium as gym
import numpy as np
import torch

from vrail_pl import explain_agent, explain_data, fit, load_run
from vrail_pl._utils.averages import r_squared
from vrail_pl.report.verdicts import share_of_the_way

QUIET = {"plots": 0, "wandb": {"mode": "disabled"}, "trainer": {"enable_progress_bar": False}}
TASKS = {
    "CartPole": {"env": "CartPole-v1", "steps": 8000},
    "MountainCar": {"env": "MountainCar-v0", "steps": 12_000},
    "Acrobot": {"env": "Acrobot-v1", "steps": 6000},
    "LunarLander": {"env": "LunarLander-v3", "steps": 50_000},
    "Taxi": {"env": {"id": "Taxi-v4", "masks": False}, "steps": 14_000},
    "DoorKey": {"config": "doorkey", "steps": 10_000},
}
PLANTED = {
    "step": lambda x: 2.0 * (x > 0.3),
    "hump": lambda x: 3 * np.exp(-2 * x**2),
    "wave": lambda x: np.sin(3 * x),
}


def planted_data(seed, idle=5, episodes=200, length=25):
    """Episodes in which features drift and are correlated (0.6), and whose noise drifts too."""
    rng, names = np.random.default_rng(seed), [*PLANTED, *(f"idle{n}" for n in range(idle))]
    drift = rng.normal(size=(episodes, length, len(names) + 2))
    for step in range(1, length):
        drift[:, step] = 0.8 * drift[:, step - 1] + 0.6 * drift[:, step]
    *own, shared, noise = drift.reshape(episodes * length, -1).T
    states = {name: 0.4**0.5 * x + 0.6**0.5 * shared for name, x in zip(names, own, strict=True)}
    values = sum(curve(states[name]) for name, curve in PLANTED.items()) + 0.5 * noise
    return states, values, np.arange(episodes).repeat(length)


def planted_scores(seed, **sizes):
    """Each curve's RMS error over its range and its band's coverage, and the idle ones flagged."""
    states, values, episodes = planted_data(seed, **sizes)
    found, errors, covered = explain_data(states, values, episodes=episodes), [], []
    for name, curve in PLANTED.items():
        visited, (x, effect) = states[name], found.curve(name)
        truth = curve(visited) - curve(visited).mean()
        fitted, low, high = (np.interp(visited, x, y) for y in (effect, *found.band(name)))
        errors.append(np.mean((fitted - truth) ** 2) ** 0.5 / np.ptp(truth))
        covered.append(np.mean((low <= truth) & (truth <= high)))
    flagged = {part for name, size in found.importances().items() if size for part in name.split()}
    return errors, covered, np.mean([name in flagged for name in states if name not in PLANTED])


def planted(seeds):
    errors, covered, flagged = map(np.array, zip(*map(planted_scores, seeds), strict=True))
    for name, error, coverage in zip(PLANTED, errors.T, covered.T, strict=True):
        print(f"{name}: error {spread(error, '.1%')}; band covers {spread(coverage, '.0%')}")
    print(f"All bands cover {covered.mean():.1%}. Idle features flagged: {flagged.mean():.1%}")


def unseen_r2(run, found, episodes=10):
    """On play that the explanation never saw: as many episodes with 0, 20% and 50% mistakes."""
    rng, states = np.random.default_rng(0), []
    with run.evaluator() as evaluator:
        reader, chance = evaluator.reader, evaluator.random_policy()
        greedy = run.agent.greedy(reader)
        for number, rate in enumerate([0, 0.2, 0.5] * episodes):

            def policy(rate=rate):
                states.append(reader.values.copy())
                return chance() if rng.random() < rate else greedy()

            evaluator.episodes(1, first_episode=(1 << 40) + number, policy=policy)
        values = np.array(states)
        worth = run.agent.q_values(reader.current()._replace(values=values, masks=None)).max(axis=1)
    return r_squared(found.potential().over(run.task.features)(values), worth)


def timed(explain):
    """The explanation, the CPU seconds that it and its page took, and the page's megabytes."""
    start, found = process_time(), explain()
    megabytes = len(found.html().encode()) / 1e6
    return found, process_time() - start, megabytes


def pole_peak(found):
    x, effect = found.curve("pole_angle")
    return x[effect.argmax()] if effect.any() else np.nan


def measured(name, folder, seed):
    if not (folder / "summary.json").exists():
        fit(**TASKS[name], **QUIET, seed=seed, out=folder)
    run = load_run(folder)
    found, seconds, megabytes = timed(run.explanation)
    row = {
        "agent's return": found.scores["agent"].mean,
        "held-out R²": found.r2,
        "R² on other play": unseen_r2(run, found),
        "share of the way": share_of_the_way(found.scores),
        "with curves alone": share_of_the_way(found.scores, "curves"),
        "CPU seconds": seconds,
        "megabytes": megabytes,
        "subgoals": len(found.subgoals),
    }
    subgoals = [subgoal.name for subgoal in found.subgoals]
    if name == "CartPole":
        row["pole angle's peak"] = pole_peak(found)
    if name == "Taxi":
        x, effect = found.curve("passenger")
        top = next(iter(found.importances())), x[effect.argmax()], next(iter(run.effects()))
        row["in_taxi is the top effect"] = top == ("passenger", "in_taxi", "passenger=in_taxi")
        row["and the subgoal"] = subgoals == ["passenger → in_taxi"]
    if name == "DoorKey":
        row["key and door lead the subgoals"] = set(subgoals[:2]) == {
            "has_key → 1",
            "door_open → 1",
        }
    return row


def tasks(seeds, only, keep):
    with tempfile.TemporaryDirectory() as scratch:
        for name in only:
            folder = Path(keep or scratch, name)
            report(name, [measured(name, folder / f"seed_{seed}", seed) for seed in seeds])


def ppo(seeds):
    from stable_baselines3 import PPO

    rows = []
    for seed in seeds:
        model = PPO("MlpPolicy", "CartPole-v1", seed=seed, device="cpu").learn(10_000)
        found, seconds, _ = timed(lambda: explain_agent(model, "CartPole-v1"))  # noqa: B023
        rows.append(
            {
                "agent's return": found.scores["agent"].mean,
                "held-out R²": found.r2,
                "share of the way": share_of_the_way(found.scores),
                "pole angle's peak": pole_peak(found),
                "CPU seconds": seconds,
            }
        )
    report("PPO on CartPole", rows)


class Wide(gym.Env):
    """Ten steps through 500 random numbers. The reward is for matching the sign of the first."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (500,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.state = 0, self.np_random.standard_normal(500, np.float32)
        return self.state, {}

    def step(self, action):
        reward = float((self.state[0] > 0) == action)
        self.steps, self.state = self.steps + 1, self.np_random.standard_normal(500, np.float32)
        return self.state, reward, self.steps == 10, False, {}


def wide(seeds):
    def agent(obs):
        return np.sin(obs[1:41]).sum() + np.array([-obs[0], obs[0]])

    rows = []
    for seed in seeds:
        states, values, episodes = planted_data(seed, idle=497)
        data = timed(lambda: explain_data(states, values, episodes=episodes))  # noqa: B023
        played = timed(lambda: explain_agent(agent, Wide, seed=seed))  # noqa: B023
        flagged = [name for name, size in data[0].importances().items() if size and "idle" in name]
        rows.append(
            {
                "logged: CPU seconds": data[1],
                "logged: megabytes": data[2],
                "logged: idle features flagged": len(flagged),
                "played: CPU seconds": played[1],
                "played: megabytes": played[2],
                "played: share of the way": share_of_the_way(played[0].scores),
            }
        )
    report("500 features", rows)


def spread(numbers, style=".3g"):
    low, middle, high = (f"{x:{style}}" for x in np.quantile(numbers, [0, 0.5, 1]))
    return f"median {middle} ({low} to {high})"


def report(name, rows):
    print(f"{name}, {len(rows)} seeds")
    for key, first in rows[0].items():
        column = np.array([row[key] for row in rows], float)  # What was not measured is NaN.
        is_flag = isinstance(first, bool)
        summary = f"{column.sum():.0f} of {len(rows)}" if is_flag else spread(column)
        print(f"  {key}: {summary}   [{' '.join(f'{x:.3g}' for x in column)}]", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=["tasks", "ppo", "planted", "wide"])
    parser.add_argument("--seeds", default="2000-2009", help="the first and the last")
    parser.add_argument("--only", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--keep", help="a folder for the runs, which are then trained only once")
    arguments = parser.parse_args()
    first_seed, last_seed = map(int, arguments.seeds.split("-"))
    torch.set_num_threads(1)
    chosen = range(first_seed, last_seed + 1)
    if arguments.check == "tasks":
        tasks(chosen, arguments.only, arguments.keep)
    else:
        {"ppo": ppo, "planted": planted, "wide": wide}[arguments.check](chosen)
