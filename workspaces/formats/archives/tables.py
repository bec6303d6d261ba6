"""Converts CSV entries to `TableData`."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

from workspaces.core.text import sanitize_text, truncate_text
from workspaces.formats.archives.types import TableColumn, TableData
from workspaces.formats.cells import (
    MAX_CELL_CHARACTERS,
    MAX_COLUMNS,
    Column,
    ColumnType,
    InvalidCellError,
)
from workspaces.formats.documents import MAX_BYTES
from workspaces.formats.sheets.grid import Grid
from workspaces.formats.sheets.type_inference import (
    TEXT_FALLBACK_SUFFIX,
    infer_sheet,
    read_sheet,
)
from workspaces.formats.sheets.types import ImportOptions, Sheet
from workspaces.formats.sheets.writers import unescape_formula
from workspaces.formats.subprocess_runner import FileParseError

TITLE_SAMPLE_ROW_COUNT = 200


def parse_rows(text: str) -> list[list[str]]:
    csv.field_size_limit(MAX_BYTES)
    return list(csv.reader(io.StringIO(text, newline="")))


def read_spreadsheet(data: bytes) -> tuple[TableData, list[str]]:
    """Read a CSV file of unknown origin as the table importer does. Return its notes too."""
    sheet = read_sheet(data, ImportOptions())
    # An archive's import has none of the options that some notes suggest.
    notes = [re.sub(r" If [^.]*, set \w+\.$", "", note) for note in sheet.notes]
    return _convert_sheet(sheet, notes)


def read_database(
    text: str, convert_cell: Callable[[str], str], is_page_title: Callable[[str], bool]
) -> tuple[TableData, list[str]]:
    """Read a Notion database: a header, then one record per row. The title column comes first."""
    rows_with_cells = [row for row in parse_rows(text) if len(row) > 1 or "".join(row).strip()]
    header, *body = rows_with_cells or [[""]]
    if header[0].startswith("sep=") or (len(header) == 1 and re.search("[;\t]", header[0])):
        return read_spreadsheet(text.encode())  # A spreadsheet application has saved it since.
    width = max(map(len, [header, *body]))
    title_index = _find_title_index(header, body, is_page_title)
    for row in [header, *body] if title_index else []:
        row.extend([""] * (title_index + 1 - len(row)))
        row.insert(0, row.pop(title_index))
    rows: list[list[Any]] = [
        [name.strip() for name in header] + [""] * (width - len(header)),
        *([convert_cell(cell.strip()) for cell in row] for row in body),
    ]
    rows[0][0] = title_name = header[0].strip() or "Name"
    options = ImportOptions({title_name: ColumnType.TEXT}, header_row=1, every_row=True)
    sheet = infer_sheet(Grid(dict(enumerate(rows, 1)), ","), options)
    return _convert_sheet(sheet, [note for note in sheet.notes if "stored" in note])


def _find_title_index(
    header: list[str], body: list[list[str]], is_page_title: Callable[[str], bool]
) -> int:
    """Return the index of the column that names the row pages. Older exports use a view's order."""
    sample_rows = body[:TITLE_SAMPLE_ROW_COUNT]
    title_counts = [
        sum(map(is_page_title, {row[index] for row in sample_rows if index < len(row)} - {""}))
        for index in range(min(len(header), MAX_COLUMNS))
    ]
    if 2 * max(title_counts) > len(sample_rows):
        return title_counts.index(max(title_counts))
    return header.index("Name") if "Name" in header and not title_counts[0] else 0


def _convert_sheet(sheet: Sheet, notes: list[str]) -> tuple[TableData, list[str]]:
    """A column with a problem has its raw cells, and becomes text."""
    notes = [note for note in notes if not note.endswith(TEXT_FALLBACK_SUFFIX)]
    for sheet_column in sheet.columns if sheet.problems else ():
        column = Column("", sheet_column.name, sheet_column.type)
        if all(column.is_valid_cell(cell) for cell in set(sheet_column.cells) - {""}):
            sheet_column.cells = [None if cell == "" else cell for cell in sheet_column.cells]
            continue
        if any(len(cell) > MAX_CELL_CHARACTERS for cell in sheet_column.cells):
            notes.append(f"Cells of “{column.name}” are cut at {MAX_CELL_CHARACTERS:,} characters.")
        sheet_column.type, sheet_column.cells = ColumnType.TEXT, _convert_texts(sheet_column.cells)
    columns = [TableColumn(column.name, column.type) for column in sheet.columns]
    rows = zip(*(column.cells for column in sheet.columns), strict=True)
    return TableData(columns, list(map(list, rows))), notes


def read_exported_table(text: str, columns: list[TableColumn]) -> tuple[TableData, list[str]]:
    """Read what `write_csv` wrote. A column whose cells were edited may become text."""
    header, *body = [list(map(unescape_formula, row)) for row in parse_rows(text)] or [[]]
    if any(len(row) > len(header) for row in body):
        raise FileParseError("A row has more cells than the header.")
    columns_by_name = {column.name: column for column in columns}
    table, notes = TableData([], [[] for _ in body]), []
    for index, name in enumerate(header):
        column = columns_by_name.get(name, TableColumn(name, ColumnType.TEXT))
        texts = [row[index] if index < len(row) else "" for row in body]
        try:
            cells = _parse_exported_cells(Column("", name, column.type, column.options), texts)
        except InvalidCellError as error:
            notes.append(f"“{name}” is imported as text: {error}.")
            column, cells = TableColumn(name, ColumnType.TEXT), _convert_texts(texts)
        table.columns.append(column)
        for row, cell in zip(table.rows, cells, strict=True):
            row.append(cell)
    return table, notes


def _parse_exported_cells(column: Column, texts: list[str]) -> list[Any]:
    def parse_cell(text: str) -> Any:
        # As text, an integer of over 15 digits would be rejected.
        is_integer = column.type == ColumnType.NUMBER and re.fullmatch(r"-?[1-9]\d{0,299}", text)
        return column.parse_cell(int(text) if is_integer else text)

    cells_by_text = {text: parse_cell(text) for text in set(texts)}
    return [cells_by_text[text] for text in texts]


def _convert_texts(texts: list[str]) -> list[Any]:
    return [truncate_text(sanitize_text(text), MAX_CELL_CHARACTERS) or None for text in texts]
