"""Short runs through `fit` and the command."""

from pathlib import Path

from vrail_pl import fit
from vrail_pl.config import references
from vrail_pl.config.loading import flattened, read_layers

TESTS = Path(__file__).parent
TOYS = TESTS / "toy_envs.py"
kills = references.import_module(str(TESTS.parent / "benchmarks" / "kills.py"))
outcome = kills.outcome

QUICK = {
    "plots": 0,
    "wandb": {"mode": "disabled"},
    "trainer": {"enable_progress_bar": False},
    "data": {"capacity": 2000, "rollout_episodes": 1, "rollout_steps": 50, "rollouts_per_cycle": 2},
    "agent": {"warmup_steps": 30, "batch_size": 16, "updates_per_step": 1},
    "evaluation": {"every_cycles": 1, "episodes": 2, "final_episodes": 2},
}
QUICK_FLAGS = [f"--{key}={value}" for key, value in flattened(QUICK)]


def quick_fit(out, env="CartPole-v1", **settings):
    """A run of two cycles, unless `settings` give another budget."""
    budget = {} if {"cycles", "steps"} & set(settings) else {"cycles": 2}
    return fit(read_layers(QUICK, budget, {"env": env}), out=out, **settings)


def files_in(folder):
    return {x.name: x.read_bytes() for x in Path(folder).iterdir() if not x.name.startswith(".")}
