"""Past observations as features.

A state's values are those of the current observation, then those of the one before, and so on.
Before an episode's first observation, that observation stands in for the past.
"""

from collections.abc import Sequence

from vrail_pl.features.feature import Feature


def past_name(name: str, lag: int | None) -> str:
    """The name of a feature as it was `lag` steps ago, such as `angle[t-1]`."""
    return f"{name}[t-{lag}]" if lag else name


def with_history(features: Sequence[Feature], history: int) -> list[Feature]:
    """`features`, followed by a copy of them for each of the `history - 1` steps before."""
    past = (
        feature.with_source(name=past_name(feature.original_name, lag), lag=lag).model_copy(
            update={"name": past_name(feature.name, lag)}
        )
        for lag in range(1, history)
        for feature in features
    )
    return [*features, *past]


def history_of(features: Sequence[Feature]) -> int:
    """How many observations these features span."""
    return 1 + max((feature.lag for feature in features), default=0)
