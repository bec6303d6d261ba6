"""Reads files that consist of text."""

import re

from workspaces.core.text import decode_text
from workspaces.formats.documents import SHEET_MEDIA_TYPES, Document

MIN_RELIABLE_CHARACTERS = 200  # Detecting a legacy encoding in less text can fail.
_HTML_START_PATTERN = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(<!--.{0,500}?-->\s*)?<(!doctype html|html)\b", re.IGNORECASE | re.DOTALL
)


def read_text(data: bytes, extension: str) -> Document:
    text, encoding = decode_text(data)
    if encoding is None:
        if extension in ("txt", "md", "csv", "tsv"):
            return Document.build_opaque("It contains binary data, or its encoding is unknown.")
        file_type = f"{extension.upper()} files" if extension else "this format"
        return Document.build_opaque(f"Onnie has no reader for {file_type}.")
    # Some applications export HTML under an office extension.
    can_be_html = extension in ("", "doc", "xls", "aspx", "php")
    if extension in ("html", "htm", "xhtml") or (can_be_html and _HTML_START_PATTERN.match(text)):
        from workspaces.formats.documents.html import extract_html_text

        document = Document("text/html", extract_html_text(text))
        if not document.text:
            document.add_warning("It has no text to read. It may need JavaScript.")
    else:
        document = Document(
            SHEET_MEDIA_TYPES[0] if extension in ("csv", "tsv") else "text/plain", text
        )
    if len(text) < MIN_RELIABLE_CHARACTERS and not text.isascii() and "utf" not in encoding:
        document.add_warning(f"It was read as {encoding}. If letters look wrong, save it as UTF-8.")
    return document
