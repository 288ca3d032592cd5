"""Colours and numbers, the same in pictures, pages and the terminal."""

import math

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
POSITIVE, NEGATIVE = COLOURS[:2]
GREY = "#8a8a8a"


def number(value: float, span: float | None = None) -> str:
    """To three significant digits, of the `span` that it lies in if one is given."""
    if not math.isfinite(value):
        return "–"
    size = span or abs(value)
    if size and not 1e-5 <= size < 1e15:
        return f"{value:.3g}".replace("-", "−")
    decimals = max(0, 2 - math.floor(math.log10(size))) if size else 0
    text = f"{round(value, decimals) + 0.0:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "−")


def signed(value: float) -> str:
    return "+" * bool(value > 0) + number(value)
