"""Reads OpenDocument text documents, presentations and spreadsheets."""

import re
from collections.abc import Iterator

from lxml import etree

from workspaces.formats.documents import (
    ENCRYPTED_MESSAGE,
    WORD_MEDIA_TYPE,
    Document,
    markup,
    spreadsheets,
)
from workspaces.formats.documents.blocks import BlockFormatter
from workspaces.formats.documents.opendocument_lists import TEXT, insert_list_numbers
from workspaces.formats.documents.package import (
    Element,
    Package,
    get_attribute,
    replace_with_text,
    resolve_path,
)
from workspaces.formats.documents.pptx import build_presentation
from workspaces.formats.documents.symbols import translate_symbols
from workspaces.formats.subprocess_runner import FileParseError

DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CELL_REFERENCE_PATTERN = re.compile(r"\[\.?([^\]:]*)(?:(:)\.?([^\]]*))?\]")


def read_odt(data: bytes) -> Document:
    package, content = _open_package(data)
    body = content.find("{*}body/{*}text")
    styles = package.parse_part("styles.xml") if "styles.xml" in package.names else content
    body[:0] = list(_collect_margin_blocks(styles, "header"))
    body.extend(list(_collect_margin_blocks(styles, "footer")))
    insert_list_numbers(body, [styles, content])
    _rewrite_content(package, content)
    text = BlockFormatter(package.serialize_package(), "odt").format_document()
    return Document(WORD_MEDIA_TYPE, text)


def read_odp(data: bytes) -> Document:
    package, content = _open_package(data)
    _rewrite_content(package, content)
    for page in content.iter(f"{DRAW}page"):
        frame = _create_frame(_create_paragraph(markup.SECTION_BREAK))
        frame.set("{urn:oasis:names:tc:opendocument:xmlns:presentation:1.0}class", "title")
        page.insert(0, frame)
    formatter = BlockFormatter(package.serialize_package(), "odp", heading_offset=1)
    return build_presentation(formatter.format_document())


def read_ods(data: bytes) -> Document:
    if spreadsheets.is_large_workbook(Package(data)):
        return spreadsheets.read_large_workbook(data)
    package, content = _open_package(data)
    hidden_styles = {
        get_attribute(properties.getparent(), "name")
        for properties in content.iter("{*}table-properties")
        if get_attribute(properties, "display") == "false"
    }
    visible_names, hidden_names, has_uncalculated_cells = [], [], False
    for sheet in content.findall(f"{{*}}body/{{*}}spreadsheet/{TABLE}table"):
        if get_attribute(sheet, "style-name") in hidden_styles:
            hidden_names.append(get_attribute(sheet, "name"))
            sheet.getparent().remove(sheet)
        else:
            visible_names.append(get_attribute(sheet, "name"))
    for cell in content.iterfind(f".//{TABLE}table-cell[@{TABLE}formula]"):
        if len(cell) == 0 and not any(name.endswith("value") for name in cell.attrib):
            formula = cell.get(f"{TABLE}formula").partition("=")[2]
            cell.append(_create_paragraph(_CELL_REFERENCE_PATTERN.sub(r"\1\2\3", f"={formula}")))
            has_uncalculated_cells = True
    _rewrite_content(package, content)
    document = spreadsheets.build_workbook(
        package.serialize_package(), "ods", visible_names, hidden_names
    )
    document.add_warning(spreadsheets.UNCALCULATED_WARNING * has_uncalculated_cells)
    return document


def _open_package(data: bytes) -> tuple[Package, Element]:
    package, manifest_name = Package(data), "META-INF/manifest.xml"
    if manifest_name in package.names and b"encryption-data" in package.archive.read(manifest_name):
        raise FileParseError(ENCRYPTED_MESSAGE)
    return package, package.edit_part("content.xml")


def _create_paragraph(text: str) -> Element:
    paragraph = etree.Element(f"{TEXT}p")
    paragraph.text = text
    return paragraph


def _create_frame(*blocks: Element) -> Element:
    frame = etree.Element(f"{DRAW}frame")
    etree.SubElement(frame, f"{DRAW}text-box").extend(blocks)
    return frame


