"""User actions on the turns of a chat."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from engine.access import access_execution, lock_own_chat
from engine.actions.changes import reassign_changes
from engine.actions.files import consume_pending_files
from engine.billing.limits import check_content, enforce_send_rate_limit
from engine.executions import events, lifecycle
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.executions.delegations import cancel_turn_delegations
from engine.executions.signals import signal_stop
from engine.models import (
    Chat,
    Delegation,
    Event,
    Execution,
    Kind,
    Message,
    MessageRole,
    Reason,
    Status,
    Variant,
)
from engine.models.bots import BOT_UNAVAILABLE_MESSAGE
from engine.models.executions import OPEN_FILTER, WITHDRAWN_FILTER
from workspaces.core.errors import ConflictError
from workspaces.core.text import sanitize_text
from workspaces.db.transactions import execute_prepared, open_user_transaction
from workspaces.models import Member, User
from workspaces.rendering.references import strip_references

MAX_TITLE_LENGTH = 60
# These events are not part of the turn that they follow, so they are kept when it is replaced.
POST_TURN_EVENT_TYPES = (
    events.TaskReported.tag,
    events.LessonLearned.tag,
    events.LessonJudged.tag,
    events.FileShared.tag,
)
# The execution that a repeated `client_id` started, and whether any execution is open.
_CHAT_STATE_SQL = """
    SELECT (
        SELECT execution_id FROM engine_messages
        WHERE chat_id = %(chat)s AND client_id = %(client)s AND client_id <> ''
    ), EXISTS (
        SELECT FROM engine_executions WHERE chat_id = %(chat)s
        AND (status = 'running' OR reason IN ('awaiting_input', 'awaiting_approval'))
    )
"""


@transaction.atomic(savepoint=False)
def send_message(
    *,
    user: User,
    chat_id: UUID,
    content: str,
    variant: str | None = None,
    client_id: str | None = None,
) -> UUID:
    """Start a turn, queue one, or answer the open question. Returns the execution's id."""
    with open_chat_writer(lock_own_chat(user.id, chat_id)) as writer:
        check_content(content)
        client_id = client_id or ""
        [(duplicate_id, is_busy)] = execute_prepared(
            _CHAT_STATE_SQL, chat=chat_id, client=client_id
        )
        if duplicate_id:
            return duplicate_id  # type: ignore[no-any-return]
        enforce_send_rate_limit(user.id)
        current_execution = _get_first_open_execution(chat_id) if is_busy else None
        if current_execution and current_execution.awaits_input:
            return answer_input_request(
                writer, current_execution, content, user.time_zone, client_id=client_id
            )
        if current_execution and current_execution.awaits_approval and writer.chat.task_id:
            lifecycle.decline_call(writer, current_execution, content)
            lifecycle.resume_execution(writer, current_execution)
            return current_execution.id
        _require_interactive_chat(writer.chat)
        if current_execution and current_execution.awaits_approval:
            lifecycle.decline_call(writer, current_execution)
            lifecycle.end_execution(writer, current_execution, Status.INTERRUPTED, Reason.STOPPED)
            current_execution = _get_first_open_execution(chat_id)
        message_fields = {"client_id": client_id, "files": consume_pending_files(writer) or None}
        return _add_turn(
            writer,
            content,
            variant,
            user.time_zone,
            is_queued=current_execution is not None,
            **message_fields,
        ).id


@transaction.atomic
def add_earlier_turns(*, user: User, chat_id: UUID, messages: Sequence[tuple[str, str]]) -> None:
    """Add `messages`, a client-side history that starts with a user message, to a new chat."""
    with open_chat_writer(lock_own_chat(user.id, chat_id)) as writer:
        turns: list[Execution] = []
        for role, text in messages:
            if role == MessageRole.USER:
                timestamps = dict.fromkeys(["started_at", "ended_at"], timezone.now())
                fields = {"status": Status.COMPLETED, "variant": Variant.STANDARD, **timestamps}
                turns.append(Execution(chat_id=chat_id, user=user, **fields))
                position = writer.emit_event(turns[-1], events.ExecutionStarted(), "Thinking")
            else:
                payload = events.Replied(cut_off=False, tokens=0, credits=0)
                position = writer.emit_event(turns[-1], payload, "Replied")
            writer.add_message(
                turns[-1], MessageRole(role), text, position=position, time_zone=user.time_zone
            )
        Execution.objects.bulk_create(turns)


