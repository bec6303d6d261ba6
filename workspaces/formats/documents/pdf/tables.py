"""Assigns cells to columns by their horizontal extent, so that empty cells are preserved."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from workspaces.formats.documents.pdf.spans import Span

type Cell = list[Span]  # Its lines.
type Row = list[Cell]

_NUMBER_PATTERN = re.compile(r"[-−–+($€£¥ ]*\d[\d.,' ]*[)%€ ]*|[-–—]")


@dataclass
class _Column:
    left: float
    right: float
    texts: dict[int, str] = field(default_factory=dict)  # By row index.


def is_numeric(text: str) -> bool:
    return _NUMBER_PATTERN.fullmatch(text) is not None


def build_grid(rows: list[Row]) -> list[list[str]]:
    """Return the text of each row and column, or [] if the cells of `rows` do not line up."""
    if sum(len(row) > 1 for row in rows) < 2:
        return []
    columns: list[_Column] = []
    # The fullest rows define the columns. A heading over several columns does not widen any.
    for row_index, row in sorted(enumerate(rows), key=lambda item: (-len(item[1]), -item[0])):
        for cell in row:
            _place_cell(columns, cell, row_index, can_widen=len(row) > 1)
    columns = _merge_split_columns(sorted(columns, key=lambda column: column.left))
    if 2 * sum(len(column.texts) > 1 for column in columns) < len(columns) or len(columns) < 2:
        return []
    return [[column.texts.get(index, "") for column in columns] for index in range(len(rows))]


def _place_cell(columns: list[_Column], cell: Cell, row_index: int, *, can_widen: bool) -> None:
    left, right = min(line.left for line in cell), max(line.right for line in cell)
    candidates = [column for column in columns if column.left < right and left < column.right]
    if not candidates:
        columns.append(column := _Column(left, right))
    else:
        column = min(candidates, key=lambda column: (row_index in column.texts, column.left))
        if len(candidates) == 1 and can_widen and row_index not in column.texts:
            column.left, column.right = min(left, column.left), max(right, column.right)
    text = " ".join(line.text for line in cell)
    column.texts[row_index] = f"{column.texts.get(row_index, '')} {text}".lstrip()


def _merge_split_columns(columns: list[_Column]) -> list[_Column]:
    """Join a heading to its values where they do not overlap, as when they are aligned apart."""
    while True:
        pairs = [
            (right_column.left - left_column.right, index)
            for index, (left_column, right_column) in enumerate(pairwise(columns))
            if _is_split_column(left_column, right_column)
        ]
        if not pairs:
            return columns
        index = min(pairs)[1]
        right_column = columns.pop(index + 1)
        columns[index].right = right_column.right
        columns[index].texts |= right_column.texts


def _is_split_column(left_column: _Column, right_column: _Column) -> bool:
    upper_rows, lower_rows = sorted((left_column.texts, right_column.texts), key=min)
    return max(upper_rows) < min(lower_rows) and len(upper_rows) <= 2 and min(upper_rows) < 2
