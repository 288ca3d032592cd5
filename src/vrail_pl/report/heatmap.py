"""A matrix over the columns of x, with a line between one feature's columns and the next's."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from matplotlib.figure import Figure

from vrail_pl.features.feature import Feature, column_names
from vrail_pl.report.figures import DIVERGING, FONT_SIZE, new_axes, plain, room_for

MOST_COLUMNS = 36


class Heatmap(NamedTuple):
    values: np.ndarray  # [shown, shown]; NaN where there is nothing to show
    columns: np.ndarray  # [shown]: which columns of x these are
    owners: np.ndarray  # [shown]: the feature of each
    labels: list[str]
    total: int  # columns before any were left out

    @classmethod
    def of(
        cls, features: Sequence[Feature], matrix: np.ndarray, labels: Sequence[str] | None = None
    ) -> Self:
        """Of too many columns, those that hold the largest entries are kept."""
        labels = labels or column_names(features)
        sizes = np.nan_to_num(np.abs(matrix))
        peaks = np.maximum(sizes.max(axis=0), sizes.max(axis=1))
        shown = np.sort(np.argsort(-peaks, kind="stable")[:MOST_COLUMNS])
        owners = np.repeat(np.arange(len(features)), [feature.width for feature in features])
        values = matrix[np.ix_(shown, shown)]
        return cls(values, shown, owners[shown], [labels[i] for i in shown], len(matrix))

    @property
    def limit(self) -> float:
        """The scale runs from minus this to plus this, so zero is its middle."""
        return float(np.nan_to_num(np.abs(self.values)).max()) or 1.0

    @property
    def group_starts(self) -> list[int]:
        """Where a new feature begins, unless it and the one before have a single column each."""
        _, starts, widths = np.unique(self.owners, return_index=True, return_counts=True)
        return starts[1:][np.maximum(widths[1:], widths[:-1]) > 1].tolist()


def heatmap_plot(heatmap: Heatmap, *, title: str) -> Figure:
    size, names = len(heatmap.labels), [plain(label, 28) for label in heatmap.labels]
    if size < heatmap.total:
        title += f" ({size} of {heatmap.total:,} columns)"
    side, margin = max(0.2 * size, 3.2), room_for(names)
    figure, axes = new_axes(side, side, title, left=margin, right=1.2, bottom=margin)
    edges = np.arange(size + 1) - 0.5
    mesh = axes.pcolormesh(
        edges, edges, heatmap.values, cmap=DIVERGING, vmin=-heatmap.limit, vmax=heatmap.limit
    )
    axes.set(xticks=[], yticks=[], ylim=(size - 0.5, -0.5), facecolor="#d9d9d9")
    axes.spines[:].set_visible(True)
    borders = edges[heatmap.group_starts]
    axes.hlines(borders, -0.5, size - 0.5, color="black", lw=0.9)
    axes.vlines(borders, -0.5, size - 0.5, color="black", lw=0.9)
    gap = size * 0.06 / side
    for place, name in enumerate(names):
        axes.text(-0.5 - gap, place, name, ha="right", va="center", size=FONT_SIZE)
        axes.text(place, size - 0.5 + gap, name, ha="center", va="top", size=FONT_SIZE, rotation=90)
    bar = figure.colorbar(mesh, cax=axes.inset_axes((1 + 0.15 / side, 0, 0.15 / side, 1)))
    bar.ax.tick_params(labelsize=FONT_SIZE)
    bar.set_label("Weight", size=FONT_SIZE)
    return figure
