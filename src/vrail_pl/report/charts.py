"""Charts for pages, as SVG and HTML. They take any width, and show values on hover and by keyboard.

All text is real text, so the browser draws any script. `page.html` has the styles and the script.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from vrail_pl._utils.text import printable
from vrail_pl.report.page import TEMPLATES, environment
from vrail_pl.report.style import COLOURS, GREY, number

_DASHES = ("", "7 4", "2 3")
_MOST_READOUTS = 200


class Line(NamedTuple):
    """One series of a `line_chart`. NaN leaves a point out.

    Args:
        x: Ascending, unless the style is "dots".
        y: One for each x.
        name: For the legend and the hover text.
        low: With `high`, the edges of a band.
        high: See `low`.
        colour: By default the palette's next, or grey for a faint line.
        style: "line", "dots", or "faint" for one of many, which has no legend or hover text.
    """

    x: ArrayLike
    y: ArrayLike
    name: str = ""
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    colour: str | None = None
    style: str = "line"


class _Scale:
    """From numbers to thousandths of an axis."""

    def __init__(self, values: Sequence[Any], margin: float, linear_within: float | None) -> None:
        self.within = linear_within
        known = np.concatenate([np.zeros(0), *(np.ravel(x) for x in values)])
        known = known[np.isfinite(known)]
        self.least = float(known.min()) if len(known) else 0.0
        self.most = float(known.max()) if len(known) else 0.0
        if self.least == self.most:
            self.least, self.most = self.least - 1, self.most + 1
        low, high = self._warped(np.array([self.least, self.most]))
        self._low, self._span = low - margin * (high - low), (1 + 2 * margin) * (high - low)

    def __call__(self, values: ArrayLike) -> np.ndarray:
        return 1000 * (self._warped(np.asarray(values, float)) - self._low) / self._span

    def ticks(self, most_characters: int = 1000) -> list[tuple[float, str]]:
        """Round numbers, each with its place in percent."""
        span = self.most - self.least
        if self.within:
            powers = 10.0 ** np.arange(math.ceil(math.log10(self.within)), 16)
            marks = np.concatenate([-powers, [0], powers])
        else:
            unit = 10 ** math.floor(math.log10(span / 5))
            step = unit * next(x for x in (1, 2, 5, 10) if span / (unit * x) <= 5.5)
            marks = step * (math.floor(self.least / step) + np.arange(8))
        places = self(marks) / 10
        shown = [(round(p, 1), x) for p, x in zip(places, marks, strict=True) if 0 <= p <= 100]
        labelled = [(place, number(x, None if self.within else span)) for place, x in shown]
        return labelled[:: 1 + sum(len(text) for _, text in labelled) // most_characters]

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.within) if self.within else values


def line_chart(
    lines: Sequence[Line],
    *,
    title: str,
    x_label: str = "",
    y_label: str = "",
    levels: Sequence[float] = (),
    y_range: Sequence[float] = (),
    x_range: Sequence[float] = (),
    histogram: tuple[np.ndarray, np.ndarray] | None = None,
    linear_within: float | None = None,
    whole_bands: bool = True,
    note: str = "",
) -> Markup:
    """Lines with bands.

    Args:
        lines: The series.
        title: The caption.
        x_label: Under the x axis.
        y_label: Over the y axis.
        levels: Heights of dotted lines.
        y_range: Values that the y axis must hold, so that panels can share a scale.
        x_range: Likewise for the x axis.
        histogram: Counts and their edges, drawn along the bottom.
        linear_within: Make the y axis logarithmic beyond plus or minus this.
        whole_bands: Whether the y axis grows to hold the bands, or cuts them off.
        note: Shown where the hover text is, until there is one.
    """
    edges = [line.y for line in lines]
    edges += [x for line in lines for x in (line.low, line.high) if x is not None and whole_bands]
    across = _Scale([*(line.x for line in lines), x_range], 0.0, None)
    up = _Scale([*edges, levels, y_range], 0.05, linear_within)

    def points(x: ArrayLike, y: ArrayLike) -> list[str]:
        pairs = zip(across(x).tolist(), up(y).clip(0, 1000).tolist(), strict=True)
        return [f"{a:.0f} {1000 - b:.0f}" for a, b in pairs if math.isfinite(a + b)]

    drawn, strong = [], [line for line in lines if line.style != "faint"]
    for place, line in enumerate([*strong, *(x for x in lines if x.style == "faint")]):
        own, band = points(line.x, line.y), []
        if line.low is not None and line.high is not None:
            band = points(line.x, line.low) + points(line.x, line.high)[::-1]
        is_dots, is_faint = line.style == "dots" or len(own) == 1, line.style == "faint"
        drawn.append(
            {
                "name": "" if is_faint else line.name,
                "style": "dots" if is_dots and not is_faint else line.style,
                "path": "".join(f"M{x}h0" for x in own) if is_dots else _path(own),
                "band": _path(band),
                "colour": line.colour or (GREY if is_faint else COLOURS[place % len(COLOURS)]),
                "dashes": "" if is_faint else _DASHES[place // len(COLOURS) % len(_DASHES)],
            }
        )
    bars = ""
    if histogram is not None:
        counts, sides = histogram[0], across(histogram[1])
        tops = 1000 - np.ceil(200 * counts / counts.max())
        steps = "".join(f"V{top:.0f}H{x:.0f}" for top, x in zip(tops, sides[1:], strict=True))
        bars = f"M{sides[0]:.0f} 1000{steps}V1000Z"
    return _macros().lines(
        title=title,
        x_label=x_label,
        y_label=y_label,
        lines=drawn,
        histogram=bars,
        levels=[f"{1000 - y:.0f}" for y in up(levels)],
        x_ticks=across.ticks(most_characters=26),
        y_ticks=up.ticks(),
        readouts=json.dumps(_readouts(strong, across, x_label), ensure_ascii=False),
        note=note,
    )


def bar_chart(
    labels: Sequence[str],
    values: ArrayLike,
    *,
    title: str,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    value_range: Sequence[float] = (),
    hints: Sequence[str] | None = None,
    note: str = "",
) -> Markup:
    """Bars from zero, each with its whole label and its value.

    Args:
        labels: One for each bar, from the top down.
        values: NaN gives no bar.
        title: The caption.
        low: With `high`, the ends of whiskers.
        high: See `low`.
        value_range: Values that the scale must hold, so that panels can share it.
        hints: More hover text for each bar.
        note: Shown where the hover text is, until there is one.
    """
    values = np.asarray(values, float)
    low, high = (np.full(len(values), np.nan) if x is None else np.asarray(x) for x in (low, high))
    scale = _Scale([values, low, high, value_range, [0]], 0.0, None)

    def extent(*ends: float) -> str | None:
        left, right = np.sort(scale(ends)) / 10
        return f"left:{left:.1f}%;width:{right - left:.1f}%" if np.isfinite(ends).all() else None

    rows = [
        {
            "label": label,
            "value": number(value),
            "sign": "negative" if value < 0 else "positive",
            "bar": extent(0, value),
            "whisker": extent(least, most),
            "readout": f"{label}: {_with_band(value, least, most)}{hint and ', '}{hint}",
        }
        for label, value, least, most, hint in zip(
            labels, values, low, high, hints or [""] * len(values), strict=True
        )
    ]
    return _macros().bars(title=title, rows=rows, zero=round(scale(0).item() / 10, 1), note=note)


def heatmap(
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    title: str,
    row_name: str = "",
    column_name: str = "",
    hints: Mapping[tuple[int, int], str] | None = None,
    note: str = "",
) -> Markup:
    """A matrix, blue above zero and orange below.

    Args:
        values: [rows, columns]. NaN is a hatched cell.
        rows: Their labels, from the top down.
        columns: Their labels.
        title: The caption.
        row_name: What the rows are of.
        column_name: What the columns are of.
        hints: More hover text, by row and column.
        note: Shown where the hover text is, until there is one.
    """
    limit = float(np.nan_to_num(np.abs(values)).max(initial=0)) or 1.0

    def cell(i: int, j: int) -> tuple[str | None, str]:
        value, hint = values[i, j], (hints or {}).get((i, j))
        where = f"{row_name} {rows[i]}, {column_name} {columns[j]}".replace("  ", " ").strip()
        colour = None
        if np.isfinite(value):
            colour = f"{COLOURS[int(value < 0)]}{round(255 * abs(value) / limit):02x}"
        return colour, f"{where}: {', '.join(filter(None, [colour and number(value), hint]))}"

    return _macros().matrix(
        title=title,
        rows=[(label, [cell(i, j) for j in range(len(columns))]) for i, label in enumerate(rows)],
        columns=columns,
        is_upright=sum(map(len, columns)) > 28 and max(map(len, columns)) > 2,
        row_name=row_name,
        column_name=column_name,
        limit=number(limit),
        note=note,
    )


def _macros() -> Any:
    return environment(TEMPLATES).get_template("charts.html").module


def _path(points: Sequence[str]) -> str:
    return f"M{'L'.join(points)}" if points else ""


def _with_band(value: float, low: float, high: float) -> str:
    return number(value) + f" ({number(low)} to {number(high)})" * math.isfinite(low + high)


def _readouts(lines: Sequence[Line], across: _Scale, x_label: str) -> list[tuple[float, str]]:
    """The hover text at each of some places along the x axis, in percent."""
    lines = [line for line in lines if np.size(line.x)]
    xs = np.unique(np.concatenate([np.zeros(0), *(np.ravel(line.x) for line in lines)]))
    xs = xs[np.unique(np.linspace(0, len(xs) - 1, min(len(xs), _MOST_READOUTS)).astype(int))]
    texts = [[f"{x_label} {number(x, across.most - across.least)}".strip()] for x in xs]
    for line in lines:
        order = np.argsort(line.x, kind="stable")
        own, unknown = np.asarray(line.x)[order], np.full(len(order), np.nan)
        series = (unknown if y is None else np.asarray(y) for y in (line.y, line.low, line.high))
        at = [np.interp(xs, own, y[order], np.nan, np.nan) for y in series]
        for text, value, low, high in zip(texts, *at, strict=True):
            if math.isfinite(value):
                text.append(f"{line.name} {_with_band(value, low, high)}".strip())
    return [
        (round(place / 10, 1), printable(f"{text[0]}: {'; '.join(text[1:])}"))
        for place, text in zip(across(xs).tolist(), texts, strict=True)
    ]
