import pickle

import numpy as np
import pytest
from explaining import AWKWARD_NAMES, categories, hump_and_pair
from matplotlib.backends.backend_agg import FigureCanvasAgg

from vrail_pl import Feature, Potential, explain_data
from vrail_pl.explain.history import History
from vrail_pl.report import plots
from vrail_pl.report.bars import MOST_BARS, bar_plot
from vrail_pl.report.heatmap import MOST_COLUMNS, Heatmap, heatmap_plot


def test_each_picture_holds_the_numbers_that_were_found():
    found = explain_data(*hump_and_pair())
    panels = {axes.get_xlabel(): axes for axes in plots.curves_plot(found)().axes}
    np.testing.assert_array_equal(panels["x"].lines[-1].get_data(), found.curve("x"))
    assert [bar.get_height() for bar in panels["door"].patches] == found.curve("door")[1].tolist()
    [bars] = plots.effects_plot(found)().axes
    drawn = {x.get_text(): bar.get_width() for x, bar in zip(bars.texts, bars.patches, strict=True)}
    assert drawn == {name: size for name, size in found.importances().items() if size}
    [surface] = plots.interactions_plot(found)().axes[0].collections
    np.testing.assert_array_equal(surface.get_array(), found.pairs[0].term.table)
    history = History([1, 2], [np.array([1.0, 0]), np.array([2.0, -5])])
    [axes] = plots.history_plot(history, ["a", "b"])().axes
    assert [line.get_ydata().tolist() for line in axes.lines[:2]] == [[0, -5], [1, 2]]
    assert [text.get_text() for text in axes.get_legend().texts] == ["b", "a"]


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
    features, found = tuple(Feature(name=x) for x in names), explain_data(*hump_and_pair(names))
    for picture in (
        plots.weights_plot(Potential(features, 0, np.ones(4), np.ones((4, 4))), "$weights"),
        plots.effects_plot(found),
        plots.curves_plot(found),
        plots.interactions_plot(found),
        plots.history_plot(History([1], [np.ones(4)]), names),
    ):
        figure = pickle.loads(pickle.dumps(picture))()
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())  # Fails on a formula.
        assert figure.bbox_inches.contains(*drawn.min)
        assert figure.bbox_inches.contains(*drawn.max)


def test_the_learning_curve_averages_over_the_window():
    [axes] = plots.learning_curve(np.array([0.0, 2, 4, 12]), window=2)().axes
    assert axes.lines[1].get_ydata().tolist() == [0, 1, 3, 8]
