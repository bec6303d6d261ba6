"""Generates an XLSX, CSV, DOCX or PDF file from Markdown and rows, in a subprocess."""

import io
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import msgspec

from workspaces.formats.cells import (
    MAX_CELL_CHARACTERS,
    MAX_COLUMNS,
    Column,
    ColumnType,
    format_cell,
)
from workspaces.formats.documents import MAX_BYTES, TOO_LARGE_MESSAGE, Document, read_document
from workspaces.formats.subprocess_runner import FileParseError, run_in_subprocess

SHEET_FORMATS, DOCUMENT_FORMATS = ("xlsx", "csv"), ("docx", "pdf")
MAX_MARKDOWN_CHARACTERS = 200_000
MAX_SHEET_ROWS = 1_000_000  # Below the 1,048,576 rows of a worksheet.
TIMEOUT_SECONDS = 60
Row = dict[str, Any]


class GeneratedFile(msgspec.Struct):
    name: str
    data: bytes
    warning: str = ""  # What the file does not show as it was given.
    document: Document = msgspec.field(default_factory=lambda: Document.build_opaque(""))


def generate_file(
    name: str, markdown: str, columns: list[Column], rows_json: bytes
) -> GeneratedFile:
    """`rows_json` is an array of objects, by column key. Raises FileParseError for bad input."""
    _validate_content(_get_format(name), markdown, columns)
    file = run_in_subprocess(
        f"{__name__}:_render_file",
        rows_json,
        *(name, markdown, columns),
        result_type=GeneratedFile,
        timeout_seconds=TIMEOUT_SECONDS,
    )
    with suppress(FileParseError):  # Its text serves only search and later reads.
        file.document = read_document(file.data, name, 0)
    return file


def infer_columns(rows: list[Row]) -> list[Column]:
    """Return a column for each key. Only one that has nothing but ISO dates is a date column."""
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        date_column = Column(name, name, ColumnType.DATE)
        has_only_dates = all(date_column.is_valid_cell(row.get(name)) for row in rows)
        columns.append(date_column if has_only_dates else Column(name, name, ColumnType.TEXT))
    return columns


def _get_format(name: str) -> str:
    return PurePosixPath(name).suffix.lower().removeprefix(".")


def _validate_content(file_format: str, markdown: str, columns: list[Column]) -> None:
    if file_format not in SHEET_FORMATS + DOCUMENT_FORMATS:
        raise FileParseError("name must end in .xlsx, .csv, .docx or .pdf.")
    if file_format in SHEET_FORMATS and (markdown.strip() or not columns):
        raise FileParseError(
            'A spreadsheet takes no content. Give rows, such as [{"Name": "Ada", "Fee": 40}].'
        )
    if not (markdown.strip() or columns):
        raise FileParseError("Give the document's text as content, in Markdown.")
    if len(markdown) > MAX_MARKDOWN_CHARACTERS:
        raise FileParseError(f"content can have at most {MAX_MARKDOWN_CHARACTERS:,} characters.")
    if len(columns) > MAX_COLUMNS:
        raise FileParseError(f"rows can have at most {MAX_COLUMNS} columns.")


def _render_file(
    rows_json: bytes, name: str, markdown: str, columns: list[Column]
) -> GeneratedFile:
    file_format, rows = _get_format(name), msgspec.json.decode(rows_json, type=list[Row])
    _validate_rows(rows)
    if file_format in SHEET_FORMATS:
        from workspaces.formats.sheets.writers import write_csv, write_xlsx

        write_sheet = write_csv if file_format == "csv" else write_xlsx
        write_sheet(stream := io.BytesIO(), columns, rows)
        file = GeneratedFile(name, stream.getvalue())
    else:
        file = _render_document(name, markdown, columns, rows)
    if len(file.data) > MAX_BYTES:
        raise FileParseError(TOO_LARGE_MESSAGE)
    return file


def _validate_rows(rows: list[Row]) -> None:
    if len(rows) > MAX_SHEET_ROWS:
        raise FileParseError(f"A file can have at most {MAX_SHEET_ROWS:,} rows.")
    for row_number, row in enumerate(rows, 1):
        for name, cell in row.items():
            if isinstance(cell, list | dict) or len(format_cell(cell)) > MAX_CELL_CHARACTERS:
                raise FileParseError(
                    f"Row {row_number}, “{name}”: a cell is one value of at most "
                    f"{MAX_CELL_CHARACTERS:,} characters."
                )


def _render_document(
    name: str, markdown: str, columns: list[Column], rows: list[Row]
) -> GeneratedFile:
    from workspaces.formats.generated.blocks import build_blocks

    blocks, title = build_blocks(markdown, columns, rows), PurePosixPath(name).stem
    if _get_format(name) == "docx":
        from workspaces.formats.generated.docx import render_docx

        return GeneratedFile(name, render_docx(blocks, title))
    from workspaces.formats.generated.pdf import render_pdf

    return GeneratedFile(name, *render_pdf(blocks, title))
