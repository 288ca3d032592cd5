"""From evidence to findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vrail_pl._utils.averages import r_squared
from vrail_pl.estimators.design import Sample
from vrail_pl.explain.evidence import Episode, Visits
from vrail_pl.explain.findings import Effect, Findings, Learning, Score, Story, TiedGroup
from vrail_pl.explain.fitting import fit_terms
from vrail_pl.explain.playing import Playground
from vrail_pl.explain.policy import Preferences
from vrail_pl.explain.subgoals import Experiment, better_half, find_subgoals
from vrail_pl.features.feature import Features, category_counts

FEWEST_STATES = 10
_HELD_OUT_EVERY = 5
_ROUNDING = 1e-6


def explain_values(title: str, features: Features, visits: Visits, gamma: float) -> Findings:
    """Curves and pairs, fitted to four fifths of the episodes and scored on the rest."""
    visits = _valued(visits)
    values, worth = visits.values, visits.worth
    if len(worth) < FEWEST_STATES:
        note = f"Only {len(worth)} states have a value, and a fit needs {FEWEST_STATES}."
        ranges = np.zeros((2, len(features)))
        return Findings(title, features, ranges, len(worth), 0.0, gamma, notes=[note])
    ranges = np.array([values.min(axis=0), values.max(axis=0)], float)
    bare = Findings(title, features, ranges, len(worth), float(worth.mean()), gamma)
    groups = visits.groups()
    is_held_out = groups % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    seen = visits.rows(~is_held_out)
    if seen.worth.std() <= _ROUNDING * abs(bare.baseline):
        return replace(bare, notes=[f"Every visited state is worth {bare.baseline:.4g}."])
    sample = Sample(seen.values, category_counts(features))
    fit = fit_terms(sample, seen.worth, groups[~is_held_out])
    predicted = sum(
        (term(values[is_held_out]) for term in (*fit.curves, *fit.pairs)), np.array(fit.constant)
    )
    curves = [
        Effect.of(term, features, seen.values, margins)
        for term, margins in zip(fit.curves, fit.margins, strict=True)
    ]
    pairs = [Effect.of(term, features, seen.values) for term in fit.pairs]

    def tied(group: list[int]) -> TiedGroup:
        inside = (x for x in (*fit.curves, *fit.pairs) if set(x.features) <= set(group))
        total = sum((term(seen.values) for term in inside), np.zeros(1))
        return TiedGroup([features[position].name for position in group], float(total.std()))

    return replace(
        bare,
        baseline=fit.constant,
        r2=r_squared(predicted, worth[is_held_out]),
        curves=sorted(curves, key=lambda effect: -effect.importance),
        pairs=sorted(pairs, key=lambda effect: -effect.importance),
        tied=list(map(tied, fit.tied)),
        is_crowded=fit.is_crowded,
    )


def with_subgoals(
    found: Findings,
    visits: Visits,
    episodes: Sequence[Episode],
    others: Sequence[Episode] = (),
    experiment: Experiment | None = None,
) -> Findings:
    """Only an agent that has learned, and whose values the fit follows, has any."""
    if found.has_failed or (found.learning and not found.learning.has_learned):
        return found
    successes = better_half(episodes)
    subgoals = find_subgoals(found.features, _valued(visits), successes, others, experiment)
    return replace(found, subgoals=subgoals)


def with_preferences(found: Findings, visits: Visits) -> Findings:
    """Fitted to recorded choices alone, where there is no environment to play in."""
    curves, both = (Preferences.fitted(found.features, visits, pairs=x) for x in (False, True))
    return replace(found, preferences=both, curve_preferences=curves)


def explain_play(
    title: str, playground: Playground, judge: Callable[[Score, Score], Learning]
) -> Findings:
    """`judge` says from the scores of the agent and of random play whether it has learned."""
    task, gamma = playground.player.task, playground.subject.gamma
    own, random = playground.agent(), playground.random()
    has_values = not np.isnan(own.visits[0].worth).any()
    noisy = playground.with_mistakes() if has_values else playground.after_mistakes()
    visits = Visits.joined(noisy.visits)
    found = explain_values(title, task.features, visits, gamma)
    scores = {"agent": Score.of(own.episodes), "random": Score.of(random.episodes)}
    found = replace(found, learning=judge(scores["agent"], scores["random"]))
    found = with_subgoals(
        found, visits, own.episodes, noisy.episodes, playground.depends_on_actions
    )

    curves, curves_return = playground.taught(visits, pairs=False)
    best, best_return = playground.taught(visits, pairs=True)
    scores["curves"] = Score.of(playground.test(curves, len(own.episodes)).episodes)
    if best_return < curves_return:
        best, scores["explanation"] = curves, scores["curves"]
    else:
        scores["explanation"] = Score.of(playground.test(best, len(own.episodes)).episodes)

    notes = list(found.notes)
    if not has_values:
        notes.append(
            f"The agent has no values, so they are its own returns, discounted by {gamma:g}. "
            "Past a time limit, an episode's mean reward is taken to go on."
        )
    if playground.was_hurried:
        notes.append("Play is slow, so there was less of it than was asked for.")
    return replace(
        found,
        scores=scores,
        preferences=best,
        curve_preferences=curves,
        story=Story(own.episodes[0], own.visits[0]),
        notes=notes,
    )


def _valued(visits: Visits) -> Visits:
    return visits.rows(np.isfinite(visits.worth)).sample()
