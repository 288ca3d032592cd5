"""The loop's agent and potential as plain hyperparameters, and back."""

from collections.abc import Mapping
from typing import Any

from vrail_pl._utils.errors import InputError, listing
from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.agents.tabular import TabularAgent
from vrail_pl.config.references import UNNAMED
from vrail_pl.estimators.estimator import PotentialEstimator
from vrail_pl.features.task import Task
from vrail_pl.shaping.potential import Potential

# Only these are rebuilt by name, so a checkpoint never chooses what is imported.
_CLASSES: dict[str, Any] = {x.__name__: x for x in (DQNAgent, TabularAgent, PotentialEstimator)}
_TASK_ARGUMENTS = "task", "features"


def described(part: Any) -> dict[str, Any] | None:
    """An agent, estimator or frozen potential as a dict that `built` makes it from."""
    if part is None:
        return None
    if isinstance(part, Potential):
        return {"frozen": part.to_json()}
    name = type(part).__name__
    if _CLASSES.get(name) is type(part) and getattr(part, "hparams", None):
        return {"kind": name, **part.hparams}
    return {"kind": f"{UNNAMED}:{name}"}


def without_task(description: dict[str, Any] | None) -> dict[str, Any]:
    """The settings in what `described` gave, which are short enough for a logger."""
    return {k: x for k, x in (description or {}).items() if k not in (*_TASK_ARGUMENTS, "frozen")}


def needs_task(part: Any) -> bool:
    """Whether `part` can be built only once the environment is known."""
    if not isinstance(part, Mapping) or part.get("kind", "DQNAgent") not in _CLASSES:
        return False
    return not part.keys() & {*_TASK_ARGUMENTS, "frozen"}


def built(part: Any, argument: str, task: Task | None) -> Any:
    """`part` itself, or what it describes.

    Args:
        part: A module, a `Potential`, None, or a dict of keywords with an optional `kind`.
        argument: `agent` or `potential`, the loop's argument that it was given as.
        task: For a dict that does not hold one.
    """
    if not isinstance(part, Mapping):
        return part
    if "frozen" in part:
        return Potential.from_json(part["frozen"])
    keywords, is_agent = dict(part), argument == "agent"
    kind = keywords.pop("kind", "DQNAgent" if is_agent else "PotentialEstimator")
    if kind not in _CLASSES:
        raise InputError(
            f"{kind.removeprefix(f'{UNNAMED}:')} is not one of {listing(_CLASSES)}. Build it "
            f"yourself and pass it, as in load_from_checkpoint(path, {argument}=...)."
        )
    if needs_task(part):
        assert task is not None
        keywords |= {"task": task} if is_agent else {"features": task.potential_features}
    return _CLASSES[kind](**keywords)
