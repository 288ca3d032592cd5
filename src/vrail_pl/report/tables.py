"""Effects as rows, for CSV, W&B and the page."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vrail_pl.explain.effects import Effects


class EffectRow(NamedTuple):
    effect: str
    kind: str
    value: float
    low: float | None
    high: float | None
    states: int
    few_states: bool
    extrapolated: bool

    @property
    def caution(self) -> str:
        return " (few states)" if self.few_states else " (extrapolated)" * self.extrapolated


def effect_rows(effects: Effects, indices: Iterable[int]) -> Iterator[EffectRow]:
    thin = effects.is_thin
    for index in indices:
        value = float(effects.values[index])
        margin = None if effects.margins is None else float(effects.margins[index])
        low, high = (None, None) if margin is None else (value - margin, value + margin)
        support = (
            int(effects.states[index]),
            bool(thin[index]),
            bool(effects.is_extrapolated[index]),
        )
        yield EffectRow(effects.name(index), effects.kind(index), value, low, high, *support)
