"""Applies the user's verdict on a "Learned" card."""

from typing import Literal
from uuid import UUID

from django.db import transaction
from django.shortcuts import get_object_or_404

from engine.access import lock_own_chat
from engine.executions import events
from engine.executions.chat_writer import open_chat_writer
from engine.models import Event, Execution
from memory.access import filter_visible_memories
from memory.actions import filter_current_ids, update_memory, withdraw_memory
from memory.models import Scope
from workspaces.access import access_member
from workspaces.core.errors import ConflictError
from workspaces.models import User

Verdict = Literal["share", "keep_private", "undo"]
NARRATIONS = {"share": "Shared", "keep_private": "Kept private", "undo": "Undone"}


@transaction.atomic
def apply_lesson_verdict(*, user: User, chat_id: UUID, memory_id: UUID, verdict: Verdict) -> None:
    with open_chat_writer(lock_own_chat(user.id, chat_id)) as writer:
        rows = Event.objects.filter(chat=chat_id, type=events.LessonLearned.tag)
        row = get_object_or_404(rows, data__memory_id=str(memory_id))
        lesson = events.LessonLearned.from_row(row)
        actor = access_member(user, writer.chat.workspace_id)
        has_memory = filter_visible_memories(actor).filter(pk=memory_id).exists()
        project_id = lesson.project_id if verdict == "share" else None
        shared_scope = Scope.PROJECT if project_id else Scope.WORKSPACE
        scope = shared_scope if verdict == "share" else Scope.USER
        if verdict != "undo":
            if not has_memory:
                raise ConflictError("That memory has been deleted since.")
            replaced_ids = filter_current_ids(actor, lesson.replaces) if verdict == "share" else []
            update_memory(
                actor=actor,
                memory_id=memory_id,
                scope=scope,
                project_id=project_id,
                replaces=replaced_ids,
            )
        elif has_memory:
            withdraw_memory(actor=actor, memory_id=memory_id)
        payload = events.LessonJudged(str(memory_id), verdict, scope)
        writer.emit_event(Execution(pk=row.execution_id), payload, NARRATIONS[verdict])
