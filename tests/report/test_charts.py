import html
import json
import re

import numpy as np
import pytest

from vrail_pl.report.charts import Line, bar_chart, heatmap, line_chart
from vrail_pl.report.style import number

NAME = '<b>"角度"</b>'


def test_a_line_is_drawn_where_its_ticks_say_and_is_read_out_with_its_band():
    line = Line([0, 5, 10], [0, 100, 50], NAME, low=[0, 90, 50], high=[0, 100, 50])
    chart = str(line_chart([line], title=NAME, x_label="step"))
    assert 'd="M0 955L500 45L1000 500"' in chart
    assert 'bottom: 95.5%">100<' in chart and 'left: 100.0%">10<' in chart
    readouts = json.loads(html.unescape(re.search('data-readouts="(.*?)"', chart)[1]))
    assert readouts[1] == [50, f"step 5: {NAME} 100 (90 to 100)"]
    assert "<b>" not in chart and "角度" in chart


@pytest.mark.parametrize("y", [[], [np.nan], [3.0], [3.0, 3.0], [np.nan, 1e12]])
def test_lines_with_hardly_any_points_are_drawn(y):
    chart = str(line_chart([Line(np.arange(len(y)), y)], title=""))
    assert "nan" not in chart.lower() and "y-tick" in chart


def test_bars_start_at_zero():
    chart = str(bar_chart([NAME, "b", "c"], [3, -1, np.nan], title=""))
    found = re.findall(r'class="(\w+)" style="left:(.*?)%;width:(.*?)%', chart)
    assert found == [("positive", "25.0", "75.0"), ("negative", "0.0", "25.0")]
    assert "<b>" not in chart


def test_a_heatmap_colours_by_sign_and_size():
    chart = str(heatmap(np.array([[2, -1, np.nan]]), [NAME], "abc", title=""))
    assert re.findall(r'<i(?: style="background:(.*?)")? data', chart) == [
        "#0072b2ff",
        "#d55e0080",
        "",
    ]
    assert "<b>" not in chart


@pytest.mark.parametrize(
    ("value", "span", "text"),
    [(-0.01234, None, "−0.0123"), (12345.6, None, "12,346"), (1.7e9 + 2.5, 10, "1,700,000,002.5")],
)
def test_numbers_keep_the_digits_that_tell_them_apart(value, span, text):
    assert number(value, span) == text
