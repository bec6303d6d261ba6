"""Renders a chart as SVG. Runs in a resource-limited subprocess: the model supplies the data."""

import math
from typing import Any

import pygal
from pygal.style import Style

COLORS = ("#6a6ce0", "#3aa981", "#dc9c38", "#4c9be0", "#d9679d", "#8f6bc9", "#c9563f", "#7d8b99")
# The SVG is embedded as an image, so it cannot inherit the page's colours.
CHART_CSS = """inline:
    text { fill: #55575f !important; }
    @media (prefers-color-scheme: dark) { text { fill: #b4b6c0 !important; } }
    .axis path { stroke: #8884 !important; stroke-dasharray: none !important; }
    .series .line { stroke-width: 2.5 !important; }
"""


def render_chart(
    _: bytes, kind: str, title: str, x_title: str, x_values: list[Any], series: dict[str, Any]
) -> bytes:
    font_sizes = {f"{part}_font_size": 14 for part in ("label", "major_label", "legend", "title")}
    base_style = {"background": "transparent", "plot_background": "transparent", "opacity": 0.9}
    chart_classes = {"bar": pygal.Bar, "line": pygal.Line, "scatter": pygal.XY, "pie": pygal.Pie}
    chart = chart_classes[kind](
        width=600,
        height=340,
        margin=12,
        js=[],
        css=["file://style.css", "file://graph.css", CHART_CSS],
        style=Style(
            colors=COLORS, font_family="Inter, system-ui, sans-serif", **base_style, **font_sizes
        ),
        title=title or None,
        show_legend=len(series) > 1 or kind == "pie",
        legend_at_bottom=True,
        truncate_legend=32,
        value_formatter=lambda value: f"{value:,.12g}",
        **_build_chart_options(kind, x_title, x_values, list(series)),
    )
    for name, values in series.items():
        if kind == "pie":
            value_sum = sum(filter(None, values)) or 1
            for label, value in zip(x_values, values, strict=True):
                chart.add(f"{label} ({(value or 0) / value_sum:.0%})", value)
        elif kind == "scatter":
            points = zip(x_values, values, strict=True)
            chart.add(name, [point for point in points if None not in point])
        else:
            chart.add(name, values)
    return bytes(chart.render())


def _build_chart_options(
    kind: str, x_title: str, x_values: list[Any], series_names: list[str]
) -> dict[str, Any]:
    if kind == "pie":
        return {"inner_radius": 0.5}
    axis_options = {"y_title": series_names[0] if len(series_names) == 1 else None, "max_scale": 7}
    if kind == "scatter":
        return axis_options | {"stroke": False, "x_title": x_title, "dots_size": 3.5}
    return axis_options | {
        "x_labels": x_values,
        "x_labels_major_every": math.ceil(len(x_values) / 20),
        "show_minor_x_labels": False,
        "x_label_rotation": 35 if len(x_values) * max(map(len, x_values)) > 56 else 0,
        "truncate_label": 24,
        "show_dots": len(x_values) <= 40,
    }
