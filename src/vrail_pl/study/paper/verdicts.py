"""Whether each of the paper's claims held, judged by the runs in a study."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from vrail_pl.study import statistics
from vrail_pl.study.measures import CROSSING
from vrail_pl.study.paper.experiments import LABELS, SCHEDULED
from vrail_pl.study.results import Group, Study
from vrail_pl.study.tables import count, with_interval

HELD, FAILED, NOT_FOUND = "Held", "Did not hold", "No measurable difference"
UNCLEAR, NOT_RUN = "Cannot tell", "Not run"
FEWEST_SEEDS = 10  # As many as the paper has.

_BY_DIRECTION = {1: HELD, 0: NOT_FOUND, -1: FAILED}


class Verdict(NamedTuple):
    """A claim, whether it held, and the figures that say so."""

    claim: str
    outcome: str
    evidence: str


class _Claim(NamedTuple):
    text: str
    experiment: str
    configs: tuple[str, ...]
    judge: Callable[..., tuple[str, str]]  # From those configs' runs to an outcome and evidence.


def verdicts(study: Study) -> Iterator[Verdict]:
    """One for each claim, whether or not its runs are there."""
    for text, experiment, configs, judge in _CLAIMS:
        if not set(configs) <= study.groups.keys():
            yield Verdict(text, NOT_RUN, f"It needs the experiment {experiment}.")
            continue
        groups = [study.groups[name] for name in configs]
        outcome, evidence = judge(*groups)
        if min(len(group.rows) for group in groups) < FEWEST_SEEDS:
            outcome, evidence = UNCLEAR, f"That takes {FEWEST_SEEDS} seeds. {evidence}"
        yield Verdict(text, outcome, evidence)


def _converged(group: Group) -> np.ndarray:
    return group.column("converged", 0) > 0


def _counts(*groups: Group) -> str:
    return f"Converged: {'; '.join(f'{LABELS[x.name]} {count(_converged(x))}' for x in groups)}."


def _fails_one_in_five(dqn: Group) -> tuple[str, str]:
    _, low, high = statistics.share(int(_converged(dqn).sum()), len(dqn.rows))
    return HELD if (low or 0) <= 0.8 <= (high or 1) else FAILED, _counts(dqn)


def _always_converges(group: Group) -> tuple[str, str]:
    return HELD if _converged(group).all() else FAILED, _counts(group)


def _some_converge_more(baseline: Group, *groups: Group) -> tuple[str, str]:
    confidence = 1 - 0.05 / len(groups)
    found = [statistics.more_often(_converged(x), _converged(baseline), confidence) for x in groups]
    return _BY_DIRECTION[max(found)], _counts(baseline, *groups)


def _crosses_sooner(group: Group, *others: Group) -> tuple[str, str]:
    if not all(CROSSING.applies(group, other) for other in others):
        return UNCLEAR, "The runs are too short to cross the highest threshold."
    chances = [CROSSING.chance(group, other) for other in others]
    evidence = "; ".join(
        f"{with_interval(chance, '{:.2f}'.format)} against {LABELS[other.name]}"
        for chance, other in zip(chances, others, strict=True)
    )
    outcome = _BY_DIRECTION[min(map(statistics.direction, chances))]
    return outcome, f"P(crosses sooner) is {evidence}."


def _as_fast(group: Group, other: Group) -> tuple[str, str]:
    outcome, evidence = _crosses_sooner(group, other)
    return {NOT_FOUND: HELD, UNCLEAR: UNCLEAR}.get(outcome, FAILED), evidence


def _rarely_solved(group: Group) -> tuple[str, str]:
    solved = np.isfinite(group.column("steps_to_solve"))
    return HELD if solved.mean() < 0.5 else FAILED, f"{LABELS[group.name]} solved {count(solved)}."


def _passenger_leads(linear: Group) -> tuple[str, str]:
    from vrail_pl.study.paper.weights import Weights

    if (weights := Weights.of(linear)) is None:
        return UNCLEAR, "No linear run has finished."
    top = weights.labels[weights.values.mean(axis=0).argmax()]
    if top == "P: T":
        return HELD, "It has the highest mean linear weight."
    return FAILED, f"The highest mean linear weight is that of {top}."


_CLAIMS = (
    _Claim(
        "DQN fails to converge on about one seed in five", "table1", ("dqn",), _fails_one_in_five
    ),
    _Claim("Linear VRAIL is about as fast as DQN", "table1", ("linear", "dqn"), _as_fast),
    _Claim(
        "VRAIL converges more reliably than DQN",
        "table1",
        ("dqn", "linear", "quad"),
        _some_converge_more,
    ),
    _Claim("Quadratic VRAIL is the fastest", "table1", ("quad", "dqn", "linear"), _crosses_sooner),
    _Claim(
        "Wall features make DQN converge every time", "figure1", ("dqn_walls",), _always_converges
    ),
    _Claim(
        "A frozen, pretrained potential speeds DQN up",
        "figure4",
        ("transfer", "dqn"),
        _crosses_sooner,
    ),
    _Claim(
        "The weights single out the passenger in the taxi", "figure5", ("linear",), _passenger_leads
    ),
    _Claim("VRAIL does not solve sparse Taxi", "sparse", ("sparse_linear",), _rarely_solved),
    _Claim(
        "A tanh bonus makes learning unstable",
        "bonuses",
        ("tanh_global", "dqn"),
        _some_converge_more,
    ),
    _Claim(
        "α schedules steady the bonus",
        "schedules",
        ("tanh_global", *SCHEDULED),
        _some_converge_more,
    ),
)
