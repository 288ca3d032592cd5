"""NumPy arrays that kernels change in place, saved and loaded as a module's state."""

from typing import Any

import numpy as np
import torch
from torch import nn


class KernelState(nn.Module):
    """Every NumPy attribute is state. Unlike a buffer, it keeps its device, dtype and address."""

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and not name.startswith("_")
        }

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + name: torch.tensor(x) for name, x in self._arrays().items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        for name, array in self._arrays().items():
            stored = state_dict.pop(prefix + name, None)
            if stored is None:
                missing_keys.append(prefix + name)
            elif stored.shape != array.shape:
                error_msgs.append(f"{prefix}{name} is {list(stored.shape)}, not {array.shape}.")
            else:
                array[...] = stored.numpy(force=True)
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
