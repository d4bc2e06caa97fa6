"""A horizontal bar chart, rendered as SVG and as plain text."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from markupsafe import Markup

from daglab.errors import DaglabError
from daglab.formatting import truncate_text
from daglab.notebook.rendering.blocks import Text, View

MAX_BARS = 50
MAX_LABEL_LENGTH = 40  # characters
MAX_BAR_WIDTH_PX = 360
MAX_BAR_WIDTH_CHARACTERS = 30
CHARACTER_WIDTH_PX = 7.3  # in the 12px monospace font of blocks.css
ROW_HEIGHT_PX = 24
GAP_PX = 8

_BAR_TEMPLATE = Markup(
    '<text x="{label_x:.0f}" y="{baseline_y}" style="text-anchor:end">{label}</text>'
    '<rect x="{bar_x:.0f}" y="{bar_y}" width="{bar_width:.1f}" height="16" '
    'style="rx:2px;stroke:none;fill:#4c8fe0"/>'
    '<text x="{value_x:.0f}" y="{baseline_y}" style="text-anchor:start">{value}</text>'
)
_SVG_TEMPLATE = Markup(
    '<svg role="img" aria-label="Bar chart. {description}" width="{width:.0f}" height="{height}" '
    'viewBox="0 0 {width:.0f} {height}">{bars}</svg>'
)


class _Bar(NamedTuple):
    label: str
    formatted_value: str
    fraction: float  # of the largest value


class BarChart:
    """A block with one bar for each (label, value) pair. There must be at least one pair."""

    def __init__(self, data: list[tuple[str, float]]) -> None:
        max_value = max(value for _, value in data) or 1
        decimals = 0 if all(value.is_integer() for _, value in data) else 2
        self._bars = [
            _Bar(label, f"{value:,.{decimals}f}", value / max_value) for label, value in data
        ]
        self._label_length = max(len(bar.label) for bar in self._bars)
        self._value_length = max(len(bar.formatted_value) for bar in self._bars)

    def render_text(self) -> str:
        """Return one line for each bar, drawn with # characters."""
        lines = []
        for bar in self._bars:
            label = bar.label.ljust(self._label_length)
            value = bar.formatted_value.rjust(self._value_length)
            bar_text = "#" * round(bar.fraction * MAX_BAR_WIDTH_CHARACTERS)
            lines.append(f"{label}  {value}  {bar_text}".rstrip())
        return "\n".join(lines)

    def render_html(self) -> Markup:
        """Return an `svg` element, with the values in its accessible label."""
        bar_x = self._label_length * CHARACTER_WIDTH_PX + 2 * GAP_PX
        bars_svg = Markup().join(
            _BAR_TEMPLATE.format(
                label=bar.label,
                value=bar.formatted_value,
                label_x=bar_x - GAP_PX,
                bar_x=bar_x,
                bar_width=bar.fraction * MAX_BAR_WIDTH_PX,
                value_x=bar_x + bar.fraction * MAX_BAR_WIDTH_PX + GAP_PX,
                bar_y=index * ROW_HEIGHT_PX + 4,
                baseline_y=index * ROW_HEIGHT_PX + 16,
            )
            for index, bar in enumerate(self._bars)
        )
        return _SVG_TEMPLATE.format(
            description="; ".join(f"{bar.label}: {bar.formatted_value}" for bar in self._bars),
            width=bar_x + MAX_BAR_WIDTH_PX + self._value_length * CHARACTER_WIDTH_PX + 2 * GAP_PX,
            height=len(self._bars) * ROW_HEIGHT_PX,
            bars=bars_svg,
        )


def build_chart_view(title: str, values: Mapping[Any, Any]) -> View:
    """Return a bar chart of `values`, a dict or pandas Series of non-negative numbers by label."""
    if not hasattr(values, "items"):
        raise DaglabError(
            f"Chart values must be a dict or a pandas Series, but got {type(values).__name__}."
        )
    if len(values) > MAX_BARS:
        raise DaglabError(
            f"The chart has {len(values):,} bars; the limit is {MAX_BARS}. Pass fewer values."
        )
    labeled_values = []
    for label, value in values.items():
        if not isinstance(value, Real) or not math.isfinite(value) or float(value) < 0:
            raise DaglabError(
                f"The value of the bar `{label}` must be a finite number of 0 or more, but got "
                f"{truncate_text(repr(value))}."
            )
        labeled_values.append((truncate_text(str(label), MAX_LABEL_LENGTH), float(value)))
    return View(
        str(title),
        [BarChart(labeled_values) if labeled_values else Text("There are no values to plot.")],
    )
