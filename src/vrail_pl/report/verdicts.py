"""Findings in plain sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vrail_pl._utils.errors import listing
from vrail_pl.explain.findings import Effect, Findings, Score
from vrail_pl.report.style import number, signed

CAVEAT = "This describes what the agent values and does, not what causes reward."
PLAYERS = {
    "agent": "The agent",
    "explanation": "The explanation",
    "curves": "Its curves alone",
    "random": "Random play",
}
_GOOD_R2, _GOOD_SHARE, _POOR_SHARE = 0.7, 0.9, 0.5
_NAMED = 3
_TONES = {"solved": "good", "learned": "good", "not_learned": "bad", "unclear": ""}


class Verdict(NamedTuple):
    question: str
    answer: str
    tone: str = ""  # good, bad or neither


def verdicts(found: Findings) -> list[Verdict]:
    """What a reader wants to know first."""
    said = [_trust(found), _what_matters(found)]
    if learning := found.learning:
        said.insert(0, Verdict("Did the agent learn?", learning.text, _TONES[learning.outcome]))
    if found.subgoals:
        named = (f"{x.name} ({signed(x.gain)})" for x in found.subgoals[:_NAMED])
        said.append(Verdict("What does it aim for?", f"{'; '.join(named)}."))
    if (agreement := found.agreement) and agreement.runs > 1 and not found.has_failed:
        answer = f"{agreement.same_top_feature} of {agreement.runs} have the same top feature"
        answer += f", and {agreement.same_top_subgoal} the same top subgoal" * bool(found.subgoals)
        said.append(Verdict("Do the runs agree?", f"{answer}."))
    return said


def share_of_the_way(scores: dict[str, Score], player: str = "explanation") -> float | None:
    """From random play's return to the agent's. None unless the agent is ahead."""
    if not scores or (lead := scores["agent"].mean - scores["random"].mean) <= 0:
        return None
    return (scores[player].mean - scores["random"].mean) / lead


def episodes_of(score: Score) -> str:
    count = len(score.returns)
    return f"{count} episode{'s' * (count != 1)}" + f", {score.cut_off} cut off" * bool(
        score.cut_off
    )


def remarks(found: Findings) -> list[str]:
    """On the features that the ranking does not show by themselves."""
    said = [
        f"{_together(group.names)} are tied: each nearly decides another. Together their "
        f"importance is {number(group.importance)}; how it is split among them means little."
        for group in found.tied
        if group.importance
    ]
    own = {effect.term.features[0] for effect in found.curves}
    paired = {position for effect in found.pairs for position in effect.term.features}
    grouped = {name for group in found.tied if group.importance for name in group.names}
    rest = [(i, x.name) for i, x in enumerate(found.features) if i not in own]
    if names := [name for position, name in rest if position in paired]:
        said.append(f"With an effect only in pairs: {listing(names)}.")
    if names := [name for position, name in rest if position not in paired and name not in grouped]:
        opening = "Weaker, and left out for lack of room" if found.is_crowded else "No effect found"
        said.append(f"{opening}: {listing(names)}.")
    return said


def shape(found: Findings, effect: Effect) -> str:
    """Which way a feature is better, where all but the rarest states lie."""
    (x, y), visits = found.curve(effect.name), effect.visits
    if found.features[effect.term.features[0]].labels:
        return f"best when {x[np.where(visits > 0, y, -np.inf).argmax()]}"
    below = np.cumsum(visits) / visits.sum()
    is_usual = (below > 0.005) & (below - visits / visits.sum() < 0.995)
    x, y = x[is_usual], y[is_usual]
    span, notable = float(np.ptp(x)), 0.2 * np.ptp(y)
    peak, trough = y.max() - max(y[0], y[-1]), min(y[0], y[-1]) - y.min()
    if max(peak, trough) <= notable:
        return f"{'higher' if y[-1] > y[0] else 'lower'} is better"
    word, place = ("best", y.argmax()) if peak >= trough else ("worst", y.argmin())
    return f"{word} near {number(x[place], span)}"


def _trust(found: Findings) -> Verdict:
    share, scores = share_of_the_way(found.scores), found.scores
    if found.r2 is None:
        answer = "Its values cannot be explained: they do not vary, or there are too few."
    elif found.has_failed:
        answer = f"The fit to the values has failed: on unseen episodes its R² is {found.r2:.2f}."
    else:
        answer = f"On unseen episodes it gives {found.r2:.0%} of the variation in the values."
    if scores:
        answer += (
            f" Played as a policy, it earns {number(scores['explanation'].mean)}, where the agent "
            f"earns {number(scores['agent'].mean)} and random play {number(scores['random'].mean)}."
        )
        if cut_off := scores["agent"].cut_off + scores["explanation"].cut_off:
            answer += f" Of the first two's episodes, {cut_off} were cut off."
    plays_well = share is not None and share >= _GOOD_SHARE
    if found.has_failed:
        word, tone = ("Only for the actions.", "") if plays_well else ("No.", "bad")
    elif share is not None and share < _POOR_SHARE:
        word, tone = "Only for the values.", ""
    elif (found.r2 or 0) >= _GOOD_R2 and (plays_well or share is None):
        word, tone = "Yes.", "good"
    else:
        word, tone = "Partly.", ""
    return Verdict("Can the explanation be trusted?", f"{word} {answer}", tone)


def _what_matters(found: Findings) -> Verdict:
    question = "What matters most?"
    if found.has_failed:
        return Verdict(question, "Nothing is ranked, because the values could not be fitted.")
    ranked = [(x.importance, f"{_together(x.names)} (tied)") for x in found.tied if x.importance]
    groups = [set(group.names) for group in found.tied]
    for effect in (*found.curves, *found.pairs):
        names = [found.features[position].name for position in effect.term.features]
        if not any(set(names) <= group for group in groups):
            how = shape(found, effect) if len(names) == 1 else "as a pair"
            ranked.append((effect.importance, f"{_together(names)} ({how})"))
    named = [text for _, text in sorted(ranked, reverse=True)[:_NAMED]]
    return Verdict(question, f"{'; then '.join(named)}.")


def _together(names: Sequence[str]) -> str:
    return " and ".join(names) if len(names) <= 2 else listing(names, 5)
