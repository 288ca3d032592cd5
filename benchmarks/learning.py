"""The tables of docs/results.md: steps to solve, on seeds that were not tuned on.

    python benchmarks/learning.py OUT [--tasks A,B] [--variants A,B] [--seeds N] [--jobs N]

Finished runs are kept in OUT, so the command can be stopped and run again.
"""

import argparse
import json
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from suite import SILENT, TASKS, trial
from tuned_dqn import tuned

from vrail_pl import fit
from vrail_pl.study import statistics
from vrail_pl.study.tables import with_interval

FIRST_SEED = 3000
NO_POTENTIAL, NO_CURIOSITY = {"potential.form": "none"}, {"agent.curiosity": 0}
VARIANTS = {
    "both": {},
    "curiosity": NO_POTENTIAL,
    "potential": NO_CURIOSITY,
    "neither": NO_POTENTIAL | NO_CURIOSITY,
    "dqn": None,
    "constant": None,
    "transfer": None,
}
# The control for a claim about shaping: a potential of about the values' level, and no more.
CONSTANTS = {"shop": 450, "knapsack": 12, "battery": 70, "sparse_taxi": 3}
RATIOS = [
    ("both", "dqn"),
    ("both", "neither"),
    ("potential", "neither"),
    ("potential", "constant"),
    ("potential", "dqn"),
    ("transfer", "both"),
    ("transfer", "constant"),
]


def settings_of(out, name, variant, seed):
    """None where the variant does not apply to the task."""
    if variant == "dqn":
        return tuned(name)
    if variant == "constant" and name in CONSTANTS:
        flat = {"potential.form": "constant", "potential.value": CONSTANTS[name]}
        # On sparse Taxi it is the control for transfer, so it gets the same guidance.
        return flat | ({"agent.guidance": 0.3} if name == "sparse_taxi" else NO_CURIOSITY)
    if variant == "transfer" and name == "sparse_taxi":
        teacher = out / "teachers" / str(seed)
        fit("quad", seed=seed, out=teacher, resume=True, **SILENT)
        return {"potential": teacher / "potential.json"}
    return VARIANTS[variant]


def result_of(out, job):
    name, variant, seed = job
    path = out / name / variant / f"{seed}.json"
    if not path.exists():
        if (settings := settings_of(out, *job)) is None:
            return
        result = trial(name, seed, settings, whole=variant == "both" and TASKS[name].has_target)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))


def print_tables(out):
    steps, ratios, defaults = [], [], []
    for name, task in TASKS.items():
        results = {
            variant: [json.loads(x.read_text()) for x in (out / name / variant).glob("*.json")]
            for variant in VARIANTS
        }
        found = {v: [(x["solved_at"] or math.inf) / 1000 for x in r] for v, r in results.items()}
        steps.append([name, *map(described, found.values())])
        ratios.append([name, *(ratio(found[a], found[b]) for a, b in RATIOS)])
        if whole := [x for x in results["both"] if x["handed_over"] is not None]:
            at_goal = sum(x["handed_over"] >= task.goal for x in whole)
            cost = 1e6 * sum(x["seconds"] for x in whole) / sum(x["steps"] for x in whole)
            defaults.append([name, f"{at_goal}/{len(whole)}", f"{cost:.0f}"])
    print_table(["Thousands of steps", *VARIANTS], steps)
    print_table(["Ratio of medians", *map(" ÷ ".join, RATIOS)], ratios)
    print_table(["With defaults", "Handed over at the goal", "CPU µs a step"], defaults)


def described(steps):
    solved = f" ({sum(map(math.isfinite, steps))}/{len(steps)})"
    return with_interval(statistics.median(steps)) + solved if steps else ""


def ratio(ours, theirs):
    if not (ours and theirs):
        return ""
    return with_interval(statistics.median_ratio(ours, theirs), "{:.2f}".format)


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(row)} |")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--variants", default=",".join(VARIANTS))
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    jobs = [
        (name, variant, seed)
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds)
        for name in arguments.tasks.split(",")
        for variant in arguments.variants.split(",")
    ]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        list(pool.map(partial(result_of, arguments.out), jobs))
    print_tables(arguments.out)
