"""What the tests of explanations and reports share."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
from running import TESTS

from vrail_pl import Feature, explain_agent, fit
from vrail_pl.config import references
from vrail_pl.envs.exact import transition_table

benchmark = references.import_module(str(TESTS.parent / "benchmarks" / "explain.py"))

# Markup for a page, a formula for a spreadsheet or Matplotlib, a tag and an escape for a terminal.
AWKWARD_NAMES = ["</script><b id='x'>bold</b>", "=SUM(A1)", r"$\nosuch$", "[/red]\x1b[2J"]

_SCRATCH = TemporaryDirectory()


@cache
def taxi_run():
    """A converged quadratic run with its plots and its offline W&B run, made once a process."""
    return fit("quad", out=Path(_SCRATCH.name, "taxi"), cycles=12, plots=4)


def categories(**counts):
    return tuple(Feature.categorical(name, range(count)) for name, count in counts.items())


@cache
def taxi_explanation():
    """Of an agent with the exact optimal values."""
    q_values = transition_table(gym.make("Taxi-v4")).optimal_q(0.99)
    return explain_agent(lambda obs: q_values[obs], "Taxi-v4", steps=60_000)


def hump_and_pair(names=("x", "door", "y", "idle"), states=3000):
    """Logged states, and values that are a hump in x, 2 for door b, and x times y."""
    rng = np.random.default_rng(0)
    x, y, idle = rng.uniform(-1, 1, (3, states))
    door = rng.choice(list("abc"), states)
    values = 3 * np.cos(2 * x) + 2 * (door == "b") + 2 * x * y + rng.normal(0, 0.1, states)
    return dict(zip(names, (x, door, y, idle), strict=True)), values
