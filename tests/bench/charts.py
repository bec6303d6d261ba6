"""Charts for the docs: rendered by pygal, and saved as Chromium screenshots."""

import pygal
from pygal.style import Style

from tests.support.browser import launch_chromium

FONT_SIZES = {f"{part}_font_size": 13 for part in ("label", "major_label", "legend", "value")}
CHART_STYLE = Style(
    background="white",
    colors=("#6a6ce0", "#c9563f", "#2f8f5b", "#d19a1f", "#3a9cc4", "#777777"),
    font_family="sans-serif",
    opacity=0.9,
    **FONT_SIZES,
)
CHART_OPTIONS = {
    "width": 760,
    "height": 340,
    "js": [],
    "style": CHART_STYLE,
    "legend_at_bottom": True,
}


def save_scatter_chart(path, title, x_title, series):
    chart = pygal.XY(title=title, x_title=x_title, stroke=False, dots_size=2, **CHART_OPTIONS)
    for name, points in series.items():
        chart.add(name, points)
    _save_chart(path, chart)


def save_ratio_chart(path, title, ratios):
    chart = pygal.HorizontalBar(title=title, show_legend=False, print_values=True, **CHART_OPTIONS)
    chart.x_labels, chart.value_formatter = list(ratios)[::-1], lambda ratio: f"{ratio:.1f}×"
    chart.add("", list(ratios.values())[::-1])
    _save_chart(path, chart)


def _save_chart(path, chart):
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 760, "height": 340})
        page.set_content(f'<body style="margin: 0">{chart.render(is_unicode=True)}')
        page.screenshot(path=path)
