"""Return and Crafter score of a random policy, DQN, a constant potential, VRAIL and the defaults.

    python benchmarks/crafter.py --out studies/crafter

Each run's result is kept in `--out`, so the command can be stopped and repeated.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from vrail_pl import fit
from vrail_pl._utils.files import write_atomically
from vrail_pl.agents.evaluation import Returns
from vrail_pl.envs.making import episode_seed
from vrail_pl.features.feature import column_names

# A config, and the settings of its potential.
LEARNERS = {
    "dqn": ("crafter", {"form": "none"}),
    "constant": ("crafter", {"form": "constant", "value": 1.0}),
    "vrail": ("crafter", {}),
    "default": ({"env": "vrail/Crafter-v0"}, {}),
}
METHODS = ("random", *LEARNERS)
# The weight of a feature that comes up in fewer episodes than this is noise.
RAREST = 0.01


class Tally(gym.Wrapper):
    """Notes each finished episode. Evaluation is off, so all of them are training episodes."""

    episodes: ClassVar[list[dict[str, Any]]] = []

    def reset(self, **arguments: Any) -> Any:
        self.total, self.length, self.held = 0.0, 0, set()
        return super().reset(**arguments)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, _ = result = super().step(action)
        self.total, self.length = self.total + reward, self.length + 1
        self.held.update(name for name, count in observation["inventory"].items() if count)
        if terminated or truncated:
            self.episodes.append(
                {
                    "return": self.total,
                    "length": self.length,
                    "achievements": observation["achievements"],
                    "held": sorted(self.held),
                }
            )
        return result


def play_randomly(seed: int, steps: int) -> dict[str, float]:
    env, ended = Tally(gym.make("vrail/Crafter-v0", disable_env_checker=True)), True
    for action in np.random.default_rng(seed).integers(env.action_space.n, size=steps):
        if ended:
            env.reset(seed=episode_seed(seed, len(Tally.episodes)))
        ended = any(env.step(action)[2:4])
    return {}


def train(method: str, seed: int, steps: int) -> dict[str, float]:
    """The change in the last fit for one more of an item, or for an achievement."""
    config, potential = LEARNERS[method]
    with tempfile.TemporaryDirectory() as folder:
        run = fit(
            config,
            out=Path(folder) / "run",
            seed=seed,
            steps=steps,
            plots=0,
            checkpoint_seconds=3600,
            env={"wrappers": [Tally]},
            potential=potential,
            evaluation={"every_cycles": None, "final_episodes": 0},
            wandb={"mode": "disabled"},
            trainer={"enable_progress_bar": False},
        )
    if method != "vrail":
        return {}
    potential = run.exported_potential
    weights = dict(zip(column_names(potential.features), potential.linear, strict=True))
    return {
        f.name: weights[f"{f.name}=1"] - weights[f"{f.name}=0"]
        if f.labels
        else weights[f.name] / f.scale
        for f in potential.features
    }


def result_of(method: str, seed: int, steps: int, out: Path) -> dict[str, Any]:
    path = out / f"{method}_{steps}_{seed}.json"
    if not path.exists():
        Tally.episodes.clear()
        start = time.process_time()
        effects = play_randomly(seed, steps) if method == "random" else train(method, seed, steps)
        seconds = time.process_time() - start
        content = {"episodes": Tally.episodes, "effects": effects, "cpu_seconds": seconds}
        write_atomically(path, json.dumps(content))
    return json.loads(path.read_text(encoding="utf-8"))


def crafter_score(episodes: list[dict[str, Any]]) -> float:
    """The geometric mean of one plus each achievement's success rate in percent, less one."""
    rates = 100 * np.mean([list(x["achievements"].values()) for x in episodes], axis=0)
    return float(np.expm1(np.log1p(rates).mean()))


def measures(result: dict[str, Any]) -> dict[str, float]:
    episodes = result["episodes"]
    returns, ends = (
        np.array([x["return"] for x in episodes]),
        np.cumsum([x["length"] for x in episodes]),
    )
    return {
        "Return": returns.mean(),
        "Return, last fifth": returns[ends > 0.8 * ends[-1]].mean(),
        "Score (%)": crafter_score(episodes),
        "CPU seconds": result["cpu_seconds"],
    }


def share_of_episodes_with(feature: str, results: list[dict[str, Any]]) -> float:
    name = feature.partition(".")[2]
    episodes = [episode for result in results for episode in result["episodes"]]
    return float(np.mean([x["achievements"].get(name, name in x["held"]) for x in episodes]))


def interval(numbers: Any) -> str:
    mean, _, high, *_ = Returns.of(numbers)
    return f"{mean:.2f}" if high is None else f"{mean:.2f} ± {high - mean:.2f}"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(row)} |")
    print()


def report(results: dict[str, list[dict[str, Any]]]) -> None:
    names = list(measures(results["vrail"][0]))
    tables = {
        method: np.array([list(measures(result).values()) for result in own])
        for method, own in results.items()
    }
    for control in "dqn", "constant":
        tables[f"vrail − {control}, by seed"] = tables["vrail"] - tables[control]
    print_table(["", *names], [[name, *map(interval, x.T)] for name, x in tables.items()])

    learned = results["vrail"]
    effects = {name: [x["effects"][name] for x in learned] for name in learned[0]["effects"]}
    print_table(
        ["Feature", "Effect on Φ", "Episodes with it"],
        [
            [name, interval(effects[name]), f"{share:.0%}"]
            for name in sorted(effects, key=lambda name: -np.mean(effects[name]))
            if (share := share_of_episodes_with(name, learned)) >= RAREST
        ],
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1000, 1005))
    arguments = parser.parse_args(argv)
    arguments.out.mkdir(parents=True, exist_ok=True)
    # This file would otherwise be imported in place of the crafter package.
    sys.path[:] = [x for x in sys.path if Path(x).resolve() != Path(__file__).resolve().parent]
    results: dict[str, list[dict[str, Any]]] = {method: [] for method in METHODS}
    for seed in arguments.seeds:
        for method in METHODS:
            results[method].append(result_of(method, seed, arguments.steps, arguments.out))
    report(results)


if __name__ == "__main__":
    main()
