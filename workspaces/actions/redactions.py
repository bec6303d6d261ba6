"""Undo for an item with later edits: removes the write's text and preserves those edits."""

from typing import Any
from uuid import uuid4

from workspaces.access import require_role
from workspaces.actions.writes import Write, update_item
from workspaces.core.redaction import Insertion
from workspaces.models import Member, Role

TEXT_FIELDS = ("title", "name", "purpose", "description", "body", "onnie_md")
REQUIRED_FIELDS = ("title", "name")


def get_written_fields(item: Any, write: Write) -> list[str]:
    """Return the text fields of `item` that `write` set, or none if `item` has no history."""
    if not hasattr(item, "history"):
        return []
    old_values = write["before"]
    return [
        field_name
        for field_name in TEXT_FIELDS
        if hasattr(item, field_name) and (old_values is None or field_name in old_values)
    ]


def redact_write(actor: Member, item: Any, write: Write) -> None:
    """Remove the text that `write` inserted from the locked `item` and all its later versions."""
    fields, old_values = get_written_fields(item, write), write["before"] or {}
    if "onnie_md" in old_values:
        require_role(actor, Role.EDITOR, Role.ADMIN)
    written_revision = item.history.get(version=write["version"])
    insertions = {
        field_name: Insertion(old_values.get(field_name, ""), getattr(written_revision, field_name))
        for field_name in fields
    }

    # Not `before`, which keeps text that another Undo has removed from the history since.
    previous_revision = (
        item.history.filter(history_id__lt=written_revision.history_id)
        .order_by("history_id")
        .last()
    )

    def get_redacted_fields(version: Any) -> dict[str, Any]:
        texts = {
            field_name: insertions[field_name].remove_from(getattr(version, field_name))
            for field_name in fields
        }
        emptied_fields = (
            field_name
            for field_name in REQUIRED_FIELDS
            if field_name in texts and not texts[field_name].strip()
        )
        return texts | {
            field_name: getattr(previous_revision, field_name, "Untitled")
            for field_name in emptied_fields
        }

    later_revisions = item.history.filter(history_id__gt=written_revision.history_id)
    for revision in later_revisions.only(*fields).iterator(chunk_size=20):
        item.history.filter(history_id=revision.history_id).update(**get_redacted_fields(revision))
    # Create a version even if the text is already removed, or another user's Undo could restore it.
    update_item(actor, item, get_redacted_fields(item) | {"version": uuid4()})
