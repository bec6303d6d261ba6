"""Parses one sheet of a workbook into a grid."""

import io
import re
import zipfile
from datetime import datetime
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from workspaces.formats.cells import format_cell
from workspaces.formats.sheets.grid import Grid, collect_nonempty_rows
from workspaces.formats.sheets.types import LIMITS_MESSAGE, MAX_BYTES, MAX_CELLS, RawCell
from workspaces.formats.subprocess_runner import FileParseError

ZIP_MAGIC, OLE_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
STYLES_PATH = "xl/styles.xml"


def is_workbook(data: bytes) -> bool:
    return data.startswith((ZIP_MAGIC, OLE_MAGIC))


def read_workbook(data: bytes, sheet_name: str | None) -> Grid:
    try:
        return _read_first_table(data, sheet_name)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise FileParseError(f"The workbook is damaged, locked or too large: {error}") from error


def _read_first_table(data: bytes, sheet_name: str | None) -> Grid:
    has_zero_padding, supports_merged_cells = False, True
    if data.startswith(ZIP_MAGIC):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if (unpacked_bytes := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
            megabytes = unpacked_bytes / 2**20
            raise FileParseError(f"{LIMITS_MESSAGE} This file unpacks to {megabytes:,.1f} MB.")
        supports_merged_cells = "content.xml" not in archive.namelist()  # Not supported for ODS.
        has_styles = STYLES_PATH in archive.namelist()
        has_zero_padding = has_styles and b'formatCode="00' in archive.read(STYLES_PATH)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.visible == SheetVisibleEnum.Visible
    ]
    if sheet_name and sheet_name not in names:
        available_names = ", ".join(names)
        raise FileParseError(
            f"The workbook has no sheet “{sheet_name}”. It has: {available_names}."
        )
    grids = []
    for name in [sheet_name] if sheet_name else names:
        cells = _read_cells(workbook, name, supports_merged_cells)
        if has_zero_padding and cells:
            _restore_zeros(cells, data, name)
        rows = collect_nonempty_rows([_convert_cell(value) for value in row] for row in cells)
        # Shared strings are stored once, so the text can be larger than the file.
        if (
            sum(len(cell) for row in rows.values() for cell in row if isinstance(cell, str))
            > MAX_BYTES
        ):
            raise FileParseError(LIMITS_MESSAGE)
        grids.append(Grid(rows, sheets=names, sheet=name))
        if sum(len(row) - row.count("") > 1 for row in rows.values()) > 1:
            return grids[-1]  # Earlier sheets contained only a title or notes.
    return max(grids, key=lambda grid: len(grid.rows), default=Grid({}))


def _read_cells(
    workbook: CalamineWorkbook, name: str, supports_merged_cells: bool
) -> list[list[Any]]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=supports_merged_cells)
    if (sheet.total_height + 1) * (sheet.total_width + 1) > MAX_CELLS:
        raise FileParseError(LIMITS_MESSAGE)
    cells = sheet.to_python(False)
    for (top_row, left_column), (bottom_row, right_column) in (
        supports_merged_cells and sheet.merged_cell_ranges
    ) or []:
        for row in cells[top_row + 1 : bottom_row + 1] if left_column == right_column else []:
            row[left_column : left_column + 1] = cells[top_row][
                left_column : left_column + 1
            ]  # Fill a vertical merge down.
    return cells


def _restore_zeros(cells: list[list[Any]], data: bytes, name: str) -> None:
    """An id can be a number in a format such as 00000. Only a slower library reads formats."""
    from openpyxl import load_workbook

    sheet = load_workbook(io.BytesIO(data), read_only=True, data_only=True)[name]
    for row in sheet.iter_rows(max_row=len(cells), max_col=len(cells[0])):
        for cell in row:
            if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
                cells[cell.row - 1][cell.column - 1] = f"{cell.value:0{len(cell.number_format)}}"


def _convert_cell(value: Any) -> RawCell:
    match value:
        case str():
            return value.strip()
        case bool():
            return format_cell(value)
        case int() | float() if 1e15 <= abs(value) < 1e19:
            return str(int(value))  # An id.
        case int() | float():
            return float(f"{value:.15g}")  # The digits that a spreadsheet shows.
        case datetime():
            return value.isoformat(" ", "seconds")
    return str(value)
