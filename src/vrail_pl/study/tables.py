"""Tables of text, and how numbers are written in them."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from vrail_pl.study import statistics
from vrail_pl.study.statistics import Estimate

NOT_MEASURED = "-"


class Table(NamedTuple):
    """Cells of text, for the terminal and for pages."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]

    def without_empty_columns(self) -> Self:
        kept = [i for i in range(len(self.header)) if any(x[i] != NOT_MEASURED for x in self.rows)]
        header, *rows = ([row[i] for i in kept] for row in [self.header, *self.rows])
        return self._replace(header=header, rows=rows)


def number(value: float) -> str:
    """Whole from 100 up, and otherwise to three digits."""
    if math.isnan(value):
        return "unknown"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_interval(estimate: Estimate, show: Callable[[float], str] = number) -> str:
    """Such as `3 [2, 5]`."""
    value, low, high = estimate
    if low is None or high is None or (low == high and math.isinf(low)):
        return show(value)
    return f"{show(value)} [{show(low)}, {show(high)}]"


def count(flags: np.ndarray) -> str:
    """How many of `flags` are true, with Wilson's interval."""
    _, low, high = statistics.share(int(flags.sum()), len(flags))
    return f"{flags.sum()}/{len(flags)} [{low:.0%}, {high:.0%}]"
