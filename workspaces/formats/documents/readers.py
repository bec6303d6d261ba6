"""Selects the reader for a file's format. The readers run in a resource-limited subprocess."""

import io
import os
import pkgutil
import re
import zipfile
from typing import NamedTuple

from workspaces.core.text import sanitize_text
from workspaces.formats.documents import (
    BACKGROUND_OCR_SECONDS,
    ENCRYPTED_MESSAGE,
    MAX_BYTES,
    SHEET_MEDIA_TYPES,
    SLIDES_MEDIA_TYPE,
    Document,
    markup,
)
from workspaces.formats.documents.plain_text import read_text
from workspaces.formats.subprocess_runner import FileParseError

MAX_UNPACKED_BYTES = 4 * MAX_BYTES
BACKGROUND_NICENESS = 10
ZIP_MAGIC, OLE_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
BINARY_EXTENSIONS = {"pdf", "docx", "xlsx", "pptx", "odt", "ods", "odp", "epub"}
BINARY_EXTENSIONS |= {"png", "jpg", "jpeg", "gif", "webp"}
_IMAGE_MAGIC_PATTERN = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_MAIL_START_PATTERN = re.compile(
    rb"(Received|Return-Path|Delivered-To|MIME-Version): ", re.IGNORECASE
)


class Reader(NamedTuple):
    label: str
    function_path: str  # Imported on first use.
    uses_ocr: bool = False


READERS = {
    "pdf": Reader("PDF", "pdf.reader:read_pdf", uses_ocr=True),
    "docx": Reader("Word document", "docx:read_docx"),
    "doc": Reader("Word document", "legacy_office:read_doc"),
    "pptx": Reader("presentation", "pptx:read_pptx"),
    "ppt": Reader("presentation", "legacy_office:read_ppt"),
    "xlsx": Reader("workbook", "xlsx:read_xlsx"),
    "xls": Reader("workbook", "spreadsheets:read_xls"),
    "odt": Reader("document", "opendocument:read_odt"),
    "odp": Reader("presentation", "opendocument:read_odp"),
    "ods": Reader("workbook", "opendocument:read_ods"),
    "rtf": Reader("RTF document", "rtf:read_rtf"),
    "epub": Reader("book", "epub:read_epub"),
    "eml": Reader("message", "mail:read_eml", uses_ocr=True),
    "msg": Reader("message", "msg:read_msg", uses_ocr=True),
    "image": Reader("image", "images:read_image", uses_ocr=True),
    "tiff": Reader("image", "images:read_tiff", uses_ocr=True),
}
_PART_PREFIXES = {"word/document": "docx", "xl/workbook": "xlsx", "ppt/presentation": "pptx"}
_PART_PREFIXES |= {"META-INF/container.xml": "epub"}
_OPENDOCUMENT_TYPES = {b"text": "odt", b"spreadsheet": "ods", b"presentation": "odp"}
_OLE_STREAMS = {"WordDocument": "doc", "PowerPoint Document": "ppt", "Workbook": "xls"}
_OLE_STREAMS |= {"Book": "xls", "__properties_version1.0": "msg"}
_PAGED_FORMATS = ("pdf", "tiff")


def parse_document(data: bytes, name: str, ocr_seconds: int = 0) -> Document:
    """Parse `data`. Its content, rather than `name`, determines the format where it can.

    No page's OCR starts after `ocr_seconds`; the result then has `is_incomplete` set.
    """
    extension = name.lower().rpartition(".")[2] if "." in name else ""
    reader = None
    try:
        if file_format := _detect_format(data, extension):
            reader = READERS[file_format]
            function = pkgutil.resolve_name(f"{__package__}.{reader.function_path}")
            document: Document = function(data, ocr_seconds) if reader.uses_ocr else function(data)
        elif extension in BINARY_EXTENSIONS:
            raise FileParseError(
                f"This file is damaged, or is not a valid {extension.upper()} file."
            )
        else:
            document = read_text(data, extension)
    except FileParseError, MemoryError:
        raise
    except ModuleNotFoundError as error:
        message = f"This server lacks the Python module {error.name}. Run Onnie's install again."
        raise FileParseError(message) from error
    except Exception as error:  # A parser can raise any exception on malformed input.
        label = reader.label if reader else "file"
        raise FileParseError(f"This {label} is damaged, and cannot be read.") from error
    if len(document.text) > MAX_BYTES:
        raise FileParseError(f"Its text unpacks to more than {MAX_BYTES // 2**20} MB.")
    document.text = sanitize_text(document.text.replace("\r\n", "\n").replace("\r", "\n"))
    document.warning = sanitize_text(document.warning)
    has_sections = file_format in _PAGED_FORMATS or document.media_type in (
        SLIDES_MEDIA_TYPE,
        SHEET_MEDIA_TYPES[1],
    )
    if reader and not has_sections:
        document.text = markup.escape_section_headings(document.text)
    if reader and not (document.text or document.preview or document.warning):
        raise FileParseError(f"This {reader.label} has no text: it is empty, or has only images.")
    return document


def parse_at_low_priority(data: bytes, name: str) -> Document:
    from workspaces.formats.documents.ocr import PENDING_MESSAGE

    os.nice(BACKGROUND_NICENESS)
    document = parse_document(data, name, BACKGROUND_OCR_SECONDS)
    cause = f"OCR stops after {BACKGROUND_OCR_SECONDS // 60} minutes. Upload the file in parts."
    document.warning = document.warning.replace(PENDING_MESSAGE, cause)
    document.is_incomplete = False
    return document


def _detect_format(data: bytes, extension: str) -> str | None:
    """Return a key of READERS, or None for text and for unknown formats."""
    start = data[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"%PDF-") or (extension == "pdf" and b"%PDF-" in start):
        return "pdf"
    if data.startswith(ZIP_MAGIC):
        return _detect_package_format(data)
    if data.startswith(OLE_MAGIC):
        return _detect_compound_format(data)
    if _IMAGE_MAGIC_PATTERN.match(data):
        return "image"
    if data.startswith((b"II*\x00", b"MM\x00*")) and extension in ("tif", "tiff"):
        return "tiff"
    if start.startswith(b"{\\rtf"):
        return "rtf"
    is_mail = extension in ("", "msg", "doc") and _MAIL_START_PATTERN.match(start)
    return "eml" if is_mail or extension in ("eml", "mht", "mhtml") else None


def _detect_package_format(data: bytes) -> str | None:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if (unpacked_bytes := sum(item.file_size for item in archive.infolist())) > MAX_UNPACKED_BYTES:
        raise FileParseError(
            f"A file can unpack to at most {MAX_UNPACKED_BYTES // 2**20} MB. "
            f"This one unpacks to {unpacked_bytes // 2**20:,} MB."
        )
    names = archive.namelist()
    for prefix, file_format in _PART_PREFIXES.items():
        if any(name.startswith(prefix) for name in names):
            return file_format
    media_type = archive.read("mimetype").strip() if "mimetype" in names else b""
    return _OPENDOCUMENT_TYPES.get(media_type.rpartition(b".")[2].partition(b"-")[0])


def _detect_compound_format(data: bytes) -> str | None:
    import olefile

    is_message = "__substg1.0_".encode("utf-16-le") in data  # Its attachment may be encrypted.
    if "EncryptedPackage".encode("utf-16-le") in data and not is_message:
        raise FileParseError(ENCRYPTED_MESSAGE)
    file = olefile.OleFileIO(io.BytesIO(data))
    return next((name for stream, name in _OLE_STREAMS.items() if file.exists(stream)), None)
