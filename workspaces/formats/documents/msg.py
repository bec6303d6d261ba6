"""Reads Outlook messages, which store MAPI properties in an OLE compound file ([MS-OXMSG])."""

import io
import struct
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import compressed_rtf
import olefile

from workspaces.core.text import decode_text
from workspaces.formats.documents import Document
from workspaces.formats.documents.html import extract_html_text
from workspaces.formats.documents.mail import ENCRYPTED_MESSAGE, MAX_LOGO_BYTES, Mail, format_mail
from workspaces.formats.documents.rtf import read_rtf
from workspaces.formats.subprocess_runner import FileParseError

# Property ids.
MESSAGE_CLASS, SUBJECT, BODY, RTF_BODY, HTML_BODY = 0x001A, 0x0037, 0x1000, 0x1009, 0x1013
SENDER_NAME, SENDER_ADDRESS, SENDER_SMTP_ADDRESS = 0x0C1A, 0x0C1F, 0x5D01
SUBMIT_TIME, DELIVERY_TIME, RECIPIENT_TYPE = 0x0039, 0x0E06, 0x0C15
DISPLAY_NAME, ADDRESS, SMTP_ADDRESS = 0x3001, 0x3003, 0x39FE
ATTACHMENT_DATA, SHORT_FILE_NAME, FILE_NAME, CONTENT_ID = 0x3701, 0x3704, 0x3707, 0x3712
RECIPIENT_HEADERS = {1: "To", 2: "Cc", 3: "Bcc"}
EMBEDDED_MESSAGE_NAME = "__substg1.0_3701000D/"
TIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
# The header size of the stream of fixed-length properties.
ROOT_HEADER_BYTES, EMBEDDED_HEADER_BYTES, CHILD_HEADER_BYTES = 32, 24, 8


class _Storage:
    """The properties of a message, recipient or attachment."""

    def __init__(self, file: olefile.OleFileIO, path: str, header_bytes: int) -> None:
        self.file, self.path = file, path
        entries = self.read_stream("__properties_version1.0")[header_bytes:]
        self.numbers = {
            property_id: value if property_type == 0x40 else value & 0xFFFFFFFF
            for property_type, property_id, _, value in struct.iter_unpack(
                "<HHIQ", entries[: len(entries) // 16 * 16]
            )
        }

    def read_stream(self, name: str) -> bytes:
        path = self.path + name
        return bytes(self.file.openstream(path).read()) if self.file.exists(path) else b""

    def read_bytes(self, property_id: int) -> bytes:
        return self.read_stream(f"__substg1.0_{property_id:04X}0102")

    def read_string(self, *property_ids: int) -> str:
        """Return the first of `property_ids` that has a value."""
        for prefix in (f"__substg1.0_{property_id:04X}" for property_id in property_ids):
            if data := self.read_stream(f"{prefix}001F"):
                return data.decode("utf-16-le", "replace").rstrip("\x00")
            if data := self.read_stream(f"{prefix}001E").rstrip(b"\x00"):
                return decode_text(data)[0]
        return ""

    def list_children(self, prefix: str) -> list[_Storage]:
        paths = sorted("/".join(names) for names in self.file.listdir(streams=False, storages=True))
        return [
            _Storage(self.file, f"{path}/", CHILD_HEADER_BYTES)
            for path in paths
            if path.startswith(self.path + prefix) and "/" not in path[len(self.path) :]
        ]


def read_msg(data: bytes, ocr_seconds: int) -> Document:
    root = _Storage(olefile.OleFileIO(io.BytesIO(data)), "", ROOT_HEADER_BYTES)
    return format_mail(_convert_message(root), ocr_seconds)


def _convert_message(message: _Storage) -> Mail:
    if message.read_string(MESSAGE_CLASS).upper() == "IPM.NOTE.SMIME":
        raise FileParseError(ENCRYPTED_MESSAGE)
    headers = {
        "Subject": message.read_string(SUBJECT),
        "From": _format_address(message, SENDER_NAME, SENDER_SMTP_ADDRESS, SENDER_ADDRESS),
    }
    recipients = message.list_children("__recip_version1.0_")
    for recipient_type, header_name in RECIPIENT_HEADERS.items():
        headers[header_name] = ", ".join(
            _format_address(recipient, DISPLAY_NAME, SMTP_ADDRESS, ADDRESS)
            for recipient in recipients
            if recipient.numbers.get(RECIPIENT_TYPE, 1) & 3 == recipient_type
        )
    if ticks := message.numbers.get(SUBMIT_TIME) or message.numbers.get(DELIVERY_TIME):
        headers["Date"] = format_datetime(TIME_EPOCH + timedelta(microseconds=ticks // 10))
    mail = Mail(headers, _read_body(message))
    for attachment in message.list_children("__attach_version1.0_"):
        name = attachment.read_string(FILE_NAME, SHORT_FILE_NAME, DISPLAY_NAME) or "file"
        path, content = (
            attachment.path + EMBEDDED_MESSAGE_NAME,
            attachment.read_bytes(ATTACHMENT_DATA),
        )
        is_logo = attachment.read_string(CONTENT_ID) and len(content) <= MAX_LOGO_BYTES
        if message.file.exists(f"{path}__properties_version1.0"):
            inner_message = _Storage(message.file, path, EMBEDDED_HEADER_BYTES)
            mail.attachments.append((name, _convert_message(inner_message)))
        elif not (is_logo and name.lower().endswith((".png", ".jpg", ".gif"))):
            mail.attachments.append((name, content))
    return mail


def _format_address(storage: _Storage, name_id: int, *address_ids: int) -> str:
    name, address = storage.read_string(name_id), storage.read_string(*address_ids)
    # An Exchange address is a directory path.
    return f"{name} <{address}>".lstrip() if "@" in address and address != name else name


def _read_body(message: _Storage) -> str:
    if html := decode_text(message.read_bytes(HTML_BODY).rstrip(b"\x00"))[0]:
        return extract_html_text(html)
    if (text := message.read_string(BODY)) or not (rtf := message.read_bytes(RTF_BODY)):
        return text
    return read_rtf(compressed_rtf.decompress(rtf)).text
