"""Reads e-mail messages, with their attachments."""

import email
import email.policy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage

from workspaces.core.text import decode_text, truncate_text
from workspaces.formats.documents import Document, markup
from workspaces.formats.documents.html import extract_html_text
from workspaces.formats.documents.readers import parse_document
from workspaces.formats.subprocess_runner import FileParseError

HEADER_NAMES = ("Subject", "From", "To", "Cc", "Bcc", "Date")
ENCRYPTED_MESSAGE = "This message is encrypted. Save a decrypted copy, and use that."
MAX_WARNING_CHARACTERS = 1000
MAX_LOGO_BYTES = 20_000  # A smaller inline image is taken for part of a signature.
_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_SECTION_HEADING_PATTERN = re.compile(r"^(?=## (?:Page|Slide|Sheet) )", re.MULTILINE)


@dataclass
class Mail:
    headers: dict[str, str]
    body: str
    attachments: list[tuple[str, bytes | Mail]] = field(default_factory=list)


def read_eml(data: bytes, ocr_seconds: int) -> Document:
    message = email.message_from_bytes(
        data.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default
    )
    return format_mail(_convert_message(message), ocr_seconds)


def format_mail(mail: Mail, ocr_seconds: int) -> Document:
    document = Document("message/rfc822")
    headers = "\n".join(f"{name}: {value}" for name, value in mail.headers.items() if value)
    blocks = [headers, mail.body.strip()]
    for name, content in mail.attachments:
        attachment = _read_attachment(name, content, ocr_seconds // len(mail.attachments))
        # An attachment's pages are not the message's.
        blocks += [f"## Attachment {name}", _SECTION_HEADING_PATTERN.sub("#", attachment.text)]
        document.is_incomplete |= attachment.is_incomplete
        if attachment.warning:
            document.add_warning(f"Attachment {name}: {attachment.warning}")
    document.text = markup.join_blocks(blocks)
    document.warning = truncate_text(document.warning, MAX_WARNING_CHARACTERS)
    return document


def _read_attachment(name: str, content: bytes | Mail, ocr_seconds: int) -> Document:
    try:
        if isinstance(content, Mail):
            return format_mail(content, ocr_seconds)
        return parse_document(content, name, ocr_seconds)
    except FileParseError as error:
        return Document("", warning=str(error))


def _convert_message(message: EmailMessage) -> Mail:
    if message.get_content_type() in _ENCRYPTED_TYPES:
        raise FileParseError(ENCRYPTED_MESSAGE)
    mail = Mail({name: ", ".join(map(str, message.get_all(name, []))) for name in HEADER_NAMES}, "")
    for part in _find_content_parts(message):
        name, content = " ".join((part.get_filename() or "").split()), part.get_payload(decode=True)
        if part.get_content_maintype() == "message" and part.is_multipart():
            if isinstance(inner_message := part.get_payload(0), EmailMessage):
                mail.attachments.append((name or "message", _convert_message(inner_message)))
        elif not isinstance(content, bytes) or part.get_content_subtype().endswith("-signature"):
            continue
        elif part.get_content_maintype() == "text" and not name and not part.is_attachment():
            text = _decode_body(part, content)
            is_html = part.get_content_subtype() == "html"
            mail.body = markup.join_blocks(
                [mail.body, extract_html_text(text) if is_html else text]
            )
        elif part.is_attachment() or not part["Content-ID"] or len(content) > MAX_LOGO_BYTES:
            mail.attachments.append((name or part.get_content_type(), content))
    return mail


def _find_content_parts(part: EmailMessage) -> Iterator[EmailMessage]:
    """Yield the leaves of `part`. Of alternative bodies, HTML has the tables and the links."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    children = [child for child in part.iter_parts() if isinstance(child, EmailMessage)]
    if part.get_content_subtype() == "alternative" and part.get_body(("html",)):
        children = [child for child in children if child.get_content_type() != "text/plain"]
    for child in children:
        yield from _find_content_parts(child)


def _decode_body(part: EmailMessage, content: bytes) -> str:
    try:
        return content.decode(part.get_content_charset(""))
    except LookupError, ValueError:  # The charset is missing or wrong.
        return decode_text(content)[0]
