"""Records and undoes a run's writes to the workspace."""

from uuid import UUID

from django.db import transaction
from django.shortcuts import get_object_or_404
from django.utils import timezone

from engine.access import access_execution, lock_own_chat
from engine.executions import events
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.models import Change, Execution
from workspaces.access import access_member
from workspaces.actions.undo import revert_writes
from workspaces.actions.writes import Write
from workspaces.models import User
from workspaces.rendering.references import strip_references


def record_change(
    writer: ChatWriter, execution: Execution, summary: str, reference: str, writes: list[Write]
) -> None:
    change = Change.objects.create(
        execution=execution,
        user_id=execution.user_id,
        summary=summary,
        reference=reference,
        writes=writes,
    )
    writer.chat_changes["has_changes"] = True
    _emit_change_event(writer, execution, change)


def reassign_changes(writer: ChatWriter, old_id: UUID, new_execution: Execution) -> None:
    """Move the changes of turn `old_id` to `new_execution`. Replacing a turn reverts nothing."""
    active_changes = Change.objects.filter(execution=old_id, undone_at=None)
    for change in active_changes.defer("writes"):
        _emit_change_event(writer, new_execution, change)
    active_changes.update(execution=new_execution)


def _emit_change_event(writer: ChatWriter, execution: Execution, change: Change) -> None:
    narration = f"{change.summary} {strip_references(change.reference)}".strip()
    payload = events.ChangeRecorded(str(change.id), change.summary, change.reference)
    writer.emit_event(execution, payload, narration)


@transaction.atomic
def undo_changes(
    *, user: User, execution_id: UUID, change_id: UUID | None = None, remove_text: bool = False
) -> None:
    """Undo `change_id`, or all changes of the execution if it is None. Idempotent."""
    execution = access_execution(user, execution_id)
    with open_chat_writer(lock_own_chat(user.id, execution.chat_id)) as writer:
        changes = Change.objects.filter(execution=execution)
        if change_id:
            changes = changes.filter(pk=get_object_or_404(changes.only("id"), pk=change_id).id)
        active_changes = list(changes.filter(undone_at=None))
        actor = access_member(user, writer.chat.workspace_id)
        writes = [write for change in active_changes for write in change.writes]
        revert_writes(actor=actor, writes=writes, remove_text=remove_text)
        changes.filter(undone_at=None).update(undone_at=timezone.now(), writes=[])
        for change in active_changes:
            narration = f"Undone: {change.summary}"
            writer.emit_event(execution, events.ChangeUndone(str(change.id)), narration)
