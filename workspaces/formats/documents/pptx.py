"""Reads PowerPoint presentations."""

import re
from collections.abc import Iterator

from lxml import etree

from workspaces.formats.documents import SLIDES_MEDIA_TYPE, Document, markup
from workspaces.formats.documents.blocks import BlockFormatter
from workspaces.formats.documents.package import (
    Element,
    Package,
    create_element,
    get_relationship_id,
    join_paragraph_texts,
)
from workspaces.formats.documents.symbols import translate_symbols

HIDDEN_SLIDE_LABEL = "(Hidden slide)"
_DRAWING_NAMESPACE = "http://schemas.openxmlformats.org/drawingml/2006/main"
_SLIDE_BREAK_PATTERN = re.compile(f"^.*{markup.SECTION_BREAK}.*$", re.MULTILINE)


def read_pptx(data: bytes) -> Document:
    package = Package(data)
    main_part = package.find_main_part("ppt/presentation.xml")
    relationships = package.read_relationships(main_part)
    authors = {
        author.get("id"): author.get("name", "")
        for name in package.find_related_parts(main_part, "commentAuthors", "authors")
        for author in package.parse_part(name)
    }
    for slide_id in package.parse_part(main_part).iterfind("{*}sldIdLst/{*}sldId"):
        slide = package.edit_part(name := relationships[get_relationship_id(slide_id)].target)
        for root in [
            slide,
            *map(package.edit_part, package.find_related_parts(name, "notesSlide")),
        ]:
            _rewrite_runs(root)
        shapes = slide.find("{*}cSld/{*}spTree")
        if slide.get("show") in ("0", "false"):
            shapes.append(_create_text_box(shapes, HIDDEN_SLIDE_LABEL))
        shapes.insert(0, _create_text_box(shapes, markup.SECTION_BREAK))
        shapes.extend(
            _create_text_box(shapes, text) for text in _read_comments(package, name, authors)
        )
    formatter = BlockFormatter(package.serialize_package(), "pptx", heading_offset=1)
    return build_presentation(formatter.format_document())


def build_presentation(text: str) -> Document:
    """`text` has a SECTION_BREAK at the start of each slide."""
    slides = enumerate(_SLIDE_BREAK_PATTERN.split(text)[1:], 1)
    sections = [(f"Slide {number}", slide.strip()) for number, slide in slides]
    has_text = any(slide for _, slide in sections)
    return Document(SLIDES_MEDIA_TYPE, markup.join_sections(sections) if has_text else "")


def _rewrite_runs(root: Element) -> None:
    for text_element in root.iterfind(".//{*}r/{*}rPr/../{*}t"):
        properties = text_element.getparent().find("{*}rPr")
        text, font = text_element.text or "", properties.find("{*}sym")
        if font is not None and len(text) == 1 and text >= "\uf000":
            text = translate_symbols(text, font.get("typeface", ""))
        if offset := float(properties.get("baseline", "0").rstrip("%")):
            text = markup.mark_superscript(text) if offset > 0 else markup.mark_subscript(text)
        text_element.text = text


def _read_comments(package: Package, slide_name: str, authors: dict[str, str]) -> Iterator[str]:
    for name in package.find_related_parts(slide_name, "comments"):
        for comment in package.parse_part(name).iter("{*}cm", "{*}reply"):
            body = comment.find("{*}txBody")
            text = comment.findtext("{*}text", "") if body is None else join_paragraph_texts(body)
            yield markup.format_comment(authors.get(comment.get("authorId"), ""), text)


def _create_text_box(shapes: Element, text: str) -> Element:
    paragraph = etree.Element(f"{{{_DRAWING_NAMESPACE}}}p")
    paragraph.append(create_element(paragraph, "r", create_element(paragraph, "t", text=text)))
    return create_element(shapes, "sp", create_element(shapes, "txBody", paragraph))
