"""What all plots share. Figures are made without pyplot, so they need no screen and no closing."""

import io
import warnings
from collections.abc import Iterable

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vrail_pl._utils.text import printable, shortened
from vrail_pl.report.style import COLOURS as COLOURS
from vrail_pl.report.style import GREY as GREY
from vrail_pl.report.style import NEGATIVE as NEGATIVE
from vrail_pl.report.style import POSITIVE as POSITIVE

DIVERGING = "RdBu"  # Red for negative and blue for positive, like the bars.
FONT_SIZE = 9
_INCHES_A_CHARACTER = 0.078


def plain(text: str, most: int = 36) -> str:
    """`text` as Matplotlib must be given it to draw it as typed, not as a formula."""
    return shortened(printable(text), most).replace("$", r"\$")


def room_for(labels: Iterable[str]) -> float:
    """Roughly the inches that the longest of `labels` needs."""
    return 0.2 + _INCHES_A_CHARACTER * max(map(len, labels), default=0)


def new_axes(
    width: float,
    height: float,
    title: str,
    *,
    left: float = 0.8,
    right: float = 0.3,
    bottom: float = 0.55,
) -> tuple[Figure, Axes]:
    """Axes of this size in inches. Margins are given, as a layout engine doubles a plot's cost."""
    total_width, total_height = left + width + right, bottom + height + 0.4
    figure = Figure((total_width, total_height))
    axes = figure.add_axes(
        (left / total_width, bottom / total_height, width / total_width, height / total_height)
    )
    axes.tick_params(labelsize=FONT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)
    figure.text(0.5, 1 - 0.1 / total_height, plain(title, 80), ha="center", va="top", size=11)
    return figure, axes


def png(figure: Figure, dpi: int = 110) -> bytes:
    out = io.BytesIO()
    # Hinting the letters would take a fifth of the time.
    with warnings.catch_warnings(), rc_context({"text.hinting": "no_hinting"}):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(out, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return out.getvalue()