@transaction.atomic
def stop_execution(*, user: User, execution_id: UUID) -> None:
    """Stop the execution, or a consultation's parent turn, and the Tasks that it waits for."""
    execution_id = access_execution(user, execution_id).parent_execution_id or execution_id
    with lock_execution(user, execution_id) as (writer, execution):
        cancel_turn_delegations(writer.chat, execution)
        if execution.lease_expires_at and not execution.claimable:
            # The worker must end it, because only the worker has the partial reply.
            execution.stop_requested = True
            execution.save(update_fields=["stop_requested"])
            signal_stop(execution.id)
        elif execution.status == Status.RUNNING or execution.is_paused:
            lifecycle.end_execution(writer, execution, Status.INTERRUPTED, Reason.STOPPED)


@transaction.atomic
def retry_execution(*, user: User, execution_id: UUID, variant: str | None = None) -> UUID:
    """Resume a failed turn from its checkpoint, or replace any other turn with a new one."""
    with lock_execution(user, execution_id) as (writer, execution):
        _require_interactive_chat(writer.chat)
        _require_last_ended_turn(execution)
        enforce_send_rate_limit(user.id)
        if execution.status != Status.FAILED or execution.reason == Reason.TOO_LONG:
            content = _get_first_user_message(execution).content
            new_turn = _replace_turn(writer, execution, content, variant, user.time_zone)
            # It is stored with the writer's other rows.
            new_turn.origin_id, new_turn.report_seqs = execution.origin_id, execution.report_seqs
            return new_turn.id
        if variant:
            Execution.objects.filter(pk=execution.id).update(variant=variant)
        lifecycle.start_execution(writer, execution)
        return execution.id


@transaction.atomic
def edit_last_message(
    *, user: User, execution_id: UUID, content: str, variant: str | None = None
) -> UUID:
    with lock_execution(user, execution_id) as (writer, execution):
        check_content(content)
        _require_interactive_chat(writer.chat)
        _require_last_ended_turn(execution)
        enforce_send_rate_limit(user.id)
        return _replace_turn(writer, execution, content, variant, user.time_zone).id


@contextmanager
def lock_execution(user: User, execution_id: UUID) -> Iterator[tuple[ChatWriter, Execution]]:
    chat_id = access_execution(user, execution_id).chat_id
    with open_chat_writer(lock_own_chat(user.id, chat_id)) as writer:
        # Reload under the chat lock. A worker's claim locks only this row, so lock it too.
        yield writer, get_object_or_404(Execution.objects.select_for_update(), pk=execution_id)


def _get_first_open_execution(chat_id: UUID) -> Execution | None:
    return Execution.objects.filter(OPEN_FILTER, chat=chat_id).order_by("created_at").first()


def _add_turn(
    writer: ChatWriter,
    content: str,
    variant: str | None,
    time_zone: str,
    is_queued: bool = False,
    **fields: Any,
) -> Execution:
    chat = writer.chat
    assert chat.bot
    execution = Execution(
        chat=chat, user_id=chat.user_id, variant=variant or chat.bot.default_model_variant
    )
    position = None
    if is_queued:
        execution.save()
        writer.emit_event(execution, events.ExecutionQueued(), "Queued")
    else:
        position = lifecycle.start_execution(writer, execution)
    writer.add_message(
        execution, MessageRole.USER, content, position=position, time_zone=time_zone, **fields
    )
    title = chat.title or _build_title(content)
    writer.chat_changes.update(last_sent_at=timezone.now(), title=title)
    if chat.last_seq:
        lifecycle.schedule_learning(writer)
    return execution


