"""Reads Word documents."""

from collections.abc import Iterator

from workspaces.formats.documents import WORD_MEDIA_TYPE, Document, markup
from workspaces.formats.documents.blocks import BlockFormatter
from workspaces.formats.documents.package import (
    Element,
    Package,
    create_element,
    get_attribute,
    get_local_name,
    get_relationship_id,
    join_paragraph_texts,
)
from workspaces.formats.documents.symbols import translate_symbols

_SCRIPT_STARTS = {"superscript": markup.SUPERSCRIPT_START, "subscript": markup.SUBSCRIPT_START}
_FALSE_VALUES = ("0", "false", "off")


def read_docx(data: bytes) -> Document:
    package = Package(data)
    main_part = package.find_main_part("word/document.xml")
    body = package.edit_part(main_part).find("{*}body")
    style_alignments = {
        get_attribute(style, "styleId"): get_attribute(style.find("{*}rPr/{*}vertAlign"), "val")
        for name in package.find_related_parts(main_part, "styles")
        for style in package.parse_part(name).iter("{*}style")
    }
    comments = {
        get_attribute(comment, "id"): markup.format_comment(
            get_attribute(comment, "author"), join_paragraph_texts(comment)
        )
        for name in package.find_related_parts(main_part, "comments")
        for comment in package.parse_part(name).iter("{*}comment")
    }
    note_parts = package.find_related_parts(main_part, "footnotes", "endnotes")
    header_blocks = list(_collect_margin_blocks(package, main_part, "header"))
    footer_blocks = list(_collect_margin_blocks(package, main_part, "footer"))
    body[:0] = header_blocks
    body.extend(footer_blocks)
    for root in [body, *map(package.edit_part, note_parts)]:
        for run in list(root.iter(create_element(body, "r").tag)):
            _rewrite_run(run, style_alignments, comments)
        for control in root.iter("{*}sdt"):
            _rewrite_checkbox(control)
    text = BlockFormatter(package.serialize_package(), "docx").format_document()
    document = Document(WORD_MEDIA_TYPE, text)
    if next(body.iter("{*}altChunk"), None) is not None:
        document.add_warning("Its imported parts were not read. Save it in Word to convert them.")
    if object_count := len(package.find_related_parts(main_part, "oleObject", "package")):
        document.add_warning(f"The objects embedded in it ({object_count}) were not read.")
    return document


def _collect_margin_blocks(package: Package, main_part: str, kind: str) -> Iterator[Element]:
    """Yield the content of each distinct header or footer, as `kind` selects."""
    relationships, texts = package.read_relationships(main_part), {""}
    for reference in package.edit_part(main_part).iter(f"{{*}}{kind}Reference"):
        relationship = relationships.get(get_relationship_id(reference))
        if relationship is None or relationship.target not in package.names:
            continue
        root = package.parse_part(relationship.target)
        for shape_text in root.iter("{*}textpath"):  # A watermark.
            text_element = create_element(root, "t", text=shape_text.get("string", ""))
            root.append(create_element(root, "p", create_element(root, "r", text_element)))
        for element in root.iter("{*}hyperlink", "{*}blip", "{*}imagedata"):
            element.attrib.clear()  # Its relationship id is not valid in the main part.
        if (text := join_paragraph_texts(root).strip()) not in texts and not text.isdigit():
            texts.add(text)
            yield from list(root)


def _is_enabled(toggle: Element | None) -> bool:
    return toggle is not None and get_attribute(toggle, "val") not in _FALSE_VALUES


def _rewrite_run(run: Element, style_alignments: dict[str, str], comments: dict[str, str]) -> None:
    properties = {get_local_name(item): item for item in run.iterfind("{*}rPr/*")}
    alignment = get_attribute(properties.get("vertAlign"), "val") or style_alignments.get(
        get_attribute(properties.get("rStyle"), "val"), ""
    )
    is_hidden = _is_enabled(properties.get("vanish"))
    for child in list(run):
        match get_local_name(child):
            case "t" if is_hidden:
                text = ""
            case "t":
                font_name = get_attribute(properties.get("rFonts"), "ascii")
                text = translate_symbols(child.text or "", font_name)
                if text == child.text and alignment not in _SCRIPT_STARTS:
                    continue
            case "sym":
                character = chr(int(get_attribute(child, "char", "20"), 16))
                text = translate_symbols(character, get_attribute(child, "font"))
            case "noBreakHyphen":
                text = "-"
            case "ptab":
                text = " "
            case "commentReference":
                text = f" {comments.get(get_attribute(child, 'id'), '')} "
            case "fldChar" if field_value := _get_form_field_value(child):
                text_element = create_element(run, "t", text=field_value)
                run.addprevious(create_element(run, "r", text_element))
                continue
            case "ruby":
                base, reading = child.find("{*}rubyBase"), child.find("{*}rt")
                text = f"{''.join(base.itertext('{*}t'))}({''.join(reading.itertext('{*}t'))})"
            case _:
                continue
        if text and alignment in _SCRIPT_STARTS:
            text = f"{_SCRIPT_STARTS[alignment]}{text}{markup.SCRIPT_END}"
        run.replace(child, create_element(run, "t", text=text))


def _get_form_field_value(field: Element) -> str:
    """Return the state of a legacy check box or drop-down list, which has no result text."""
    if (checkbox := field.find("{*}ffData/{*}checkBox")) is not None:
        state = checkbox.find("{*}checked")
        is_checked = _is_enabled(checkbox.find("{*}default") if state is None else state)
        return markup.format_checkbox(is_checked)
    entries = field.findall("{*}ffData/{*}ddList/{*}listEntry")
    index = int(get_attribute(field.find("{*}ffData/{*}ddList/{*}result"), "val", "0"))
    return get_attribute(entries[index], "val") if index < len(entries) else ""


def _rewrite_checkbox(control: Element) -> None:
    """A check box's content can be any glyph, or missing, so its state is read instead."""
    checkbox, content = control.find("{*}sdtPr/{*}checkbox"), control.find("{*}sdtContent")
    if checkbox is None or content is None:
        return
    symbol = markup.format_checkbox(_is_enabled(checkbox.find("{*}checked")))
    if (text_element := content.find(".//{*}t")) is None:
        paragraph = next(content.iter("{*}p"), content)
        paragraph.append(create_element(content, "r", create_element(content, "t", text=symbol)))
    elif len(text := text_element.text or "") < 2 or not text[0].isalnum():
        text_element.text = symbol + text[1:]
    else:
        text_element.text = f"{symbol} {text}"
