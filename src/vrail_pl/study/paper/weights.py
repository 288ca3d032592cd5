"""Figure 5: the learned weights, over seeds and with the paper's labels."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from vrail_pl.features.feature import Feature
from vrail_pl.report import charts
from vrail_pl.report.bars import bar_plot
from vrail_pl.report.heatmap import Heatmap, heatmap_plot
from vrail_pl.runs import folder as names
from vrail_pl.shaping.potential import Potential
from vrail_pl.study.results import Group

_SHORT = {"passenger": "P", "destination": "D", "in_taxi": "T"}


class Weights(NamedTuple):
    features: Sequence[Feature]
    values: np.ndarray  # [seeds, columns] or [seeds, columns, columns]

    @classmethod
    def of(cls, group: Group, *, converged: bool = False) -> Self | None:
        """None if there is no seed to show."""
        rows = [
            x for x in group.rows if (x.get("converged") if converged else x["status"] == "done")
        ]
        potentials = [Potential.load(group.folder_of(row) / names.POTENTIAL) for row in rows]
        values = [x.linear if x.quadratic is None else x.quadratic for x in potentials]
        return cls(potentials[0].features, np.array(values)) if potentials else None

    @property
    def labels(self) -> list[str]:
        return [
            f"{_SHORT.get(feature.name, feature.name)}: {_SHORT.get(label, label)}"
            for feature in self.features
            for label in feature.labels or [""]
        ]

    @property
    def title(self) -> str:
        if self.values.ndim == 3:
            return f"Quadratic VRAIL: mean W of {len(self.values)} converged seeds"
        return f"Linear VRAIL: mean w and its standard deviation, {len(self.values)} seeds"

    def plot(self) -> Figure:
        mean = self.values.mean(axis=0)
        if mean.ndim == 2:
            return heatmap_plot(Heatmap.of(self.features, mean, self.labels), title=self.title)
        return bar_plot(self.labels, mean, self._spread, title=self.title)

    def chart(self) -> Markup:
        """The same as `plot`, for a page."""
        mean = self.values.mean(axis=0)
        if mean.ndim == 2:
            return charts.heatmap(mean, self.labels, self.labels, title=self.title)
        low, high = mean - self._spread, mean + self._spread
        return charts.bar_chart(self.labels, mean, low=low, high=high, title=self.title)

    @property
    def _spread(self) -> np.ndarray:
        return self.values.std(axis=0, ddof=1) if len(self.values) > 1 else self.values[0] * np.nan
