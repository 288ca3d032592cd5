"""The compiled half of exact policy evaluation."""

import numpy as np

from vrail_pl._utils.jit import kernel


@kernel
def finite_horizon_values(
    reward: np.ndarray, continuing: np.ndarray, successor: np.ndarray, horizon: int
) -> np.ndarray:
    """The expected sum of `horizon` rewards [states] along a chain [states, outcomes]."""
    values, previous = np.zeros(len(reward)), np.zeros(len(reward))
    for _ in range(horizon):
        values, previous = previous, values
        settled = True
        for state in range(len(reward)):
            value = reward[state]
            for outcome in range(successor.shape[1]):
                value += continuing[state, outcome] * previous[successor[state, outcome]]
            values[state] = value
            settled &= value == previous[state]
        if settled:
            break
    return values
