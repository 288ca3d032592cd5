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
_NOTABLE = 0.15  # a rise or fall, as a share of the largest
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
    groups = sorted((x for x in found.tied if x.importance), key=lambda x: -x.importance)
    said = []
    if groups:
        named = [f"{_together(x.names)} ({number(x.importance)})" for x in groups[:_NAMED]]
        rest_of = f"; and {len(groups) - _NAMED} smaller groups" * (len(groups) > _NAMED)
        said.append(
            f"Tied features, with their importance together: {'; '.join(named)}{rest_of}. Within "
            "a group each nearly decides another, so how they share the effect means little."
        )
    fitted = {effect.name for effect in found.curves}.union(*(group.names for group in groups))
    if names := [feature.name for feature in found.features if feature.name not in fitted]:
        opening = "Weaker, and left out for lack of room" if found.is_crowded else "No effect found"
        said.append(f"{opening}: {listing(names)}.")
    return said


def shape(found: Findings, effect: Effect) -> str:
    """Where a feature is best or worst, in a few words."""
    (x, y), visits = found.curve(effect.name), effect.visits
    if found.features[effect.term.features[0]].labels:
        return f"best when {x[np.where(visits > 0, y, -np.inf).argmax()]}"
    # Only what the band bears out counts, so a few rare states cannot speak for the feature.
    low, high = found.band(effect.name)
    if (rise := low.max() - high.min()) <= 0:
        return "no clear direction"
    peak, trough = _prominence(low, high), _prominence(-high, -low)
    span = 10 * float(x[-1] - x[0])  # Two digits are all that such a reading has.
    if max(peak, trough) <= _NOTABLE * rise:
        better, worse = x[low.argmax()], x[high.argmin()]
        if max(_prominence(y, y), _prominence(-y, -y)) > _NOTABLE * np.ptp(y):
            # The curve turns, and the band bears out only one of its sides.
            return f"better near {number(better, span)} than near {number(worse, span)}"
        return f"{'higher' if better > worse else 'lower'} is better"
    word, sure = ("best", low) if peak >= trough else ("worst", -high)
    first, last = x[sure >= sure.max() - _NOTABLE * max(peak, trough)][[0, -1]]
    if last - first > 0.4 * (x[-1] - x[0]):
        return f"{word} from {number(first, span)} to {number(last, span)}"
    return f"{word} near {number(x[sure.argmax()], span)}"


def _prominence(low: np.ndarray, high: np.ndarray) -> float:
    """How far a band's top surely stands above something on both sides of it."""
    top = int(low.argmax())
    return float(low[top] - max(high[: top + 1].min(), high[top:].min()))


def _trust(found: Findings) -> Verdict:
    share, scores = share_of_the_way(found.scores), found.scores
    if found.r2 is None:
        answer = "Its values cannot be explained: they do not vary, or there are too few."
    elif found.has_failed:
        answer = f"The fit to the values has failed: on unseen episodes its R² is {found.r2:.2f}."
    else:
        answer = f"On unseen episodes it gives {found.r2:.0%} of the variation in the values."
    if scores:
        own, agents = (number(scores[player].mean) for player in ("explanation", "agent"))
        count = len(scores["agent"].returns)
        answer += f" Played as a policy, it earns {own} where the agent earns {agents}"
        answer += f" ({count} new episode{'s' * (count > 1)})."
        if cut_off := scores["agent"].cut_off + scores["explanation"].cut_off:
            answer += f" Of their episodes, {cut_off} were cut off."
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
    ranked = []
    for group in found.tied:
        # One feature may carry nearly all of its group's effect.
        leader = next((x for x in found.curves if x.name in group.names), None)
        leads = leader and leader.importance > 0.8 * group.importance
        how = f"; {leader.name}: {shape(found, leader)}" if leader and leads else ""
        ranked += [(group.importance, f"{_together(group.names)} (tied{how})")] * bool(
            group.importance
        )
    groups = [set(group.names) for group in found.tied]
    for effect in (*found.curves, *found.pairs):
        names = [found.features[position].name for position in effect.term.features]
        if not any(set(names) <= group for group in groups):
            how = shape(found, effect) if len(names) == 1 else "as a pair"
            ranked.append((effect.importance, f"{_together(names)} ({how})"))
    named = [text for _, text in sorted(ranked, reverse=True)[:_NAMED]]
    return Verdict(question, f"{'; then '.join(named)}.")


def _together(names: Sequence[str]) -> str:
    return " and ".join(names) if len(names) <= 2 else listing(names, 3)
