"""The settings of logging to Weights & Biases."""

import re
from typing import Any, Literal, Self

from pydantic import model_validator

from vrail_pl.config.schema import Schema

# W&B's rules for the name of a project.
_FORBIDDEN = re.compile(r"[/\\#?%:]")
_LONGEST = 128


class WandbSettings(Schema):
    """A config's `wandb` group. `WandbLogging` describes each setting."""

    mode: Literal["auto", "offline", "online", "disabled"] = "auto"
    project: str = "vrail-pl"
    entity: str | None = None
    group: str | None = None
    job_type: str | None = None
    name: str | None = None

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Format 1 took any project, and logged nothing to one that W&B refused."""
        project = stored.get("project")
        if isinstance(project, str) and _fault(project, stored.get("entity")):
            return {**stored, "project": _FORBIDDEN.sub("-", project)[:_LONGEST] or "vrail-pl"}
        return stored

    @model_validator(mode="after")
    def _names_a_project(self) -> Self:
        if fault := _fault(self.project, self.entity):
            raise ValueError(fault)
        return self


def split_project(project: str) -> tuple[str | None, str]:
    """The entity and the project of `team/project`. A bare project has no entity."""
    entity, _, name = project.rpartition("/")
    return entity or None, name


def _fault(project: str, entity: str | None) -> str | None:
    team, name = split_project(project)
    if not 0 < len(name) <= _LONGEST or _FORBIDDEN.search(f"{team or ''}{name}"):
        return (
            f"project should be NAME or TEAM/NAME, of up to {_LONGEST} characters and with none "
            "of \\ # ? % :"
        )
    if team and entity not in (None, team):
        return f"project names the team {team}, but entity is {entity}."
    return None
