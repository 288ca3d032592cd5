"""What each run of a study came to, read back from its folder."""

import json
import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.text import csv_text
from vrail_pl.runs import folder as names
from vrail_pl.study.manifest import ERROR, Entry, Manifest, Settings
from vrail_pl.study.planning import run_folder

if TYPE_CHECKING:
    from vrail_pl.study.conclusion import Conclusion
    from vrail_pl.study.tables import Table

_COPIED = (
    "converged",
    "recent_return",
    "exact_return",
    "potential_r2",
    "episodes",
    "env_steps",
    "updates",
    "train_seconds",
)
_SOLVED = {
    "episodes_to_solve": "episode",
    "steps_to_solve": "env_steps",
    "updates_to_solve": "updates",
}


@dataclass(frozen=True)
class Group:
    """The runs of one config.

    Attributes:
        study: The study's folder.
        name: The config's folder in it.
        label: The parts of that name in which it differs from the other configs.
        settings: By dotted key.
        rows: One for each seed that finished or failed, as in `results.csv`.
        extended: Seeds that were given other settings afterwards, with those. They have no row.
    """

    study: Path
    name: str
    label: str
    settings: Settings = field(repr=False)
    rows: list[dict[str, Any]] = field(repr=False)
    extended: dict[int, Settings] = field(default_factory=dict)

    @property
    def thresholds(self) -> list[str]:
        return [f"{level:g}" for level in self.settings["loop.thresholds"]]

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["status"] == "failed"]

    @property
    def too_short(self) -> int:
        """How many runs ended with fewer episodes than the window, and so could cross nothing."""
        return int((self.column("episodes") < self.settings["loop.window"]).sum())

    def has(self, name: str) -> bool:
        """Whether any run measured the column `name`."""
        return any(row.get(name) is not None for row in self.rows)

    def folder_of(self, row: dict[str, Any]) -> Path:
        return run_folder(self.study, self.name, row["seed"])

    def stuck(self) -> np.ndarray:
        """Flags the seeds that missed a goal: a threshold, converging or solving."""
        goals = ["steps_to_solve", *(f"crossing_{level}" for level in self.thresholds)]
        missed = [np.isinf(self.column(goal, 0)) for goal in goals]
        return np.any([*missed, self.column("converged", 1) == 0], axis=0)

    def column(self, name: str, missing: float = math.inf) -> np.ndarray:
        """One value for each seed. A failed run has `missing`, so that it counts as the worst."""
        return np.array([missing if x.get(name) is None else x[name] for x in self.rows], float)


@dataclass(frozen=True)
class Study:
    """The runs in a study's folder, by config."""

    folder: Path
    groups: dict[str, Group]  # The first is the baseline.
    without_results: dict[str, Group]  # Configs that have no row.

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Every run in `folder` that has finished or failed."""
        entries = Manifest.read(Path(folder)).configs
        labels = _labels(list(entries))
        groups = [_group(Path(folder), name, labels[name], x) for name, x in entries.items()]
        empty = {x.name: x for x in groups if not x.rows}
        return cls(Path(folder), {x.name: x for x in groups if x.rows}, empty)

    @property
    def omissions(self) -> list[str]:
        """A sentence on each run or config in the folder that the results leave out."""
        groups = [*self.groups.values(), *self.without_results.values()]
        return [
            f"{group.name}/seed_{seed} is left out, since it was continued with "
            f"{', '.join(f'{key} {value}' for key, value in changes.items())}. Move it out of "
            "the study, and the same command trains that seed like the others."
            for group in groups
            for seed, changes in group.extended.items()
        ] + [f"{name} has no finished run yet." for name in self.without_results]

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row for group in self.groups.values() for row in group.rows]

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for group in self.groups.values() for row in group.failed]

    @cached_property
    def tables(self) -> list["Table"]:
        from vrail_pl.study.comparison import compare

        return compare(list(self.groups.values()))

    @cached_property
    def conclusion(self) -> "Conclusion":
        from vrail_pl.study.conclusion import conclude

        return conclude(list(self.groups.values()))

    def to_csv(self) -> str:
        rows = self.rows + [
            {"config": group.name, "seed": seed, "status": "extended"}
            for group in [*self.groups.values(), *self.without_results.values()]
            for seed in group.extended
        ]
        header = [*dict.fromkeys(key for row in rows for key in row if key != "error"), "error"]
        return csv_text(header, ([row.get(key) for key in header] for row in rows))


def greedy_curve(summary: dict[str, Any]) -> np.ndarray:
    """[2, points]: the steps and mean return of each evaluation, ending with the final policy's."""
    returns = {x["env_steps"]: x["mean"] for x in summary["evaluations"]}
    if final := summary["greedy_return"]:
        returns[summary["env_steps"]] = final["mean"]
    return np.array([list(returns), list(returns.values())], float)


def _labels(folders: list[str]) -> dict[str, str]:
    """A grid's folders are named like `quad,agent.n_step=3`. The parts that all share go."""
    parts = {name: re.split(r",(?=[\w.]+=)", name) for name in folders}
    shared = set.intersection(*map(set, parts.values())) if parts else set()
    return {
        name: ", ".join(x for x in own if x not in shared) or name for name, own in parts.items()
    }


def _group(study: Path, name: str, label: str, entry: Entry) -> Group:
    found = (re.fullmatch(r"seed_(0|[1-9][0-9]*)", x.name) for x in (study / name).glob("*"))
    group = Group(study, name, label, entry.settings, [])
    for seed in sorted(int(match[1]) for match in found if match):
        if changes := entry.changes_in(run_folder(study, name, seed)):
            group.extended[seed] = changes
        elif row := _row(study, name, seed, entry.settings):
            group.rows.append(row)
    return group


def _row(study: Path, name: str, seed: int, settings: dict[str, Any]) -> dict[str, Any] | None:
    folder, row = run_folder(study, name, seed), {"config": name, "seed": seed}
    if (path := folder / names.SUMMARY).exists():
        try:
            measures = _measures(json.loads(path.read_bytes()), settings)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Delete it to finish that run again.") from error
        return {**row, "status": "done", **measures}
    if (path := folder / ERROR).exists():
        cause = path.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
        return {**row, "status": "failed", "error": cause}
    return None


def _measures(summary: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Infinite for what never happened, and None for what was not measured."""
    crossings, solved, greedy = summary["crossings"], summary["solved_at"], summary["greedy_return"]
    never = None if settings["evaluation.solved_return"] is None else math.inf
    uncrossed = math.inf if summary["episodes"] >= settings["loop.window"] else None
    return {
        **{f"crossing_{level}": at or uncrossed for level, at in crossings.items()},
        **{column: solved[key] if solved else never for column, key in _SOLVED.items()},
        "greedy_return": greedy and greedy["mean"],
        "greedy_cut_off": greedy and greedy.get("cut_off"),
        **{key: summary[key] for key in _COPIED},
    }
