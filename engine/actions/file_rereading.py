"""Reads stored files again: to finish their OCR, and after an upgrade that improves the readers."""

from uuid import UUID

from engine.models import ChatFile
from workspaces.actions.writes import broadcast_change
from workspaces.db.transactions import (
    execute_query,
    open_operator_transaction,
    open_user_transaction,
)
from workspaces.formats.documents import CHART_MEDIA_TYPE, read_document_in_background
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.models import File
from workspaces.storage import build_document_fields, open_blob


def reread_next_file() -> bool:
    """Claim and read the next workspace file and chat file. Return False if none is due."""
    with open_operator_transaction():
        claims = execute_query("SELECT * FROM onnie.claim_file_to_reread()")
    for file_id, user_id, is_chat_file in claims:
        if user_id:  # Otherwise nobody can write the file now, and the claim expires.
            _reread_file(ChatFile if is_chat_file else File, file_id, user_id)
    return bool(claims)


def _reread_file(model: type[File | ChatFile], file_id: UUID, user_id: UUID) -> None:
    with open_user_transaction(user_id):
        if (file := model.objects.filter(pk=file_id).first()) is None:
            return
    fields = _read_changed_fields(file) | {"reread_at": None}
    with open_user_transaction(user_id):
        # An import can replace a file's contents meanwhile.
        model.objects.filter(pk=file_id, blob=file.blob.name).update(**fields)
        if isinstance(file, File):
            broadcast_change(file.workspace_id, File, file.project_id)


def _read_changed_fields(file: File | ChatFile) -> dict[str, object]:
    """A file that can no longer be read keeps the text that it has."""
    if file.media_type == CHART_MEDIA_TYPE:
        return {}
    try:
        with open_blob(file) as stream:
            document = read_document_in_background(stream.read(), file.name)
    except FileParseError as error:
        return {"warning": str(error)}
    has_lost_text = file.characters and not document.text
    return {} if has_lost_text else build_document_fields(document)
