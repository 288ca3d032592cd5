"""Base classes that both `pytorch_lightning.Trainer` and `lightning.Trainer` take for their own.

The two packages hold separate copies of the same classes, so ours descend from both copies.
"""

import inspect
from typing import TYPE_CHECKING, Any, Self

import pytorch_lightning as pl
from lightning_utilities.core import rank_zero

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.trust import refusing_imports

# Both packages report through this logger, which importing the second would take from the first.
_logger = rank_zero.log
try:
    import lightning.pytorch as unified
except ImportError:
    unified = None  # type: ignore[assignment]
rank_zero.log = _logger


class _HookOfTheTrainersPackage:
    """A trainer calls a hook overridden when its code is not that of the trainer's own package."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, module: Any, owner: type) -> Any:
        is_unified = isinstance(getattr(module, "_trainer", None), unified.Trainer)
        base = unified.LightningModule if is_unified else pl.LightningModule
        return getattr(base, self.name).__get__(module, owner)


def _from_both(name: str) -> type:
    own = getattr(pl, name)
    if unified is None:
        return own
    other = getattr(unified, name)
    hooks = {
        hook: _HookOfTheTrainersPackage(hook)
        for hook in dir(own)
        if own is pl.LightningModule
        and not hook.startswith("_")
        and inspect.isfunction(function := inspect.getattr_static(own, hook))
        and function.__code__ != getattr(getattr(other, hook, function), "__code__", None)
    }
    return type(name, (own, other), hooks)


if TYPE_CHECKING:
    from pytorch_lightning import Callback as _Callback
    from pytorch_lightning import LightningDataModule as _DataModule
    from pytorch_lightning import LightningModule as _Module
else:
    _Callback = _from_both("Callback")
    _DataModule = _from_both("LightningDataModule")
    _Module = _from_both("LightningModule")


class Callback(_Callback):
    """A callback of either package."""


class LightningDataModule(_DataModule):
    """A data module of either package."""


class LightningModule(_Module):
    """A module of either package, whose checkpoints run no code."""

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Rebuild the module from its saved hyperparameters and weights.

        Args:
            checkpoint_path: A checkpoint that a `Trainer` wrote.
            *args: As in Lightning.
            **kwargs: As in Lightning. Code of your own, such as a network, is passed again here.
        """
        if "weights_only" in inspect.signature(super().load_from_checkpoint).parameters:
            kwargs.setdefault("weights_only", True)  # Lightning's default trusts a URL.
        with refusing_imports():
            return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)

    def setup(self, stage: str) -> None:
        if self.trainer.strategy.root_device.type == "mps":
            raise InputError('MPS has no float64, which vrail-pl needs. Use accelerator="cpu".')
        if self.trainer.precision in ("16-true", "bf16-true"):
            raise InputError('Values do not fit in 16 bits. Use precision="32-true".')
