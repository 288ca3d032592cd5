from itertools import product

import numpy as np
import pytest
from explaining import AWKWARD_NAMES, categories, decomposed
from matplotlib.backends.backend_agg import FigureCanvasAgg

from vrail_pl import Feature
from vrail_pl.explain.history import History
from vrail_pl.report import plots
from vrail_pl.report.bars import MOST_BARS, bar_plot
from vrail_pl.report.heatmap import MOST_COLUMNS, Heatmap, heatmap_plot


def test_the_largest_bars_are_drawn_beside_their_own_labels():
    values = np.random.default_rng(0).permutation(500) - 100.0
    [axes] = bar_plot([f"{value:g}" for value in values], values, title="").axes
    widths = [bar.get_width() for bar in axes.patches]
    assert [float(text.get_text()) for text in axes.texts] == widths
    assert sorted(widths) == list(range(400 - MOST_BARS, 400))


def test_a_heatmap_is_centred_on_zero_with_lines_between_features():
    heatmap = Heatmap.of(categories(a=2, b=3, c=2), np.arange(49.0).reshape(7, 7))
    assert heatmap.group_starts == [2, 5]
    assert heatmap_plot(heatmap, title="").axes[0].collections[0].get_clim() == (-48, 48)


def test_a_large_heatmap_keeps_the_strongest_pair():
    matrix = np.random.default_rng(0).random((500, 500))
    matrix[123, 456] = -9
    heatmap = Heatmap.of([Feature(name=f"x{n}") for n in range(500)], matrix)
    assert len(heatmap.labels) == MOST_COLUMNS
    assert heatmap.values[heatmap.labels.index("x123"), heatmap.labels.index("x456")] == -9


@pytest.mark.parametrize("names", [AWKWARD_NAMES, ["a_long_path." * 9 + end for end in "abcd"]])
def test_names_are_drawn_as_text_and_inside_the_picture(names):
    features = tuple(Feature(name=name) for name in names)
    found = decomposed(features, list(product(range(3), repeat=4)), range(4), np.ones((4, 4)))
    effects, history = found.effects(), History([1], [found.main])
    for figure in (
        plots.weights_plot(found.potential, "$weights"),
        plots.effects_plot(effects),
        plots.interactions_plot(effects),
        plots.history_plot(history, effects),
    ):
        drawn = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())  # Fails on a formula.
        assert figure.bbox_inches.contains(*drawn.min)
        assert figure.bbox_inches.contains(*drawn.max)


def test_the_learning_curve_averages_over_the_window():
    [axes] = plots.learning_curve(np.array([0.0, 2, 4, 12]), window=2).axes
    assert axes.lines[1].get_ydata().tolist() == [0, 1, 3, 8]
