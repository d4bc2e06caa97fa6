"""`daglab.chart`."""

from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglab import chart
from daglab.errors import DaglabError
from daglab.notebook.rendering.chart import MAX_BAR_WIDTH_PX, MAX_BARS, build_chart_view


def render_svg(values):
    return ElementTree.fromstring(build_chart_view("Sales", values).blocks[0].render_html())


def test_plain_text_output():
    view = build_chart_view("Sales", pd.Series({"Tea": 3000, "Cups": 500, "Pots": 0}))
    assert view.render_text() == f"Sales\nTea   3,000  {'#' * 30}\nCups    500  #####\nPots      0"


@given(st.lists(st.floats(0, 1e12), min_size=1, max_size=MAX_BARS))
def test_bar_widths_are_proportional(values):
    svg = render_svg(dict(enumerate(values)))
    for bar, value in zip(svg.iter("rect"), values, strict=True):
        width = float(bar.get("width"))
        assert width == pytest.approx(value / (max(values) or 1) * MAX_BAR_WIDTH_PX, abs=0.1)
        assert float(bar.get("x")) + width < float(svg.get("width"))


def test_label_is_escaped():
    label = '"><script>x</script> & {0}'
    svg = render_svg({label: 1.5})
    assert [element.text for element in svg.iter("text")] == [label, "1.50"]
    assert label in svg.get("aria-label")


@pytest.mark.parametrize("value", [-1, float("nan"), float("inf"), "3", None])
def test_invalid_value(value):
    with pytest.raises(DaglabError, match="the bar `Tea` must be a finite number"):
        build_chart_view("Sales", {"Tea": value})


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({}, "no values to plot"),
        ([1, 2], "but got list"),
        (dict.fromkeys(range(MAX_BARS + 1), 1), "has 51 bars; the limit is 50"),
    ],
)
def test_invalid_input_is_displayed(values, expected_message, capsys):
    chart("Sales", values)
    assert expected_message in capsys.readouterr().out
