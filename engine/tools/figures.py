"""Charts and tables that sandboxed code can display."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from engine.toolkit.schemas import StrictModel
from workspaces.core.text import sanitize_text, truncate_text
from workspaces.formats.cells import format_cell
from workspaces.formats.subprocess_runner import FileParseError, run_in_subprocess

MAX_POINTS, MAX_SERIES, MAX_SLICES = 2000, 8, 24
MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 200, 20, 200
RENDERER_PATH = "engine.integrations.charts:render_chart"
RENDER_TIMEOUT_SECONDS = 15


class Table(StrictModel):
    rows: list[dict[str, Any]]
    title: str = ""

    def render_markdown(self) -> str:
        names = list(dict.fromkeys(name for row in self.rows[:MAX_ROWS] for name in row))
        if not 0 < len(names) <= MAX_COLUMNS:
            raise ValueError(f"a table needs rows with 1 to {MAX_COLUMNS} columns")
        visible_rows = [[row.get(name) for name in names] for row in self.rows[:MAX_ROWS]]
        columns = zip(*visible_rows, strict=True)
        alignments = ["--:" if all(map(_is_number, column)) else "---" for column in columns]
        header, body = map(_format_cell, names), (map(_format_cell, row) for row in visible_rows)
        omitted_count = len(self.rows) - len(visible_rows)
        table = "\n".join(f"| {' | '.join(line)} |" for line in [header, alignments, *body])
        return table + (f"\n\n{omitted_count:,} more rows are not shown." if omitted_count else "")

    def describe_display(self) -> str:
        """Tell the model how much of the table the person sees."""
        sentences = ["The table is shown to the person."]
        if len(self.rows) > MAX_ROWS:
            sentences.append(
                f"It has only the first {MAX_ROWS} of {len(self.rows):,} rows; the rest are not "
                "shown. Say so, or sum the rows up."
            )
        values = (value for row in self.rows[:MAX_ROWS] for value in row.values())
        if cell_count := sum(len(format_cell(value)) > MAX_CELL_CHARACTERS for value in values):
            sentences.append(f"Cells cut to {MAX_CELL_CHARACTERS} characters: {cell_count:,}.")
        return " ".join(sentences)


class Chart(StrictModel):
    kind: Literal["bar", "line", "scatter", "pie"]
    rows: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_POINTS)]
    x: str
    y: str | Annotated[list[str], Field(min_length=1, max_length=MAX_SERIES)]
    title: str = ""

    def render_svg(self) -> bytes:
        y_names = [self.y] if isinstance(self.y, str) else self.y
        series = {_format_label(name): self._get_numeric_column(name) for name in y_names}
        values = next(iter(series.values()))
        can_use_pie = len(series) == 1 and len(values) <= MAX_SLICES
        if self.kind == "pie" and not (can_use_pie and all((value or 0) >= 0 for value in values)):
            raise ValueError(f"a pie takes one y, of up to {MAX_SLICES} values from 0 up")
        if self.kind == "scatter":
            x_values = self._get_numeric_column(self.x)
        else:
            x_values = list(map(_format_label, self._get_column(self.x)))
        title, x_title = _format_label(self.title, 80), _format_label(self.x)
        arguments = (self.kind, title, x_title, x_values, series)
        try:
            return run_in_subprocess(
                RENDERER_PATH,
                b"",
                *arguments,
                result_type=bytes,
                timeout_seconds=RENDER_TIMEOUT_SECONDS,
            )
        except FileParseError:
            raise ValueError("these values cannot be drawn") from None

    def _get_column(self, name: str) -> list[Any]:
        if not any(name in row for row in self.rows):
            raise ValueError(f"no row has the key {name!r}")
        return [row.get(name) for row in self.rows]

    def _get_numeric_column(self, name: str) -> list[Any]:
        if not all(map(_is_number, values := self._get_column(name))):
            raise ValueError(f"{name!r} must hold only numbers or None")
        # Round, because values that differ only by float error give the axis a step of zero.
        return [value and float(f"{value:.10g}") for value in values]


def _is_number(value: Any) -> bool:
    return value is None or (type(value) in (int, float) and abs(value) < 1e100)


def _format_label(value: Any, max_length: int = 60) -> str:
    text = re.sub(r"[\x00-\x20\ufffe\uffff]+", " ", format_cell(value))
    return truncate_text(sanitize_text(text).strip(), max_length)


def _format_cell(value: Any) -> str:
    text = _format_label(
        float(f"{value:.15g}") if isinstance(value, float) else value, MAX_CELL_CHARACTERS
    )
    return re.sub(r"([\\`*_\[\]<>|~&])", r"\\\1", text)
