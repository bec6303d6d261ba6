"""Reads form values, links and comments, which are outside a page's content stream."""

import ctypes
from collections.abc import Callable
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from workspaces.formats.documents import markup
from workspaces.formats.documents.pdf.spans import Box, PageText, Span

_MARKUP_LABELS = {
    pdfium.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    pdfium.FPDF_ANNOT_UNDERLINE: "Underlined",
    pdfium.FPDF_ANNOT_SQUIGGLY: "Underlined",
    pdfium.FPDF_ANNOT_STRIKEOUT: "Struck out",
}
_BUTTON_TYPES = (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)


def extract_annotated_spans(
    page: pypdfium2.PdfPage, text: PageText
) -> tuple[list[Span], list[str]]:
    """Return the spans of `page` with its form values and links, and its comments."""
    count = pdfium.FPDFPage_GetAnnotCount(page)
    annotations = [pdfium.FPDFPage_GetAnnot(page, index) for index in range(count)]
    urls = [_get_link_url(page, annotation) for annotation in annotations]
    subtypes = [pdfium.FPDFAnnot_GetSubtype(annotation) for annotation in annotations]
    needs_words = any(urls) or any(subtype != pdfium.FPDF_ANNOT_LINK for subtype in subtypes)
    spans, comments = text.extract_spans(should_split_words=needs_words), []
    for annotation, subtype, url in zip(annotations, subtypes, urls, strict=True):
        pdfium.FPDFAnnot_GetRect(annotation, rect := pdfium.FS_RECTF())
        (left, right), (bottom, top) = (
            sorted([rect.left, rect.right]),
            sorted([rect.bottom, rect.top]),
        )
        box = text.rotate_box(left, bottom, right, top)
        if pdfium.FPDFAnnot_GetFlags(annotation) & pdfium.FPDF_ANNOT_FLAG_HIDDEN:
            pass
        elif subtype == pdfium.FPDF_ANNOT_WIDGET and page.formenv:
            _insert_field(spans, page.formenv.raw, annotation, box)
        elif url:
            comments.append(_insert_link(spans, url, box, text.text))
        elif subtype not in (pdfium.FPDF_ANNOT_LINK, pdfium.FPDF_ANNOT_POPUP):
            comments.append(_format_comment(annotation, subtype, _find_spans(spans, box)))
        pdfium.FPDFPage_CloseAnnot(annotation)
    return spans, list(dict.fromkeys(filter(None, comments)))


def _read_string(function: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium `function` that fills a UTF-16 buffer."""
    byte_count = function(*arguments, None, 0)
    buffer = (pdfium.FPDF_WCHAR * (byte_count // 2 + 1))()
    function(*arguments, buffer, byte_count)
    return " ".join(bytes(buffer).decode("utf-16-le", "replace").rstrip("\x00").split())


def _get_link_url(page: pypdfium2.PdfPage, annotation: Any) -> str:
    link = pdfium.FPDFAnnot_GetLink(annotation)
    if not link or not (action := pdfium.FPDFLink_GetAction(link)):
        return ""
    byte_count = pdfium.FPDFAction_GetURIPath(page.pdf, action, None, 0)
    buffer = ctypes.create_string_buffer(byte_count + 1)
    pdfium.FPDFAction_GetURIPath(page.pdf, action, buffer, byte_count)
    return buffer.value.decode(errors="replace")


def _find_spans(spans: list[Span], box: Box) -> list[Span]:
    left, bottom, right, top = box
    return [
        span
        for span in spans
        if bottom <= span.baseline + span.height / 4 <= top
        and left <= (span.left + span.right) / 2 <= right
    ]


def _insert_link(spans: list[Span], url: str, box: Box, page_text: str) -> str:
    """Add `url` to the spans in `box`. If there are none, return it for the end of the page."""
    if url.removeprefix("mailto:").rstrip("/") in page_text:
        return ""
    if not (linked_spans := _find_spans(spans, box)):
        return f"[Link: {url}]"
    linked_spans[0].text = f"[{linked_spans[0].text}"
    linked_spans[-1].text += f"]({markup.escape_url(url)})"
    return ""


def _format_comment(annotation: Any, subtype: int, covered_spans: list[Span]) -> str:
    contents = _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    author = _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"T")
    comment = markup.format_comment(author, contents) if contents else ""
    if subtype not in _MARKUP_LABELS or not covered_spans:
        return comment
    quote = " ".join(span.text for span in covered_spans)
    return f"[{_MARKUP_LABELS[subtype]}: {quote}] {comment}".rstrip()


def _get_field_value(form: Any, widget: Any) -> str:
    field_type = pdfium.FPDFAnnot_GetFormFieldType(form, widget)
    if field_type in _BUTTON_TYPES:
        return markup.format_checkbox(bool(pdfium.FPDFAnnot_IsChecked(form, widget)))
    selected_labels = [
        _read_string(pdfium.FPDFAnnot_GetOptionLabel, form, widget, index)
        for index in range(pdfium.FPDFAnnot_GetOptionCount(form, widget))
        if pdfium.FPDFAnnot_IsOptionSelected(form, widget, index)
    ]
    return ", ".join(selected_labels) or _read_string(
        pdfium.FPDFAnnot_GetFormFieldValue, form, widget
    )


def _insert_field(spans: list[Span], form: Any, widget: Any, box: Box) -> None:
    """Insert the value of `widget` beside its label or, with the field's name, below it."""
    if not (value := _get_field_value(form, widget)):
        return
    left, bottom, right, top = box
    line_indexes = [
        index
        for index, span in enumerate(spans)
        if bottom <= span.baseline + span.height / 4 <= top
    ]
    preceding_indexes = [index for index in line_indexes if spans[index].left <= left]
    if preceding_indexes:
        label_index = max(preceding_indexes, key=lambda index: spans[index].left)
        label, index = spans[label_index], label_index + 1
    elif line_indexes and value in (markup.CHECKED_BOX, markup.UNCHECKED_BOX):
        index = min(line_indexes, key=lambda index: spans[index].left)
        label = spans[index]
    else:
        name = _read_string(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        name = name or _read_string(pdfium.FPDFAnnot_GetFormFieldName, form, widget)
        upper_indexes = [index for index, span in enumerate(spans) if span.baseline > bottom]
        index = min(upper_indexes, key=lambda index: (spans[index].baseline, -index), default=-1)
        spans.insert(index + 1, Span(f"{name}: {value}", left, right, bottom, 10))
        return
    spans.insert(index, Span(value, left, right, label.baseline, label.height))
