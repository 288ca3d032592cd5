"""An explanation in plain sentences."""

import numpy as np

from vrail_pl.explain.effects import FEW_STATES, NONE, Effects
from vrail_pl.explain.explanation import Explanation
from vrail_pl.explain.quality import Quality

CAVEAT = "Effects describe the value that the agent predicts, not what causes reward."
_SUBGOALS_NAMED, _EXTRAPOLATIONS_NAMED = 3, 2


def findings(explanation: Explanation) -> list[str]:
    """The doubts are not among these: they are shown before them."""
    effects, sentences = explanation.effects, []
    margins = 0 if effects.margins is None else effects.margins
    solid = ~effects.is_doubtful & (np.abs(effects.values) > margins)
    is_hedged = not solid[np.argmax(np.abs(effects.values) * ~effects.is_pair)]
    mains = effects.ranked(~effects.is_pair & solid)
    sentences += [
        f"{opening} {_describe(effects, index)}."
        for opening, index in zip(
            (f"The largest {'reliable ' * is_hedged}effect:", "Next:"), mains, strict=False
        )
    ]
    sentences += [
        f"The strongest reliable interaction: {effects.name(index)} together are worth "
        f"{_more_or_less(effects, index)} than their main effects add up to."
        for index in effects.ranked(effects.is_pair & solid)[:1]
    ]
    if subgoals := explanation.subgoals[:_SUBGOALS_NAMED]:
        listed = "; ".join(f"{x.name} ({x.gain:+.3g}, in {x.share:.0%} of them)" for x in subgoals)
        sentences.append(f"The most valuable lasting changes in successful episodes: {listed}.")
    else:
        sentences.append("No subgoal was found: no valuable change lasts in successful episodes.")
    if (agreement := explanation.agreement) and agreement.runs > 1:
        sentence = f"Of {agreement.runs} runs, {agreement.same_top_effect} have this top effect"
        if subgoals:
            sentence += f" and {agreement.same_top_subgoal} this top subgoal"
        if agreement.rank_correlation is not None:
            sentence += (
                f"; their main effects have rank correlation {agreement.rank_correlation:.2f}"
            )
        sentences.append(f"{sentence}.")
    if (visited := effects.among_visited) is not None:
        columns = np.flatnonzero((effects.is_extrapolated & ~effects.is_thin)[: len(visited)])
        gaps = np.abs(effects.values[columns] - visited[columns])
        sentences += [
            f"Do not rely on the effect of {effects.name(column)} ({effects.values[column]:+.3g}): "
            "it comes from mixtures of features that rarely or never occur. Among visited states "
            f"it is {visited[column]:+.3g}."
            for column in columns[np.argsort(-gaps)][:_EXTRAPOLATIONS_NAMED]
        ]
    if thin := np.count_nonzero(effects.is_thin):
        sentences.append(
            f"{thin:,} of {len(effects.values):,} effects rest on fewer than {FEW_STATES} visited "
            "states. They are marked, and ranked last."
        )
    return sentences


def quality_rows(quality: Quality) -> dict[str, str]:
    rows = {
        "the agent's own values, on visited states": (quality.own_values, ""),
        "the same, refitted and held out": (quality.held_out, "too few states"),
        "real discounted returns": (quality.returns, "returns do not vary, or are cut short"),
        "the exact V*": (quality.exact, "V* is not known"),
    }
    return {name: why if r2 is None else f"{r2:.2f}" for name, (r2, why) in rows.items()}


def interval_meaning(explanation: Explanation) -> str:
    if explanation.effects.margins is None:
        return (
            "There are no intervals: they need several runs, or a potential that can be refitted."
        )
    if explanation.agreement:
        return f"Intervals are 95% intervals of the mean over {explanation.agreement.runs} runs."
    return (
        "Intervals (95%) show how much an effect depends on which states it was fitted to. "
        "Another seed can differ by more."
    )


def _describe(effects: Effects, index: int) -> str:
    column, amount = effects.columns[effects.first[index]], _more_or_less(effects, index)
    if effects.second[index] != NONE:
        return f"extreme values of {column} are worth {amount} than a straight line would give"
    if any(feature.name == column and not feature.labels for feature in effects.features):
        return f"a state is worth {amount} for each standard deviation that {column} rises"
    return f"a state with {column} is worth {amount} than the average state"


def _more_or_less(effects: Effects, index: int) -> str:
    value = effects.values[index]
    margin = "" if effects.margins is None else f" ± {effects.margins[index]:.2g}"
    return f"{abs(value):.3g}{margin} {'more' if value > 0 else 'less'}"
