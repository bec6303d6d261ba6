"""CSV and XLSX export. Neither format lets a cell run as a formula."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import date
from typing import IO, Any

import xlsxwriter

from workspaces.core.text import is_exact_float
from workspaces.formats.cells import Column, ColumnType, format_cell

Rows = Iterable[dict[str, Any]]
_FORMULA_PATTERN = re.compile(r"[\s']*[-+=@]|'*[\t\r]")


def write_csv(file: IO[bytes], columns: list[Column], rows: Rows) -> None:
    # Excel detects UTF-8 only by the byte-order mark.
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    writer = csv.writer(text)
    writer.writerow(_escape_formula(column.name) for column in columns)
    for cells in rows:
        writer.writerow([_escape_formula(cells.get(column.key)) for column in columns])
    text.detach()


def _escape_formula(cell: Any) -> str:
    return (
        f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else format_cell(cell)
    )


def unescape_formula(text: str) -> str:
    """The inverse of the escaping in `write_csv`."""
    return text[1:] if text.startswith("'") and _FORMULA_PATTERN.match(text, 1) else text


def write_xlsx(file: IO[bytes], columns: list[Column], rows: Rows) -> None:
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as workbook:
        sheet = workbook.add_worksheet()
        bold_format, date_format = map(
            workbook.add_format, [{"bold": True}, {"num_format": "yyyy-mm-dd"}]
        )
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, max(0, len(columns) - 1), 18)
        for index, column in enumerate(columns):
            sheet.write_string(0, index, column.name, bold_format)
        for row_number, cells in enumerate(rows, 1):
            for index, column in enumerate(columns):
                match cell := cells.get(column.key):
                    # Excel's calendar is wrong before March 1900.
                    case str() if column.type == ColumnType.DATE and cell >= "1900-03":
                        day = date.fromisoformat(cell)
                        sheet.write_datetime(row_number, index, day, date_format)
                    case str():
                        sheet.write_string(row_number, index, cell)
                    case bool():
                        sheet.write_boolean(row_number, index, cell)
                    case int() if abs(cell) > 10**15 and not is_exact_float(str(cell)):
                        sheet.write_string(row_number, index, str(cell))
                    case int() | float():
                        sheet.write_number(row_number, index, cell)
