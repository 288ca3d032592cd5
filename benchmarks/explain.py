"""Measure whether explanations are right, and what they cost.

vrail-pl study quad linear --seeds 1000-1029 --out runs/taxi
python benchmarks/explain.py taxi runs/taxi
python benchmarks/explain.py planted
vrail-pl study doorkey --seeds 1000-1029 --out runs/doorkey
python benchmarks/explain.py doorkey runs/doorkey
python benchmarks/explain.py cost runs/taxi/quad/seed_1000
python benchmarks/explain.py reporting
"""

import argparse
import shutil
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path
from time import perf_counter, process_time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vrail_pl import fit, load_run
from vrail_pl.explain.anova import Decomposition
from vrail_pl.explain.reference import visited_slots
from vrail_pl.explain.refitting import fit_polynomial
from vrail_pl.report.explanation import PAGE, write_explanation
from vrail_pl.runs.explaining import explain_run

IN_TAXI = "passenger=in_taxi"
SEEDS = range(1000, 1030)
QUIET = {"plots": 0, "wandb": {"mode": "disabled"}, "trainer": {"enable_progress_bar": False}}


class Planted(gym.Env):
    """One step, whose best reward is a known function of uniform or standard normal features."""

    COLOUR, LIGHT, SIZE, BOTH = (3.0, -1.0, -2.0), (-1.5, 1.5), 2.0, 1.0
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        colour=spaces.Discrete(3),
        light=spaces.Discrete(2),
        size=spaces.Box(-np.inf, np.inf, ()),
        switch=spaces.Discrete(2),
        idle_category=spaces.Discrete(4),
        idle_number=spaces.Box(-np.inf, np.inf, ()),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        categories = self.np_random.integers([3, 2, 2, 4]).tolist()
        numbers = self.np_random.normal(size=2).astype(np.float32)
        self.state = dict(
            zip(("colour", "light", "switch", "idle_category"), categories, strict=True)
        )
        self.state |= {"size": np.array(numbers[0]), "idle_number": np.array(numbers[1])}
        return self.state, {}

    def step(self, action):
        state = self.state
        value = (
            self.COLOUR[state["colour"]] + self.LIGHT[state["light"]] + self.SIZE * state["size"]
        )
        value += self.BOTH if state["light"] == state["switch"] else -self.BOTH
        noise = self.np_random.normal(scale=0.5)
        return state, float(5 + value - action + noise), True, False, {}

    @classmethod
    def truth(cls):
        return {
            **{f"colour={n}": effect for n, effect in enumerate(cls.COLOUR)},
            **{f"light={n}": effect for n, effect in enumerate(cls.LIGHT)},
            "size": cls.SIZE,
            **{
                f"light={a} & switch={b}": cls.BOTH if a == b else -cls.BOTH
                for a, b in product(range(2), repeat=2)
            },
        }


def planted_errors(effects):
    """The worst relative error of a planted effect, and the largest other as a share of the top."""
    truth = Planted.truth()
    planted = max(abs(effects[name] / value - 1) for name, value in truth.items())
    others = max(abs(value) for name, value in effects.items() if name not in truth)
    return planted, others / max(map(abs, effects.values()))


def fit_planted(out, seed, **settings):
    return fit(env=Planted, out=out, seed=seed, **QUIET, **settings)


def planted():
    """Default settings, but for a short run in short cycles."""
    errors = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            run = fit_planted(folder, seed, cycles=20, data={"rollouts_per_cycle": 1})
            errors.append(planted_errors(run.effects()))
    for name, values, limit in zip(
        ("planted", "irrelevant"), np.transpose(errors), (0.1, 0.05), strict=True
    ):
        print(
            f"{name}: within {limit:.0%} on {(values < limit).sum()} of {len(values)} seeds; "
            f"median {np.median(values):.1%}, worst {values.max():.1%}"
        )


