"""Extracts a file's text or preview, for search and for models."""

from msgspec import Struct

from workspaces.formats.subprocess_runner import run_in_subprocess

MAX_BYTES = 50 * 2**20
TOO_LARGE_MESSAGE = f"A file can be at most {MAX_BYTES // 2**20} MB."
ENCRYPTED_MESSAGE = "This document is encrypted. Save a copy without its password, and use that."
TIMEOUT_SECONDS = 60  # Not counting OCR.
UPLOAD_OCR_SECONDS, BACKGROUND_OCR_SECONDS = 10, 1800
CHART_MEDIA_TYPE = "image/svg+xml"  # Only for generated charts. An uploaded SVG is text.
SHEET_MEDIA_TYPES = ("text/csv", "application/vnd.ms-excel")
WORD_MEDIA_TYPE, SLIDES_MEDIA_TYPE = "application/msword", "application/vnd.ms-powerpoint"
BINARY_MEDIA_TYPE = "application/octet-stream"


class Document(Struct):
    media_type: str
    text: str = ""
    preview: bytes = b""  # For an image: a JPEG scaled to the size that models accept.
    title: str = ""
    warning: str = ""  # What was not read, and why. It is shown to the user.
    is_incomplete: bool = False  # More time for OCR would yield more text.

    @classmethod
    def build_opaque(cls, cause: str) -> Document:
        return cls(BINARY_MEDIA_TYPE, warning=f"It is stored, but cannot be read. {cause}")

    def add_warning(self, warning: str) -> None:
        self.warning = f"{self.warning} {warning}".strip()


def read_document(data: bytes, name: str, ocr_seconds: int = UPLOAD_OCR_SECONDS) -> Document:
    """Parse `data` in a subprocess. Raise FileParseError if it is invalid."""
    reader = f"{__name__}.readers:parse_document"
    return run_in_subprocess(
        reader,
        data,
        name,
        ocr_seconds,
        result_type=Document,
        timeout_seconds=TIMEOUT_SECONDS + ocr_seconds,
    )


def read_document_in_background(data: bytes, name: str) -> Document:
    """Like `read_document`, but at a low CPU priority and with much more time for OCR."""
    reader = f"{__name__}.readers:parse_at_low_priority"
    timeout_seconds = BACKGROUND_OCR_SECONDS + 10 * TIMEOUT_SECONDS
    return run_in_subprocess(
        reader, data, name, result_type=Document, timeout_seconds=timeout_seconds
    )


def read_web_page(data: bytes, url: str, charset: str) -> Document:
    reader = f"{__name__}.web_pages:read_html"
    return run_in_subprocess(
        reader, data, url, charset, result_type=Document, timeout_seconds=TIMEOUT_SECONDS // 3
    )
