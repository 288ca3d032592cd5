"""One explanation from those of many seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vrail_pl._utils.averages import margin_of
from vrail_pl._utils.errors import InputError
from vrail_pl.explain.findings import Agreement, Effect, Findings
from vrail_pl.explain.subgoals import LEAST_SHARE, Subgoal
from vrail_pl.shaping.terms import Place, Term, corners


def pool(example: Findings, runs: Sequence[Findings]) -> Findings:
    """`example`, with the mean of the runs' effects and subgoals in place of its own.

    A run that did not find an effect counts as zero. Bands are Student's t intervals over the runs.
    """
    if any([f.name for f in run.features] != [f.name for f in example.features] for run in runs):
        raise InputError(f"The runs of {example.title} have different features.")
    curves, pairs = (_mean_effects([getattr(run, x) for run in runs]) for x in ("curves", "pairs"))
    subgoals = _mean_subgoals(runs)
    r2s = [run.r2 for run in runs if run.r2 is not None]
    return replace(
        example,
        states=sum(run.states for run in runs),
        baseline=float(np.mean([run.baseline for run in runs])),
        r2=float(np.mean(r2s)) if r2s else None,
        curves=curves,
        pairs=pairs,
        tied=runs[0].tied,
        subgoals=subgoals,
        agreement=Agreement(
            len(runs),
            sum(bool(run.curves) and run.curves[0].name == curves[0].name for run in runs),
            sum(
                x.name == top.name for run in runs for x in run.subgoals[:1] for top in subgoals[:1]
            ),
        ),
    )


def _mean_effects(runs: Sequence[Sequence[Effect]]) -> list[Effect]:
    by_name: dict[str, list[Effect]] = defaultdict(list)
    for effects in runs:
        for effect in effects:
            by_name[effect.name].append(effect)
    means = []
    for found in by_name.values():
        first, tables = found[0], np.zeros((len(runs), *found[0].term.table.shape))
        for table, effect in zip(tables, found, strict=False):
            table[:] = _on_knots_of(first.term, effect.term)
            table -= np.average(table, weights=first.visits)
        margins = None
        if len(runs) > 1 and tables.ndim == 2:
            margins = margin_of(tables.std(axis=0, ddof=1) / len(runs) ** 0.5, len(runs))
        means.append(
            first._replace(
                term=first.term._replace(table=tables.mean(axis=0)),
                importance=sum(effect.importance for effect in found) / len(runs),
                margins=first.margins if len(runs) == 1 else margins,
            )
        )
    return sorted(means, key=lambda effect: -effect.importance)


def _on_knots_of(wanted: Term, term: Term) -> np.ndarray:
    grid = np.meshgrid(*wanted.knots, indexing="ij")
    cells, shares = corners([Place.of(x.ravel(), k) for x, k in zip(grid, term.knots, strict=True)])
    return (term.table.ravel()[cells] * shares).sum(axis=1).reshape(wanted.table.shape)


def _mean_subgoals(runs: Sequence[Findings]) -> list[Subgoal]:
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for run in runs:
        for subgoal in run.subgoals:
            sums[subgoal.name] += subgoal.gain, subgoal.share
    means = (Subgoal(name, *(total / len(runs)).tolist()) for name, total in sums.items())
    return sorted((x for x in means if x.share >= LEAST_SHARE), key=lambda x: -x.gain)
