"""The Lightning classes that this package's own descend from."""

from pytorch_lightning import Callback as Callback
from pytorch_lightning import LightningDataModule as LightningDataModule
from pytorch_lightning import LightningModule as LightningModule