def exact_linear_effect(run):
    """The effect of having the passenger, in the best linear fit to V* on the visited states."""
    evaluator = run.evaluator()
    with closing(evaluator.env):
        optimal = evaluator.table.optimal_q(run.agent.gamma).max(axis=1)
        by_state = dict(zip(map(tuple, evaluator.table_states.values), optimal, strict=True))
    visited = run.replay.values(visited_slots(run.replay))
    targets = np.array([by_state[tuple(state)] for state in visited])
    best = fit_polynomial(run.task.features, "linear", visited, targets, ridge=1e-9)
    return Decomposition(best, run.attribution.reference).effects().as_dict()[IN_TAXI]


def runs_by_config(study):
    for config in sorted(x for x in Path(study).iterdir() if any(x.glob("seed_*"))):
        yield config.name, map(load_run, sorted(config.glob("seed_*")))


def taxi(study):
    for name, runs in runs_by_config(study):
        rows, errors, total = [], [], 0
        for run in runs:
            total += 1
            if not run.summary["converged"]:
                continue
            explanation = explain_run(run, story=False)
            effects = explanation.effects
            top = effects.ranked(~effects.is_pair)[0]
            subgoals = [subgoal.name for subgoal in explanation.subgoals]
            rows.append((effects.name(top) == IN_TAXI, subgoals[:1] == ["passenger → in_taxi"]))
            if not effects.is_pair.any():
                errors.append(effects.as_dict()[IN_TAXI] / exact_linear_effect(run) - 1)
        top_effects, top_subgoals = np.sum(rows, axis=0)
        print(
            f"{name}: {len(rows)} of {total} converged; the passenger is the top effect on "
            f"{top_effects} and the top subgoal on {top_subgoals}"
        )
        if errors:
            print(
                f"{name}: within 15% of the fit to V* on {(np.abs(errors) < 0.15).sum()}; errors "
                f"from {min(errors):+.1%} to {max(errors):+.1%}"
            )


def doorkey(study):
    for name, runs in runs_by_config(study):
        rows = []
        for run in runs:
            explanation = explain_run(run, story=False)
            effects, top = explanation.effects, {x.name for x in explanation.subgoals[:2]}
            rows.append(
                (
                    run.summary["greedy_return"]["mean"] >= 0.8,
                    top == {"has_key → 1", "door_open → 1"},
                    effects.is_extrapolated[effects.columns.index("door_open=1")],
                )
            )
        learned, right, marked = np.transpose(rows)
        print(
            f"{name}: key and door are the top two subgoals on {right.sum()} of {len(rows)} seeds, "
            f"and on {(right & learned).sum()} of the {learned.sum()} that reach the goal 80% of "
            f"the time; the door's main effect is marked as extrapolated on {marked.sum()}"
        )


def timed(name, work):
    wall, cpu = perf_counter(), process_time()
    work()
    print(f"{name}: {perf_counter() - wall:.2f} s ({process_time() - cpu:.2f} s of CPU)")


def cost(folder):
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "run"))
        timed("page", lambda: write_explanation(copy, "", {"": explain_run(load_run(copy))}))
        print(f"page: {(copy / PAGE).stat().st_size / 1e6:.2f} MB")
    run, observations = load_run(folder), np.random.default_rng(0).integers(500, size=100_000)
    timed("100,000 states", lambda: run.explain_batch(observations))


def reporting():
    """All that the main job spends outside its two stages, in this process."""
    bare = {"plots": 0, "wandb": {"mode": "disabled"}}
    for name, settings in [
        ("warming up", bare),
        ("first run with W&B and plots", {}),
        ("a later one", {}),
        ("with neither", bare),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            start = perf_counter()
            run = fit("quad", out=folder, trainer={"enable_progress_bar": False}, **settings)
            print(f"{name}: {perf_counter() - start - run.summary['train_seconds']:.2f} s")


if __name__ == "__main__":
    measures = {work.__name__: work for work in (taxi, planted, doorkey, cost, reporting)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("argument", nargs="*", help="a study or a run")
    arguments = parser.parse_args()
    measures[arguments.measure](*arguments.argument)
