"""Converts a grid to named columns of cells."""

from functools import reduce
from itertools import count

from workspaces.core.text import sanitize_text, truncate_text
from workspaces.formats.cells import MAX_COLUMNS, MAX_NAME_CHARACTERS, format_cell, normalize_name
from workspaces.formats.sheets.grid import Grid
from workspaces.formats.sheets.header import find_header, join_names
from workspaces.formats.sheets.non_record_rows import TOTAL_LABEL_PATTERN, find_extra_rows
from workspaces.formats.sheets.types import (
    LIMITS_MESSAGE,
    MAX_CELLS,
    MAX_ROWS,
    ImportOptions,
    RawCell,
    Rows,
    Sheet,
    SheetColumn,
)
from workspaces.formats.subprocess_runner import FileParseError

MAX_LISTED_ROWS = 5


def build_sheet(grid: Grid, options: ImportOptions) -> Sheet:
    """Return a `Sheet` whose columns are untyped and contain the raw cells."""
    if not grid.rows:
        raise FileParseError("The file is empty.")
    if options.header_row is None:
        header_start, header_count = find_header(grid.rows, set(map(normalize_name, options.types)))
    elif options.header_row in grid.rows or not options.header_row:
        header_start, header_count = options.header_row, min(options.header_row, 1)
    else:
        raise FileParseError(f"Row {options.header_row} is empty, so it cannot be the header.")
    preceding_rows = {
        number: grid.rows[number] for number in range(header_start) if number in grid.rows
    }
    header_rows = [grid.rows[header_start + index] for index in range(header_count)]
    body = {
        number: row for number, row in grid.rows.items() if number >= header_start + header_count
    }
    column_count = max(map(len, header_rows or body.values()))
    header: list[RawCell] = reduce(join_names, header_rows) if header_rows else [""] * column_count
    heading = [*preceding_rows.values(), *header_rows] if header_rows else []
    extra_rows = set() if options.every_row else find_extra_rows(body, heading)
    skipped_rows = preceding_rows | {number: body.pop(number) for number in sorted(extra_rows)}
    if len(body) > MAX_ROWS or len(body) * column_count > MAX_CELLS:
        raise FileParseError(LIMITS_MESSAGE)
    for number, row in body.items():  # Only a CSV file's rows can differ in length.
        if any(row[column_count:]):
            raise FileParseError(
                f"Row {number} has {len(row)} cells, and the header has {column_count}. "
                "Put quotation "
                "marks around a value with a separator in it, or set header_row."
            )
        row[column_count:] = [""] * (column_count - len(row))
    columns = [
        (name, list(cells))
        for name, *cells in zip(header, *body.values(), strict=True)
        if name != "" or cells.count("") < len(cells)
    ]
    if len(columns) > MAX_COLUMNS:
        raise FileParseError(
            f"A table can have at most {MAX_COLUMNS} columns, not {len(columns):,}."
        )
    names = _deduplicate_names([sanitize_text(format_cell(name)) for name, _ in columns])
    return Sheet(
        columns=[
            SheetColumn(name, "", cells) for name, (_, cells) in zip(names, columns, strict=True)
        ],
        row_numbers=list(body),
        row_count=len(body),
        header_row=header_start if header_count else 0,
        sheets=grid.sheets,
        sheet=grid.sheet,
        encoding=grid.encoding,
        extra_rows=len(extra_rows),
        notes=_build_notes(grid, skipped_rows, body, header_count),
    )


def _deduplicate_names(raw_names: list[str]) -> list[str]:
    names: dict[str, str] = {}
    for position, text in enumerate(raw_names, 1):
        base = name = " ".join(text.split())[: MAX_NAME_CHARACTERS - 10] or f"Column {position}"
        suffixes = count(2)
        while normalize_name(name) in names:
            name = f"{base} ({next(suffixes)})"
        names[normalize_name(name)] = name
    return list(names.values())


def _build_notes(grid: Grid, skipped_rows: Rows, body: Rows, header_count: int) -> list[str]:
    notes = [
        f"Row {number} is left out: "
        f"{truncate_text(' · '.join(filter(None, map(format_cell, row))), 80)}"
        for number, row in list(skipped_rows.items())[:MAX_LISTED_ROWS]
    ]
    if numbers := list(skipped_rows)[MAX_LISTED_ROWS:]:
        numbers_text = truncate_text(str(numbers)[1:-1], 300)
        notes.append(f"Also left out ({len(numbers):,}): rows {numbers_text}.")
    if header_count != 1:
        layout = "a header of two rows, which are joined" if header_count else "no header row"
        notes.append(f"The file is read with {layout}. If that is wrong, set header_row.")
    if (last_row_number := max(body, default=0)) and TOTAL_LABEL_PATTERN.fullmatch(
        str(body[last_row_number][0])
    ):
        notes.append(f"Row {last_row_number} is kept as a record, although it may be a total.")
    if other_sheets := [name for name in grid.sheets if name != grid.sheet]:
        notes.append(f"Read the sheet {grid.sheet}. Set sheet to read {', '.join(other_sheets)}.")
    if grid.encoding and not grid.encoding.startswith(("ascii", "utf")):
        notes.append(f"The file was read as {grid.encoding}. If letters look wrong, set encoding.")
    return notes