def answer_input_request(
    writer: ChatWriter, execution: Execution, content: str, time_zone: str, **fields: Any
) -> UUID:
    question_call = lifecycle.load_pending_calls(writer, execution)[0]
    seq = writer.emit_event(execution, events.InputAnswered(question_call.id), "Got your answer")
    writer.add_message(
        execution,
        MessageRole.USER,
        content,
        position=seq,
        tool_call_id=question_call.id,
        time_zone=time_zone,
        files=consume_pending_files(writer) or None,
        **fields,
    )
    lifecycle.resume_execution(writer, execution)
    lifecycle.schedule_learning(writer)
    return execution.id


def _require_interactive_chat(chat: Chat) -> None:
    if chat.task_id:
        raise ConflictError(
            "This is the thread of a Task. Comment on the Task to give its bot more to do."
        )
    if not (chat.bot and chat.bot.is_available):
        raise ConflictError(BOT_UNAVAILABLE_MESSAGE)


def _filter_turns(chat_id: UUID) -> QuerySet[Execution]:
    return Execution.objects.filter(chat=chat_id, parent_execution=None).exclude(WITHDRAWN_FILTER)


def _require_last_ended_turn(execution: Execution) -> None:
    if execution != _filter_turns(execution.chat_id).order_by("created_at").last():
        raise ConflictError("Only the last turn of a chat can be retried or edited.")
    if execution.status == Status.RUNNING:
        raise ConflictError("This turn is still running. Stop it first.")


def _replace_turn(
    writer: ChatWriter, old_turn: Execution, content: str, variant: str | None, time_zone: str
) -> Execution:
    other_turns = _filter_turns(old_turn.chat_id).exclude(pk=old_turn.id)
    if not other_turns.exists():  # Reset the state derived from the message being replaced.
        writer.chat_changes.update(skill_ids=[], memory_ids=None)
        if writer.chat.title == _build_title(_get_first_user_message(old_turn).content):
            writer.chat.title = ""
    executions = Execution.objects.filter(Q(pk=old_turn.id) | Q(parent_execution=old_turn))
    retained_events = Event.objects.filter(execution=old_turn, type__in=POST_TURN_EVENT_TYPES)
    Event.objects.filter(execution__in=executions).exclude(type__in=POST_TURN_EVENT_TYPES).delete()
    writer.emit_event(old_turn, events.ExecutionRemoved(), "Replaced by a new turn")
    files = _get_first_user_message(old_turn).files
    new_turn = _add_turn(writer, content, variant or old_turn.variant, time_zone, files=files)
    reassign_changes(writer, old_turn.id, new_turn)
    positions = retained_events.values("seq")
    Message.objects.filter(execution=old_turn, position__in=positions).update(execution=new_turn)
    retained_events.update(execution=new_turn)
    delegations = Delegation.objects.filter(chat=writer.chat, execution_id=old_turn.id)
    delegations.update(execution_id=new_turn.id)
    Execution.objects.filter(pk=old_turn.id).delete()
    return new_turn


def _get_first_user_message(execution: Execution) -> Message:
    return Message.objects.filter(execution=execution, role=MessageRole.USER).earliest("position")


def _build_title(content: str) -> str:
    prefix = strip_references(content.lstrip()[: 20 * MAX_TITLE_LENGTH])
    title = sanitize_text(" ".join(prefix.split())) or "New chat"
    if len(title) <= MAX_TITLE_LENGTH:
        return title
    return title[:MAX_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"


def stop_member_turns(member: Member, kind: Kind = Kind.TURN) -> None:
    # Row-level security hides their chats from other users.
    with open_user_transaction(member.user_id):
        turns = Execution.objects.filter(
            OPEN_FILTER, kind=kind, chat__workspace=member.workspace_id
        )
        # Newest first: otherwise ending one turn would start the next queued one.
        for id in list(turns.order_by("-created_at").values_list("id", flat=True)):
            stop_execution(user=member.user, execution_id=id)
