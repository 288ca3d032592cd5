"""The settings of logging to Weights & Biases."""

from typing import Literal

from vrail_pl.config.schema import Schema


class WandbSettings(Schema):
    mode: Literal["auto", "offline", "online", "disabled"] = "auto"
    project: str = "vrail-pl"
    entity: str | None = None
    group: str | None = None
    job_type: str | None = None
    name: str | None = None
