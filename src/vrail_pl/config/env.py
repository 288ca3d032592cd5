"""The settings of the environment and its features."""

from pathlib import PurePath
from typing import Annotated, Any

from pydantic import Field

from vrail_pl.config.fields import Code, Component, Count, Whole
from vrail_pl.config.references import is_file_reference, reference_to
from vrail_pl.config.schema import Schema

MAX_HISTORY = 64


class EnvSettings(Schema):
    """The environment, its wrappers and its limits. docs/environments.md explains each."""

    id: Code | None = None
    kwargs: dict[str, Any] = Field(default_factory=dict)
    wrappers: tuple[Component, ...] = ()
    max_episode_steps: Count | None = None
    cut_off_steps: Count | None = None
    masks: bool = True

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {"cut_off_steps": 10_000} | super().migrated(stored)

    @property
    def name(self) -> str:
        """The id, without the folder of a file."""
        name = self.id if isinstance(self.id, str) else reference_to(self.id)
        return PurePath(name).name if is_file_reference(name) else name


class FeatureSettings(Schema):
    """How observations become named features. docs/environments.md explains each."""

    names: tuple[str, ...] | dict[str, str] | None = None
    function: Code | None = None
    potential: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    history: Annotated[Count, Field(le=MAX_HISTORY)] = 1
    codes: Whole | None = None

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {"codes": 0} | super().migrated(stored)
