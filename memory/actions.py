from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from memory.access import (
    filter_visible_memories,
    get_personal_owner_id,
    is_memory_author,
    require_edit_permission,
)
from memory.embeddings.service import get_embedding_fields
from memory.embeddings.types import Embedding
from memory.models import CURRENT_FILTER, MAX_CHARACTERS, Contribution, Kind, Memory, Scope
from memory.text.credentials import detect_credential
from workspaces.access import get_for_update
from workspaces.actions import writes
from workspaces.core.errors import ConflictError
from workspaces.core.text import sanitize_text
from workspaces.models import Member

MAX_REPLACED_MEMORIES = 20
UNDO_FIELDS = ["scope", "user_id", "project_id", "kind", "content", "created_at", "replaced_by"]


def validate_content(content: str) -> str:
    content = sanitize_text(content).strip()
    if not content:
        raise ValidationError("The memory is empty.")
    if len(content) > MAX_CHARACTERS:
        raise ValidationError(
            f"A memory can have at most {MAX_CHARACTERS:,} characters, and this one has "
            f"{len(content):,}. Longer text belongs on a page."
        )
    if credential_type := detect_credential(content):
        raise ValidationError(
            f"This looks like it holds a credential ({credential_type}), which memory rejects. "
            "Save its location instead."
        )
    return content


@transaction.atomic
def add_memory(
    *,
    actor: Member,
    content: str,
    kind: str = Kind.FACT,
    scope: str = "",
    project_id: UUID | None = None,
    replaces: Sequence[UUID] = (),
    embedding: Embedding | None = None,
) -> Memory:
    """The caller embeds `content`. Without `embedding`, the backfill does so later."""
    scope = scope or (Scope.PROJECT if project_id else Scope.WORKSPACE)
    memory = Memory(
        workspace_id=actor.workspace_id,
        kind=kind,
        content=validate_content(content),
        **_get_scope_fields(actor, scope, project_id),
        **get_embedding_fields(embedding),
    )
    writes.create_item(actor, memory)
    if memory.is_shared:
        Contribution.objects.create(memory_id=memory.id, user_id=actor.user_id)
    supersede_memories(actor=actor, memory=memory, replaces=replaces)
    return memory


@transaction.atomic(savepoint=False)
def supersede_memories(*, actor: Member, memory: Memory, replaces: Sequence[UUID]) -> None:
    """Mark `replaces` as replaced by `memory`. Any member may, because it is reversible."""
    if len(replaces) > MAX_REPLACED_MEMORIES:
        raise ValidationError(f"A memory can replace at most {MAX_REPLACED_MEMORIES} others.")
    for id in sorted(set(replaces) - {memory.id}):
        replaced_memory = get_for_update(filter_visible_memories(actor), id)
        if replaced_memory.replaced_by:
            raise ConflictError(f"“{replaced_memory}” has been replaced already.")
        if not memory.can_replace(replaced_memory):
            error_prefix = "A project's" if memory.is_shared else "A personal"
            raise ValidationError(f"{error_prefix} memory cannot replace one that others can see.")
        writes.update_item(actor, replaced_memory, {"replaced_by": memory.id})


@transaction.atomic
def update_memory(
    *,
    actor: Member,
    memory_id: UUID,
    version: UUID | None = None,
    replaces: Sequence[UUID] = (),
    embedding: Embedding | None = None,
    **fields: Any,
) -> Memory:
    """`fields` are as for `add_memory`. `embedding` is that of `content`."""
    memory = get_for_update(filter_visible_memories(actor).defer(None), memory_id)
    require_edit_permission(actor, memory)
    if "content" in fields:
        fields["content"] = validate_content(fields["content"])
        if fields["content"] != memory.content:
            fields |= get_embedding_fields(embedding)
    was_shared, old_project_id = memory.is_shared, memory.project_id
    scope = fields.get("scope", Scope.PROJECT if fields.get("project_id") else memory.scope)
    project_id = fields.get("project_id", old_project_id if scope == Scope.PROJECT else None)
    if changes_scope := (scope, project_id) != (memory.scope, old_project_id):
        if not is_memory_author(actor, memory):
            raise PermissionDenied("Only the user who shared a memory can change who sees it.")
        fields |= _get_scope_fields(actor, scope, project_id)
        Contribution.objects.filter(pk=memory.id).delete()
    writes.update_item(actor, memory, fields, version)
    if changes_scope and memory.is_shared:
        Contribution.objects.create(memory_id=memory.id, user_id=actor.user_id)
    if changes_scope and was_shared:
        _restore_replaced(actor, memory, only_wider=True)
        writes.broadcast_change(actor.workspace_id, Memory, old_project_id)
    supersede_memories(actor=actor, memory=memory, replaces=replaces)
    return memory


@transaction.atomic
def delete_memory(*, actor: Member, memory_id: UUID) -> Memory:
    """Delete the memory. The memories that it replaced remain replaced."""
    memory = get_for_update(filter_visible_memories(actor), memory_id)
    require_edit_permission(actor, memory)
    writes.delete_item(memory, UNDO_FIELDS)
    return memory


@transaction.atomic
def withdraw_memory(*, actor: Member, memory_id: UUID) -> None:
    """Delete the memory. Those it replaced are restored, or reassigned to its successor."""
    memory = delete_memory(actor=actor, memory_id=memory_id)
    if successor := memory.replaced_by:
        filter_visible_memories(actor).filter(replaced_by=memory.id).update(replaced_by=successor)
    _restore_replaced(actor, memory)


@transaction.atomic
def restore_memory(*, actor: Member, memory_id: UUID) -> Memory:
    return writes.update_item(
        actor, get_for_update(filter_visible_memories(actor), memory_id), {"replaced_by": None}
    )


def filter_current_ids(actor: Member, ids: Sequence[UUID]) -> list[UUID]:
    return list(
        filter_visible_memories(actor)
        .filter(CURRENT_FILTER, pk__in=ids)
        .values_list("id", flat=True)
    )


def _restore_replaced(actor: Member, memory: Memory, *, only_wider: bool = False) -> None:
    for replaced_memory in (
        filter_visible_memories(actor).filter(replaced_by=memory.id).select_for_update()
    ):
        if not (only_wider and memory.can_replace(replaced_memory)):
            writes.update_item(actor, replaced_memory, {"replaced_by": None})


def _get_scope_fields(actor: Member, scope: str, project_id: UUID | None) -> dict[str, Any]:
    if scope == Scope.USER and not get_personal_owner_id(actor):
        raise PermissionDenied("A Task run has no personal memory.")
    if (scope == Scope.PROJECT) != bool(project_id):
        raise ValidationError("project_id: Give it with the scope project, and with no other.")
    user_id = actor.user_id if scope == Scope.USER else None
    return {"scope": scope, "user_id": user_id, "project_id": project_id}
