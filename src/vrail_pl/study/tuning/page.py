"""`tuning.html`: the conclusion of a search, and which settings mattered."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial
from scipy import stats

from vrail_pl.config.storing import without_folders
from vrail_pl.report.charts import bar_chart
from vrail_pl.report.page import render_page
from vrail_pl.study.curves import greedy_chart
from vrail_pl.study.manifest import Settings
from vrail_pl.study.report import TEMPLATES
from vrail_pl.study.tables import NOT_MEASURED, Table, number
from vrail_pl.study.tuning.confirmation import SIDES, Confirmation
from vrail_pl.study.tuning.search import RUNGS, finished_trials, standing
from vrail_pl.study.tuning.stages import Tuner

_BINS = 4
_MOST_LISTED = 200


class Influence(NamedTuple):
    """How the trials' ranks, from 0 for the worst to 100, vary with one setting."""

    key: str
    share: float  # Of the ranks' variance, beyond what chance would explain.
    shifts: dict[str, np.ndarray]  # The trials' ranks less the mean, by value or range of values.

    def chart(self) -> Markup:
        means = [x.mean() if len(x) else np.nan for x in self.shifts.values()]
        hints = [f"{len(x)} trial{'s' * (len(x) != 1)}" for x in self.shifts.values()]
        return bar_chart(
            list(self.shifts), means, title=self.key, value_range=(-30, 30), hints=hints
        )


def influences(trials: Sequence[FrozenTrial]) -> list[Influence]:
    """Largest first. Pruned trials count, where Optuna's importances would see only the others.

    The search tries good values together, so each setting is credited only with what the larger
    ones leave unexplained.
    """
    if not trials:
        return []
    places = sorted({standing(trial) for trial in trials})
    ranks = stats.rankdata([places.index(standing(trial)) for trial in trials])
    left = 100 * (ranks - ranks.mean()) / len(trials)
    total, found = float(left @ left) or 1.0, []
    groups = {key: _by_value(key, trials) for key in trials[0].params}

    def explained(key: str) -> float:
        tried = [left[rows] for rows in groups[key].values() if len(rows)]
        between = sum(len(x) * x.mean() ** 2 for x in tried)
        by_chance = (len(tried) - 1) * (left @ left) / max(1, len(trials) - 1)
        return max(0.0, float(between - by_chance)) / total

    while groups:
        share = explained(key := max(groups, key=explained))
        rows_of = groups.pop(key)
        found.append(Influence(key, share, {label: left[rows] for label, rows in rows_of.items()}))
        for rows in filter(len, rows_of.values()):
            left[rows] -= left[rows].mean()
    return sorted(found, key=lambda x: -x.share)


def _by_value(key: str, trials: Sequence[FrozenTrial]) -> dict[str, np.ndarray]:
    """The places in `trials` of each value, or of each quarter of a range."""
    values, distribution = np.array([x.params[key] for x in trials]), trials[0].distributions[key]
    if isinstance(distribution, CategoricalDistribution):
        choices = sorted(map(str, distribution.choices), key=_order)
        return {_shown(json.loads(x)): np.flatnonzero(values == x) for x in choices}
    parts = np.array_split(distinct := np.unique(values), min(_BINS, len(distinct)))
    labels = (" to ".join(dict.fromkeys(map(number, part[[0, -1]]))) for part in parts)
    return {x: np.flatnonzero(np.isin(values, part)) for x, part in zip(labels, parts, strict=True)}


def tuning_page(
    tuner: Tuner, confirmation: Confirmation | None, proposed: Settings, conclusion: str
) -> str:
    """The page, as HTML. `proposed` is the search's best, whether or not it was confirmed."""
    trials = finished_trials(tuner.study)
    ranked = influences(trials)
    return render_page(
        TEMPLATES / "tuning.html",
        title=f"Tuning: {tuner.config.env.name}",
        conclusion=conclusion,
        confirmation=confirmation,
        proposed={key: _shown(value) for key, value in proposed.items()},
        tuner=tuner,
        count=len(trials),
        curves=confirmation and _curves(confirmation),
        importance=bar_chart(
            [x.key for x in ranked],
            [100 * x.share for x in ranked],
            title="Percent of the differences between trials that each setting accounts for",
            value_range=(0, 100),
        ),
        influences=ranked,
        trials=_trials_table(tuner, trials),
    )


def _curves(confirmation: Confirmation) -> Markup:
    curves = ([np.array([x.steps, x.returns]) for x in runs if x] for runs in confirmation)
    return greedy_chart(dict(zip(SIDES, curves, strict=True)))


def _trials_table(tuner: Tuner, trials: Sequence[FrozenTrial]) -> Table:
    rows = []
    for trial in trials[:_MOST_LISTED]:
        (rung, score), error = standing(trial), trial.user_attrs.get("error")
        values = tuner.space.settings(trial.params)
        steps = number(tuner.steps * rung / RUNGS[-1])
        outcome = [NOT_MEASURED] * 2 if error else [steps, number(score)]
        shown = [_shown(values[key]) for key in tuner.space.distributions]
        rows.append([str(trial.number), *outcome, *shown, error or NOT_MEASURED])
    note = "Best first. A trial with fewer steps was pruned, and its score is of those steps."
    note += f" These are the best {_MOST_LISTED}." * (len(trials) > _MOST_LISTED)
    header = ["Trial", "Steps", "Score", *tuner.space.distributions, "Failure"]
    return Table("The trials", note, header, rows).without_empty_columns()


def _shown(value: Any) -> str:
    return (
        f"{value:.4g}"
        if isinstance(value, float)
        else json.dumps(without_folders(value), ensure_ascii=False)
    )


def _order(choice: Any) -> tuple[float, int, str]:
    value = json.loads(choice)
    return value if isinstance(value, int | float) else 0, len(choice), choice
