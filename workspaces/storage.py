"""Reading and writing file contents through Django's storage."""

from pathlib import PurePosixPath
from typing import IO, Any

from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.http import FileResponse
from django.utils import timezone

from workspaces.core.errors import SizeLimitError
from workspaces.core.text import sanitize_text
from workspaces.db.slow_requests import release_connection
from workspaces.db.transactions import execute_query, open_operator_transaction
from workspaces.formats.documents import (
    BINARY_MEDIA_TYPE,
    MAX_BYTES,
    TOO_LARGE_MESSAGE,
    Document,
    read_document,
)
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.models.files import DiscardedBlob, StoredFile

# However a browser interprets a file, it runs no script and has an opaque origin.
SANDBOX_CSP = "sandbox; default-src 'none'; style-src 'unsafe-inline'"
# A backup holds this advisory lock, so that no blob in its snapshot is deleted meanwhile.
BLOB_LOCK_KEY = "hashtext('onnie blobs')"


def read_upload(upload: Any) -> tuple[str, bytes, Document]:
    if upload.size > MAX_BYTES:
        raise SizeLimitError(TOO_LARGE_MESSAGE)
    name, data = sanitize_file_name(upload.name), upload.read()
    try:
        return name, data, read_document(data, name)
    except FileParseError as error:
        raise ValidationError(f"{name}: {error}") from error


def sanitize_file_name(raw_name: str) -> str:
    name = sanitize_text(" ".join(raw_name.replace("/", "-").split()))
    suffix = PurePosixPath(name).suffix[:20]
    return (name if len(name) <= 200 else name[:180] + suffix) or "file"


def populate_file[S: StoredFile](file: S, name: str, data: bytes, document: Document) -> S:
    """Set the content fields of `file`. `data` is written to storage when `file` is saved."""
    file.name, file.size, file.blob = name, len(data), ContentFile(data, "blob")
    for field_name, value in build_document_fields(document).items():
        setattr(file, field_name, value)
    return file


def build_document_fields(document: Document) -> dict[str, object]:
    return {
        "media_type": document.media_type,
        "preview": document.preview,
        "text": document.text,
        "characters": len(document.text),
        "warning": document.warning,
        "reread_at": timezone.now() if document.is_incomplete else None,
    }


def read_file_contents(file: StoredFile) -> tuple[str, bytes, Document]:
    document = Document(file.media_type, file.text, bytes(file.preview), warning=file.warning)
    document.is_incomplete = file.reread_at is not None
    with open_blob(file) as stream:
        return file.name, stream.read(), document


def open_blob(file: StoredFile) -> IO[bytes]:
    return default_storage.open(str(file.blob.name))


def build_download_response(file: StoredFile) -> FileResponse:
    media_type = file.media_type if file.is_image else BINARY_MEDIA_TYPE
    return stream_blob(str(file.blob.name), file.name, media_type, as_attachment=not file.is_image)


def stream_blob(
    blob_name: str, file_name: str, media_type: str, *, as_attachment: bool
) -> FileResponse:
    with release_connection():  # An S3 object is fetched here.
        response = FileResponse(
            default_storage.open(blob_name),
            as_attachment=as_attachment,
            filename=file_name,
            content_type=media_type,
            headers={"Content-Security-Policy": SANDBOX_CSP},
        )
    response.block_size = 2**18
    return response


def delete_discarded_blobs() -> None:
    with open_operator_transaction():
        if execute_query(f"SELECT pg_try_advisory_xact_lock({BLOB_LOCK_KEY})") == [(True,)]:
            for discarded_blob in DiscardedBlob.objects.all()[:500]:
                default_storage.delete(discarded_blob.name)
                discarded_blob.delete()
