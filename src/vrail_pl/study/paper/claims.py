"""Each experiment's table and figures, with the paper's numbers beside ours."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from vrail_pl.study import comparison, statistics
from vrail_pl.study.curves import Curves, seeds_charts
from vrail_pl.study.measures import CROSSING
from vrail_pl.study.paper.experiments import EXPERIMENTS, LABELS
from vrail_pl.study.paper.figures import seeds_plot
from vrail_pl.study.results import Group, Study
from vrail_pl.study.tables import NOT_MEASURED, Table, count, number, with_interval

TITLES = {
    "table1": "Table 1 and Figure 3: convergence and speed",
    "discount": "Plain DQN at the quadratic notebook's discount",
    "defaults": "Our defaults",
    "figure1": "Figure 1: wall features",
    "figure4": "Figure 4: a frozen, pretrained linear potential",
    "figure5": "Figure 5: the learned weights",
    "sparse": "Appendix C: sparse Taxi",
    "bonuses": "Appendix C: tanh bonuses",
    "schedules": "Appendix C: α schedules",
    "attention": "Appendix C: a self-attention estimator",
}
# As printed in arXiv:2506.16014.
PAPER_CROSSINGS = {
    "dqn": (600.00, 612.17, 648.17, 717.67),
    "linear": (614.17, 643.17, 652.50, 735.83),
    "quad": (538.17, 562.83, 594.33, 660.17),
}
PAPER_CONVERGED = {
    "table1": {"dqn": "8/10", "linear": "10/10", "quad": "9/10"},
    "figure1": {"dqn": "8/10", "dqn_walls": "10/10"},
    "figure4": {"dqn": "4/5", "transfer": "5/5"},
}
_ALPHAS = (0.5, 1.0, 2.0)


class Section(NamedTuple):
    """One experiment's results."""

    title: str
    tables: list[Table]
    figures: dict[str, Figure]  # by the stem of a file
    charts: list[Markup]  # The same, for the page.
    gaps: Sequence[str] = ()  # Why a figure is missing.


def sections(study: Study) -> Iterator[Section]:
    """One for each experiment whose configs are in `study`."""
    for experiment, names in EXPERIMENTS.items():
        if not set(names) <= study.groups.keys():
            continue
        if experiment == "figure5":
            yield _weights(study.groups)
            continue
        # Figure 4 needs the linear runs only for their potentials.
        groups = [study.groups[x] for x in names if (experiment, x) != ("figure4", "linear")]
        tables = [_convergence(groups, experiment), _speed(groups)]
        tables += [_optimal_policies()] if experiment == "bonuses" else []
        curves = {LABELS[group.name]: Curves.of(group) for group in groups}
        stem = "figure3" if experiment == "table1" else experiment
        yield Section(TITLES[experiment], tables, {stem: seeds_plot(curves)}, seeds_charts(curves))


def _convergence(groups: Sequence[Group], experiment: str) -> Table:
    paper = PAPER_CONVERGED.get(experiment, {})
    crossings = PAPER_CROSSINGS if experiment == "table1" else {}
    rows = [
        [
            LABELS[group.name],
            comparison.converged(group),
            paper.get(group.name, NOT_MEASURED),
            "too few episodes"
            if group.too_short
            else _joined(
                statistics.trimmed_mean(group.column(f"crossing_{x}")) for x in group.thresholds
            ),
            _joined(crossings.get(group.name, ())),
        ]
        for group in groups
    ]
    return Table(
        "Convergence and crossings",
        f"Crossings are the episodes at which the moving average first exceeds "
        f"{', '.join(groups[0].thresholds)}: trimmed means, as in the paper's Table 1. "
        "Brackets are 95% intervals.",
        ["Variant", "Converged", "In the paper", "Crossings", "In the paper"],
        rows,
    ).without_empty_columns()


def _speed(groups: Sequence[Group]) -> Table:
    first = groups[0]

    def against_first(group: Group, measure: Callable[[Group, Group], str]) -> str:
        return NOT_MEASURED if group is first else measure(group, first)

    rows = [
        [
            LABELS[group.name],
            against_first(group, CROSSING.cell),
            comparison.solved(group),
            with_interval(statistics.median(group.column("steps_to_solve"))),
            against_first(group, comparison.steps_ratio),
        ]
        for group in groups
    ]
    return Table(
        "Against the first row",
        "P is the chance that a seed crosses the highest threshold before a seed of the first row. "
        "Steps are medians; a seed that never solves counts as ∞.",
        ["Variant", "P(crosses sooner)", "Solved", "Steps to solve", "Steps ratio"],
        rows,
    ).without_empty_columns()


def _joined(crossings: Iterable[float]) -> str:
    return " / ".join(map(number, crossings)) or NOT_MEASURED


def _optimal_policies() -> Table:
    from vrail_pl.study.paper.optimality import TaxiOptima

    optima = TaxiOptima()
    results = {
        "α tanh(wᵀx) as a bonus": [optima.with_bonus("global", x) for x in _ALPHAS],
        "α Σ tanh(wᵢxᵢ) as a bonus": [optima.with_bonus("elementwise", x) for x in _ALPHAS],
        "α tanh(wᵀx) as a potential": [optima.with_potential(x) for x in _ALPHAS],
    }
    return Table(
        "The optimal policy under each reward",
        "By value iteration, with w fitted to V*. Each cell is that policy's true return, and the "
        f"number of the {optima.reachable.sum()} states in which its action is no longer optimal.",
        ["Extra reward", *(f"α = {alpha:g}" for alpha in _ALPHAS)],
        [[name, *(f"{number(x)} ({n})" for x, n in row)] for name, row in results.items()],
    )


def _weights(groups: Mapping[str, Group]) -> Section:
    from vrail_pl.study.paper.weights import Weights

    linear, quadratic = Weights.of(groups["linear"]), Weights.of(groups["quad"], converged=True)
    rows, figures, charts, gaps = [], {}, [], []
    for name, weights in ("linear", linear), ("quad", quadratic):
        if weights is None:
            cause = "converged" if name == "quad" else "finished"
            gaps.append(f"{LABELS[name]} has no weights to show, since no seed has {cause}.")
            continue
        # A feature's share of W is its row and column; the paper points to those of P: T.
        values = weights.values
        sizes = values if values.ndim == 2 else values.mean(axis=1) + values.mean(axis=2)
        leaders = np.array(weights.labels)[sizes.argmax(axis=1)]
        r2 = statistics.median(groups[name].column("potential_r2", -np.inf))
        top = weights.labels[sizes.mean(axis=0).argmax()]
        rows.append([LABELS[name], top, "P: T", count(leaders == "P: T"), with_interval(r2)])
        figures[f"figure5-{name}"] = weights.plot()
        charts.append(weights.chart())
    table = Table(
        "The feature with the highest weight",
        "P: T is the passenger in the taxi. For W, a feature's weight is the mean of its row and "
        "column, over converged seeds. R² is against V*, as a median over all seeds.",
        ["Variant", "Highest", "In the paper", "Seeds where it is P: T", "R²"],
        rows,
    )
    return Section(TITLES["figure5"], [table], figures, charts, gaps)
