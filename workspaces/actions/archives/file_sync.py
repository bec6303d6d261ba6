"""Writes imported files."""

from collections.abc import Callable
from typing import Any

from django.utils import timezone

from workspaces.actions.writes import create_item, update_item
from workspaces.formats.archives.isolated import DocumentResult
from workspaces.formats.documents import Document
from workspaces.models import File, Member
from workspaces.models.files import StoredFile
from workspaces.storage import open_blob, populate_file, sanitize_file_name

CONTENT_FIELDS = [field.name for field in StoredFile._meta.fields if field.name != "name"]


def create_imported_file(
    actor: Member,
    fields: dict[str, Any],
    name: str,
    data: bytes,
    document: DocumentResult,
    add_note: Callable[[str], None],
) -> File:
    """A file that cannot be read is stored too, without text."""
    if isinstance(document, str):
        add_note(f"Stored, but its text cannot be read or searched. {document}")
        document = Document.build_opaque(document)
    elif document.warning and not document.preview:
        add_note(document.warning)
    file = populate_file(File(**fields), sanitize_file_name(name), data, document)
    return create_item(actor, file)


def update_imported_file(
    actor: Member,
    file: File,
    data: bytes,
    document: DocumentResult,
    add_note: Callable[[str], None],
) -> None:
    """Give `file` new contents under the same id, and keep the old ones as a file in the trash.

    The two rows swap their contents, so that each blob has one row, also after Undo.
    """
    if file.size == len(data):
        with open_blob(file) as stream:
            if stream.read() == data:
                return
    fields = {
        "workspace_id": file.workspace_id,
        "project_id": file.project_id,
        "trashed_at": timezone.now(),
    }
    trashed_file = create_imported_file(actor, fields, file.name, data, document, add_note)
    old_contents, new_contents = map(_get_contents, (file, trashed_file))
    update_item(actor, trashed_file, old_contents)
    update_item(actor, file, new_contents)


def _get_contents(file: File) -> dict[str, Any]:
    return {name: getattr(file, name) for name in CONTENT_FIELDS} | {"blob": file.blob.name}
