"""Action masks for a caller who has only the observation."""

import warnings

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.replay.buffer import ReplayBuffer

_PASS_IT = "Pass it, as in run.act(obs, info['action_mask'])."


class RememberedMasks:
    """The mask of each state, where training showed that the state decides it.

    The values of forbidden actions were never trained, so acting with no mask would often take one.
    """

    def __init__(self, replay: ReplayBuffer) -> None:
        states = replay.states(replay.left_slots())
        assert states.masks is not None
        keys = list(map(np.ndarray.tobytes, states.values))
        self._masks = dict(zip(keys, states.masks, strict=True))
        is_constant = len(keys) > 0 and bool((states.masks == states.masks[0]).all())
        self._constant = states.masks[0] if is_constant else None
        # States that seldom come again cannot show whether their masks would differ.
        self._follows_state = 2 * len(self._masks) <= len(keys) and np.array_equal(
            [self._masks[key] for key in keys], states.masks
        )

    def known(self, values: np.ndarray) -> np.ndarray | None:
        """The mask of the state with these feature values, if that is certain."""
        if self._constant is not None:
            return self._constant
        return self._masks.get(values.tobytes()) if self._follows_state else None

    def required(self, values: np.ndarray) -> np.ndarray | None:
        """`known`, for acting: an error where masks varied, and a warning for a new state."""
        if (mask := self.known(values)) is not None:
            return mask
        if not self._follows_state:
            raise InputError(
                f"The action mask varied in training, and obs does not tell it. {_PASS_IT}"
            )
        warnings.warn(
            f"This run was trained with masks, and knows none for this state. {_PASS_IT}",
            stacklevel=5,
        )
        return None
