"""Reads the main text of a fetched web page, without its navigation."""

from contextlib import suppress

import trafilatura

from workspaces.core.text import sanitize_text
from workspaces.formats.documents import Document
from workspaces.formats.subprocess_runner import FileParseError


def read_html(data: bytes, url: str, charset: str) -> Document:
    html: str | bytes = data
    with suppress(LookupError):  # Unknown `charset`: trafilatura detects the encoding.
        html = data.decode(charset, errors="replace")
    if (tree := trafilatura.load_html(html)) is None:
        tree = trafilatura.load_html(b"<html><body>" + data + b"</body></html>")
    title = " ".join((tree.findtext(".//title") or "").split()) if tree is not None else ""
    text = trafilatura.extract(tree, url, output_format="markdown", include_links=True)
    if not text:
        raise FileParseError("The page has no text to read. It may need JavaScript.")
    return Document("text/html", sanitize_text(text), title=sanitize_text(title))
