"""The global random generators, which users' environments and networks may draw from.

torch's is among them once torch has been imported, which the checks before a run avoid.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

GeneratorStates = dict[str, Any]


def global_generators() -> GeneratorStates:
    """Their states, as plain values that a checkpoint can hold and `==` can compare."""
    numpy_state: Any = np.random.get_state()
    torch = sys.modules.get("torch")
    return {
        "python_rng": random.getstate(),
        "numpy_rng": (numpy_state[0], numpy_state[1].tolist(), *numpy_state[2:]),
        "torch_rng": torch and torch.get_rng_state().numpy().tobytes(),
    }


def set_global_generators(states: GeneratorStates) -> None:
    random.setstate(states["python_rng"])
    np.random.set_state(states["numpy_rng"])
    if states["torch_rng"] is not None:
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.frombuffer(bytearray(states["torch_rng"]), dtype=torch.uint8))


@contextmanager
def borrowed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back as they were afterwards."""
    states = global_generators()
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        set_global_generators(states)
