"""Renders blocks as a Word document."""

import io
from datetime import UTC, datetime
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_TABLE_DIRECTION
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, Emu, Pt, RGBColor

from workspaces.formats.generated.blocks import BULLET, Block, Span, needs_landscape

A4_SIZE = (Cm(21), Cm(29.7))
MARGIN, LIST_INDENT = Cm(2.2), Cm(0.65)
LINK_COLOR = RGBColor(0x1A, 0x56, 0xB8)
ALIGNMENTS = {"center": WD_ALIGN_PARAGRAPH.CENTER, "end": WD_ALIGN_PARAGRAPH.RIGHT}
# The children of a paragraph's properties that this module sets, and that follow `w:bidi`.
_AFTER_BIDI_TAGS = ("w:spacing", "w:ind", "w:jc")


def render_docx(blocks: list[Block], title: str) -> bytes:
    document = docx.Document()
    properties, [section] = document.core_properties, document.sections
    properties.title, properties.author, properties.comments = title, "", ""
    properties.created = properties.modified = datetime.now(UTC)
    section.page_width, section.page_height = A4_SIZE
    if needs_landscape(blocks):
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_height, section.page_width = A4_SIZE
    section.left_margin = section.right_margin = MARGIN
    styles: Any = document.styles
    styles["Normal"].font.name = "Calibri"
    for block in blocks:
        if block.kind == "table":
            _add_table(document, block, section.page_width - 2 * MARGIN)
        else:
            _add_paragraph(document, block)
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def _add_paragraph(document: Any, block: Block) -> None:
    paragraph = document.add_paragraph(style=_get_style_name(block))
    if block.kind == "rule":
        paragraph.add_run("* * *")
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    if block.list_depth:
        paragraph.paragraph_format.left_indent = Emu(LIST_INDENT * block.list_depth)
        paragraph.paragraph_format.first_line_indent = Emu(-LIST_INDENT if block.marker else 0)
    if block.marker not in ("", BULLET):  # Word's own numbering would continue across lists.
        paragraph.add_run(f"{block.marker}\t")
    if block.is_right_to_left:
        properties = paragraph.paragraph_format.element.get_or_add_pPr()
        properties.insert_element_before(OxmlElement("w:bidi"), *_AFTER_BIDI_TAGS)
    _add_spans(paragraph, block.spans)


def _get_style_name(block: Block) -> str:
    if block.heading_level:
        return f"Heading {block.heading_level}"
    if block.marker:
        return "List Bullet" if block.marker == BULLET else "List"
    return "Quote" if block.is_quote else "Normal"


def _add_table(document: Any, block: Block, table_width: int) -> None:
    table = document.add_table(rows=0, cols=len(block.alignments), style="Table Grid")
    table.autofit = False
    if block.is_right_to_left:
        table.table_direction = WD_TABLE_DIRECTION.RTL
    for column, weight in zip(table.columns, block.column_weights, strict=True):
        column.width = Emu(int(table_width * weight / sum(block.column_weights)))
    for row_index, cells in enumerate(block.rows):
        for cell, spans, alignment in zip(
            table.add_row().cells, cells, block.alignments, strict=True
        ):
            [paragraph] = cell.paragraphs
            if alignment in ALIGNMENTS:
                paragraph.alignment = ALIGNMENTS[alignment]
            _add_spans(paragraph, spans, is_header=row_index == 0)
    # Repeat the header on each page.
    header_row = document.element.body.xpath("w:tbl[last()]/w:tr[1]")[0]
    header_row.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    document.add_paragraph()  # Word joins adjacent tables.


def _add_spans(paragraph: Any, spans: list[Span], *, is_header: bool = False) -> None:
    for span in spans:
        run = paragraph.add_run(span.text)
        styles = {"bold": span.is_bold or is_header, "italic": span.is_italic}
        styles |= {f"cs_{name}": is_set for name, is_set in styles.items()}  # Complex scripts.
        for name, is_set in (styles | {"strike": span.is_struck}).items():
            if is_set:
                setattr(run.font, name, True)
        if span.is_code:
            run.font.name, run.font.size = "Courier New", Pt(9.5)
        if span.url:  # python-docx reads hyperlinks, but has no call that adds one.
            run.font.underline, run.font.color.rgb = True, LINK_COLOR
            link_id = paragraph.part.relate_to(
                span.url, RELATIONSHIP_TYPE.HYPERLINK, is_external=True
            )
            run.element.addprevious(link := OxmlElement("w:hyperlink", {qn("r:id"): link_id}))
            link.append(run.element)
