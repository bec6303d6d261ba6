"""Reads Excel workbooks, with their links, comments and uncalculated formulas."""

import re
from collections.abc import Iterator

from workspaces.formats.documents import Document, markup, spreadsheets
from workspaces.formats.documents.package import (
    Element,
    Package,
    create_element,
    get_relationship_id,
    join_paragraph_texts,
)

_HYPERLINK_FORMULA_PATTERN = re.compile(r'HYPERLINK\(\s*"([^"]+)"\s*[,)]', re.IGNORECASE)
# The built-in currency formats, which a file can use without defining them.
_CURRENCY_FORMATS = {
    **dict.fromkeys((5, 6, 42), '"$"#,##0;("$"#,##0)'),
    **dict.fromkeys((7, 8, 44), '"$"#,##0.00;("$"#,##0.00)'),
    41: "#,##0;(#,##0)",
    43: "#,##0.00;(#,##0.00)",
}


def read_xlsx(data: bytes) -> Document:
    package = Package(data)
    if (main_part := package.find_main_part("xl/workbook.xml")).endswith(".bin"):
        return spreadsheets.read_xls(data)
    if spreadsheets.is_large_workbook(package):
        return spreadsheets.read_large_workbook(data)
    workbook, relationships = package.parse_part(main_part), package.read_relationships(main_part)
    for name in package.find_related_parts(main_part, "styles"):
        _define_currency_formats(package.edit_part(name))
    for name in package.find_related_parts(main_part, "sharedStrings"):
        if b"vertAlign" in package.archive.read(name):
            _mark_scripts(package.edit_part(name))
    # A writer that does not calculate stores 0 as each result, and sets this flag.
    has_placeholder_results = workbook.find("{*}calcPr[@fullCalcOnLoad]") is not None
    visible_names, hidden_names, notes, formula_count = [], [], {}, 0
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        if sheet.get("state", "visible") != "visible":
            hidden_names.append(sheet.get("name"))
            continue
        visible_names.append(sheet.get("name"))
        root = package.edit_part(name := relationships[get_relationship_id(sheet)].target)
        for element in root.iter("{*}row", "{*}col"):
            element.attrib.pop("hidden", None)  # A filter hides rows, which are still data.
        _mark_scripts(root)
        cell_notes = list(_read_cell_notes(package, name, root))
        formula_count += _insert_uncalculated_formulas(root, has_placeholder_results)
        unplaced_notes = _insert_cell_notes(root, cell_notes)
        notes[sheet.get("name")] = [*unplaced_notes, *_read_text_boxes(package, name)]
    document = spreadsheets.build_workbook(
        package.serialize_package(), "xlsx", visible_names, hidden_names, notes
    )
    document.add_warning(spreadsheets.UNCALCULATED_WARNING * bool(formula_count))
    return document


def _define_currency_formats(styles: Element) -> None:
    if (formats := styles.find("{*}numFmts")) is None:
        styles.insert(0, formats := create_element(styles, "numFmts"))
    defined_ids = {item.get("numFmtId") for item in formats}
    for format_id, code in _CURRENCY_FORMATS.items():
        if str(format_id) not in defined_ids:
            formats.append(item := create_element(styles, "numFmt"))
            item.attrib.update({"numFmtId": str(format_id), "formatCode": code})


def _mark_scripts(root: Element) -> None:
    for alignment in root.iter("{*}vertAlign"):
        text_element = alignment.getparent().getparent().find("{*}t")
        if text_element is not None and (position := alignment.get("val")) != "baseline":
            mark_text = (
                markup.mark_subscript if position == "subscript" else markup.mark_superscript
            )
            text_element.text = mark_text(text_element.text or "")


def _insert_uncalculated_formulas(sheet: Element, has_placeholder_results: bool) -> int:
    """Replace each formula that has no result by its text, and return their count."""
    formulas = [
        (item, item.getparent()) for item in sheet.iterfind("{*}sheetData/{*}row/{*}c/{*}f")
    ]
    shared_formulas = {
        formula.get("si"): (formula.text, cell.get("r"))
        for formula, cell in formulas
        if formula.text
    }
    count = 0
    for formula, cell in formulas:
        result = cell.findtext("{*}v")
        is_empty_string = result == "" and cell.get("t") == "str"
        if (result or is_empty_string) and not (has_placeholder_results and result == "0"):
            continue
        text = f"={formula.text or ''}"
        if not formula.text and formula.get("t") == "shared":
            from openpyxl.formula.translate import Translator

            shared_text, origin = shared_formulas[formula.get("si")]
            text = Translator(f"={shared_text}", origin).translate_formula(cell.get("r"))
        _set_cell_text(cell, text)
        count += 1
    return count


def _read_cell_notes(package: Package, name: str, sheet: Element) -> Iterator[tuple[str, str]]:
    """Yield the cell reference and the text of each link and comment of `sheet`."""
    relationships = package.read_relationships(name)
    for link in sheet.iterfind("{*}hyperlinks/{*}hyperlink"):
        if relationship := relationships.get(get_relationship_id(link)):
            fragment = f"#{link.get('location')}" if link.get("location") else ""
            yield link.get("ref", "").partition(":")[0], f"<{relationship.target}{fragment}>"
    for formula in sheet.iter("{*}f"):
        if match := _HYPERLINK_FORMULA_PATTERN.match(formula.text or ""):
            yield formula.getparent().get("r", ""), f"<{match[1]}>"
    for root in map(package.parse_part, package.find_related_parts(name, "comments")):
        authors = {str(index): item.text or "" for index, item in enumerate(root.iter("{*}author"))}
        for comment in root.iter("{*}comment"):
            author, text = (
                authors.get(comment.get("authorId"), ""),
                "".join(comment.itertext("{*}t")),
            )
            if author.startswith("tc="):  # A threaded comment, after a notice for older versions.
                author, text = "", text.split("\n\n", 2)[-1]
            yield comment.get("ref", ""), markup.format_comment(author, text)


def _insert_cell_notes(sheet: Element, cell_notes: list[tuple[str, str]]) -> list[str]:
    """Add each note in a new cell at the end of its row. Return the notes that have no row.

    Its own cell may hold a number, which only anydoc formats. So the note starts with the distance
    to that cell, and `_move_cell_notes` moves it there afterwards.
    """
    if not cell_notes:
        return []
    from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter

    rows, unplaced_notes = {row.get("r"): row for row in sheet.iter("{*}row")}, []
    for reference, text in cell_notes:
        row_number, column_number = coordinate_to_tuple(reference or "A1")
        if (row := rows.get(str(row_number))) is None or len(row) == 0 or not row[-1].get("r"):
            unplaced_notes.append(f"{reference}: {text}")
            continue
        note_column = max(column_number, coordinate_to_tuple(row[-1].get("r"))[1] + 1)
        row.append(cell := create_element(row, "c"))
        cell.set("r", f"{get_column_letter(note_column)}{row_number}")
        _set_cell_text(cell, f"{markup.SECTION_BREAK}{note_column - column_number} {text}")
    return unplaced_notes


def _set_cell_text(cell: Element, text: str) -> None:
    cell[:] = [create_element(cell, "is", create_element(cell, "t", text=text))]
    cell.set("t", "inlineStr")


def _read_text_boxes(package: Package, sheet_name: str) -> Iterator[str]:
    for name in package.find_related_parts(sheet_name, "drawing"):
        yield from filter(
            str.strip, map(join_paragraph_texts, package.parse_part(name).iter("{*}txBody"))
        )
