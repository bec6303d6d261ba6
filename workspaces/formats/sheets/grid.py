"""A file's non-empty rows, before header and type detection."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from workspaces.formats.sheets.types import LIMITS_MESSAGE, MAX_CELLS, MAX_ROWS, RawCell, Rows
from workspaces.formats.subprocess_runner import FileParseError

SAMPLE_ROW_COUNT = 200


@dataclass
class Grid:
    rows: Rows
    separator: str = ""
    encoding: str | None = None
    sheets: list[str] = field(default_factory=list)
    sheet: str | None = None


def collect_nonempty_rows(rows: Iterable[list[RawCell]]) -> Rows:
    nonempty_rows, cell_count = {}, 0
    for number, row in enumerate(rows, 1):
        if row.count("") < len(row):
            nonempty_rows[number] = row
            cell_count += len(row)
            if len(nonempty_rows) > MAX_ROWS + SAMPLE_ROW_COUNT or cell_count > MAX_CELLS:
                raise FileParseError(LIMITS_MESSAGE)
    return nonempty_rows
