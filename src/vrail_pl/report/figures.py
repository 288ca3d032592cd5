"""What all plots share. Figures are made without pyplot, so they need no screen and no closing."""

import io
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from vrail_pl._utils.text import printable, shortened

DIVERGING = "RdBu"  # Red for negative and blue for positive, like the bars.
FONT_SIZE = 9
_FONT = "DejaVu Sans"
_INCHES_A_CHARACTER = 0.078

# A plot that is still to be drawn, from plain data that can go to another process.
Picture = Callable[[], Figure]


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
    figure = new_figure(left + width + right, bottom + height, title)
    return figure, add_axes(figure, left, bottom, width, height)


def add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """At this place in inches, with no frame above or to the right."""
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    axes.tick_params(labelsize=FONT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def new_figure(width: float, height: float, title: str) -> Figure:
    """With this room in inches below its title."""
    figure = Figure((width, height + 0.4))
    figure.text(0.5, 1 - 0.1 / (height + 0.4), plain(title, 80), ha="center", va="top", size=11)
    return figure


def png(figure: Figure, dpi: int = 110) -> bytes:
    out = io.BytesIO()
    for text in figure.findobj(Text):
        if fonts := {_font_with(character) for character in text.get_text()} - {""}:
            text.set_fontfamily([_FONT, *sorted(fonts)])
    # Hinting the letters would take a fifth of the time.
    with warnings.catch_warnings(), rc_context({"text.hinting": "no_hinting"}):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(out, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return out.getvalue()


@cache
def _font_with(character: str) -> str:
    """An installed font for a character that Matplotlib's own lacks, or nothing."""

    def has(path: str) -> bool:
        return bool(font_manager.get_font(path).get_char_index(ord(character)))

    if character.isascii() or has(font_manager.findfont(_FONT)):
        return ""
    installed = (x for x in font_manager.fontManager.ttflist if Path(x.fname).is_file())
    return next((x.name for x in installed if "Last Resort" not in x.name and has(x.fname)), "")
