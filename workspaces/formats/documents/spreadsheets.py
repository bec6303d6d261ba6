"""Reads a workbook as a document: each visible sheet as CSV, with its values as displayed."""

import csv
import io

import anydoc
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from workspaces.core.text import truncate_text
from workspaces.formats.cells import format_cell
from workspaces.formats.documents import SHEET_MEDIA_TYPES, Document, markup
from workspaces.formats.documents.blocks import BlockFormatter
from workspaces.formats.documents.package import Package
from workspaces.formats.sheets.workbooks import read_workbook

MAX_FORMATTED_XML_BYTES = 12 * 2**20  # About 300,000 cells.
UNCALCULATED_WARNING = (
    "Some formulas have no stored result, so their text was read. "
    "Save it in a spreadsheet application to calculate them."
)


def read_xls(data: bytes) -> Document:
    """Read a binary workbook, XLS or XLSB."""
    sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)).sheets_metadata
    visible_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    hidden_names = [sheet.name for sheet in sheets if sheet.name not in visible_names]
    return build_workbook(data, "xlsx", visible_names, hidden_names)


def is_large_workbook(package: Package) -> bool:
    members = package.archive.infolist()
    xml_bytes = sum(member.file_size for member in members if member.filename.endswith(".xml"))
    return xml_bytes > MAX_FORMATTED_XML_BYTES


def read_large_workbook(data: bytes) -> Document:
    """Read only the stored values, as a table import does, which takes much less time."""
    first_grid, sections = read_workbook(data, None), []
    for name in first_grid.sheets:
        grid = first_grid if name == first_grid.sheet else read_workbook(data, name)
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows(map(format_cell, row) for row in grid.rows.values())
        sections.append((f"Sheet {name}", text.getvalue()))
    warning = (
        "Because of its size, only the stored values of its visible sheets were read, "
        "without number formats, errors, links or comments."
    )
    return Document(SHEET_MEDIA_TYPES[1], markup.join_sections(sections), warning=warning)


def build_workbook(
    data: bytes,
    file_format: anydoc.Format,
    visible_names: list[str],
    hidden_names: list[str],
    notes: dict[str, list[str]] | None = None,
) -> Document:
    """`notes` has the lines to add after each sheet's rows."""
    formatter = BlockFormatter(data, file_format)
    texts = {name: io.StringIO() for name in visible_names}
    names = {name.strip(): name for name in visible_names}
    name = next(iter(visible_names), "")  # anydoc omits the heading of a single sheet.
    for block in formatter.document.blocks:
        text = texts.setdefault(name, io.StringIO())
        if block.kind == "heading":
            name = formatter.format_inlines(block.content or [])
            name = names.get(name.strip(), name)
        elif table := block.table:
            rows = [_move_cell_notes(row) for row in formatter.build_grid(table) if any(row)]
            width = max(
                (index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0
            )
            csv.writer(text, lineterminator="\n").writerows(row[:width] for row in rows)
        else:
            text.write(f"{formatter.format_block(block)}\n")
    sections = (
        (
            f"Sheet {name}",
            markup.join_blocks([text.getvalue().rstrip(), "\n".join((notes or {}).get(name, []))]),
        )
        for name, text in texts.items()
    )
    document = Document(SHEET_MEDIA_TYPES[1], markup.join_sections(sections))
    if hidden_names:
        name_list = truncate_text(", ".join(hidden_names), 200)
        document.add_warning(f"Its hidden sheets were not read: {name_list}.")
    return document


def _move_cell_notes(row: list[str]) -> list[str]:
    """Append each note that `xlsx._insert_cell_notes` added to the cell that it belongs to."""
    for index, cell in enumerate(row):
        if cell.startswith(markup.SECTION_BREAK):
            distance, _, note = cell[1:].partition(" ")
            target_index, row[index] = max(0, index - int(distance)), ""
            row[target_index] = f"{row[target_index]} {note}".lstrip()
    return row
