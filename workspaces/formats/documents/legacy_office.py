"""Reads the binary formats of Word and PowerPoint 97–2003."""

from workspaces.formats.documents import WORD_MEDIA_TYPE, Document
from workspaces.formats.documents.blocks import BlockFormatter


def read_doc(data: bytes) -> Document:
    warning = (
        "In this old format, headers, text boxes, comments and equations are not read, and "
        "superscripts and tracked deletions read as plain text. Save it as DOCX to have them read."
    )
    return Document(WORD_MEDIA_TYPE, BlockFormatter(data, "doc").format_document(), warning=warning)


def read_ppt(data: bytes) -> Document:
    warning = (
        "In this old format, slide numbers, charts and links are not read, and tables and "
        "superscripts read as plain text. Save it as PPTX to have them read."
    )
    return Document("text/plain", BlockFormatter(data, "ppt").format_document(), warning=warning)