def _collect_margin_blocks(styles: Element, kind: str) -> Iterator[Element]:
    """Yield the content of each distinct header or footer, as `kind` selects."""
    texts = {""}
    for margin in styles.iter(f"{{*}}{kind}", f"{{*}}{kind}-left", f"{{*}}{kind}-first"):
        if (text := "".join(margin.itertext()).strip()) not in texts and not text.isdigit():
            texts.add(text)
            yield from list(margin)


def _rewrite_content(package: Package, content: Element) -> None:
    etree.strip_elements(content, f"{TEXT}page-number", with_tail=False)
    roots = [package.parse_part(name) for name in package.names & {"styles.xml"}]
    style_properties = {
        get_attribute(properties.getparent(), "name"): properties
        for root in [*roots, content]
        for properties in root.iter("{*}text-properties")
    }
    for span in list(content.iter(f"{TEXT}span")):
        _rewrite_span(span, style_properties.get(get_attribute(span, "style-name")))
    for field in list(content.iter("{*}fieldmark", "{*}fieldmark-start")):
        replace_with_text(field, _get_form_field_value(field))
    checkboxes = {get_attribute(item, "id"): item for item in content.iter("{*}checkbox")}
    for control in list(content.iter(f"{DRAW}control")):
        if (checkbox := checkboxes.get(get_attribute(control, "control"))) is not None:
            symbol = markup.format_checkbox(get_attribute(checkbox, "current-state") == "checked")
            replace_with_text(control, f"{symbol} {get_attribute(checkbox, 'label')}")
    for paragraph in content.iterfind(f".//{TEXT}p//{TEXT}p"):
        etree.SubElement(paragraph, f"{TEXT}s")  # A space, or it joins the text around the box.
    for annotation in list(content.iter("{*}annotation")):
        _rewrite_annotation(annotation)
    for embedded_object in list(content.iter(f"{DRAW}object")):
        _rewrite_chart(package, embedded_object)


def _rewrite_span(span: Element, properties: Element | None) -> None:
    if get_attribute(properties, "display") == "none":
        replace_with_text(span, "")
        return
    span.text = translate_symbols(span.text or "", get_attribute(properties, "font-name"))
    position = get_attribute(properties, "text-position", "0").split()[0].rstrip("%")
    if position != "0" and span.text and len(span) == 0:
        is_lowered = position == "sub" or position.startswith("-")
        span.text = (markup.mark_subscript if is_lowered else markup.mark_superscript)(span.text)


def _get_form_field_value(field: Element) -> str:
    parameters = [(get_attribute(item, "name"), get_attribute(item, "value")) for item in field]
    if get_attribute(field, "type").endswith("FORMCHECKBOX"):
        return markup.format_checkbox(("Checkbox_Checked", "true") in parameters)
    entries = [value for name, value in parameters if name == "Dropdown_ListEntry"]
    index = int(dict(parameters).get("Dropdown_Selected", "0"))
    return entries[index] if 0 <= index < len(entries) else ""


def _rewrite_annotation(annotation: Element) -> None:
    if not (paragraphs := list(annotation.iter(f"{TEXT}p"))):
        return  # MathML has elements of the same name.
    text = " ".join("".join(paragraph.itertext()) for paragraph in paragraphs)
    comment = _create_paragraph(markup.format_comment(annotation.findtext("{*}creator", ""), text))
    parent = annotation.getparent()
    paragraph = next(annotation.iterancestors(f"{TEXT}p", f"{TEXT}h"), None)
    replace_with_text(annotation, "")
    if paragraph is not None:
        paragraph.addnext(comment)
    else:
        parent.append(_create_frame(comment) if parent.tag == f"{DRAW}page" else comment)


def _rewrite_chart(package: Package, embedded_object: Element) -> None:
    """Replace a chart by its titles and its data table."""
    name = resolve_path("", f"{get_attribute(embedded_object, 'href')}/content.xml")
    if name not in package.names:
        return
    if (chart := package.parse_part(name).find("{*}body/{*}chart")) is not None:
        blocks = [*chart.iterfind(f".//{{*}}title/{TEXT}p"), *chart.iter(f"{TABLE}table")]
        embedded_object.getparent()[:] = list(_create_frame(*blocks))
