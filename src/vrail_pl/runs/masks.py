"""Action masks for a caller who has only the observation."""

import warnings

import numpy as np

from vrail_pl.replay.buffer import ReplayBuffer


class RememberedMasks:
    """The mask that training last saw in each state.

    The values of forbidden actions were never trained, so acting with no mask would often take one.
    """

    def __init__(self, replay: ReplayBuffer) -> None:
        states = replay.states(replay.left_slots())
        assert states.masks is not None
        self._masks = dict(zip(map(np.ndarray.tobytes, states.values), states.masks, strict=True))

    def __call__(self, values: np.ndarray) -> np.ndarray | None:
        mask = self._masks.get(values.tobytes())
        if mask is None:
            warnings.warn(
                "This run was trained with action masks, and knows none for this state. Pass it, "
                "as in run.act(obs, info['action_mask']).",
                stacklevel=3,
            )
        return mask
