"""What the tests of explanations and reports share."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vrail_pl import Feature, fit
from vrail_pl.explain.anova import Decomposition
from vrail_pl.explain.reference import Reference
from vrail_pl.shaping.potential import Potential

# Markup for a page, a formula for a spreadsheet or Matplotlib, a tag and an escape for a terminal.
AWKWARD_NAMES = ["</script><b id='x'>bold</b>", "=SUM(A1)", r"$\nosuch$", "[/red]\x1b[2J"]

_SCRATCH = TemporaryDirectory()


@cache
def taxi_run():
    """A converged quadratic run with its plots and its offline W&B run, made once a process."""
    return fit("quad", out=Path(_SCRATCH.name, "taxi"), cycles=12, plots=4)


def categories(**counts):
    return tuple(Feature.categorical(name, range(count)) for name, count in counts.items())


def decomposed(features, states, linear, quadratic=None, constant=0.0):
    quadratic = None if quadratic is None else np.array(quadratic, float)
    potential = Potential(features, constant, np.array(linear, float), quadratic)
    return Decomposition(potential, Reference(features, np.array(states, np.float32)))
