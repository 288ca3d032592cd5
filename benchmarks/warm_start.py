"""What `--init` hands over, beside the policy that it began with and a run from nothing.

    python benchmarks/warm_start.py [--seeds 30]

Returns are exact, and all are in the new run's environment.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from suite import SILENT

from vrail_pl import fit, load_run

TAXI = {"id": "Taxi-v4", "masks": False}
LAKE = {"id": "FrozenLake-v1", "kwargs": {"is_slippery": False}}
# The source's environment and steps, and the new run's arguments and steps.
CASES = {
    "Taxi, unchanged": (TAXI, 16_000, {}, 3000),
    "Taxi, now rainy": (TAXI, 16_000, {"is_rainy": True}, 8000),
    "FrozenLake, now slippery": (LAKE, 3000, {"is_slippery": True}, 12_000),
}
FIRST_SEED = 7000


def returns(case: str, seed: int, folder: Path) -> list[float]:
    """Of the source's policy, the handed-over one, the last one, and one from nothing."""
    env, source_steps, changes, steps = CASES[case]
    source = fit(SILENT, env=env, steps=source_steps, seed=seed, out=folder / "source", resume=True)
    settings = {"env": env | {"kwargs": changes}, "steps": steps, "seed": seed + 1000}
    with TemporaryDirectory() as warm, TemporaryDirectory() as cold:
        runs = [source, fit(SILENT, init=source.folder, out=warm, **settings)]
        runs += [load_run(warm, best=False), fit(SILENT, out=cold, **settings)]
    found = []
    for run in runs:
        with run.evaluator(**changes) as evaluator:
            found.append(evaluator.exact_return())
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    with TemporaryDirectory() as scratch:
        for case, (env, *_) in CASES.items():
            table = np.array([returns(case, x, Path(scratch, env["id"], str(x))) for x in seeds])
            medians = zip(("began", "handed over", "last", "from nothing"), table.T, strict=True)
            shown = ", ".join(f"{name} {np.median(column):.3g}" for name, column in medians)
            worst = (table[:, 1] - table[:, 0]).min()
            print(f"{case}: {shown}; the worst seed changed by {worst:.3g}", flush=True)
