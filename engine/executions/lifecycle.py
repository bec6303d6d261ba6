"""State transitions of an execution: queued, running, paused, ended. Callers lock the chat."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from engine import metrics
from engine.executions import delegations, events, task_status
from engine.executions.chat_writer import ChatWriter
from engine.executions.signals import send_task
from engine.models import Execution, Kind, Message, Reason, Status
from engine.models.executions import PAUSE_REASONS
from engine.providers.types import ToolCall
from workspaces.db.prepared import build_update, execute_writes, fetch_instances

logger = logging.getLogger(__name__)

END_NARRATIONS = {
    "": "Done",
    Reason.AWAITING_INPUT: "Waiting for your answer",
    Reason.AWAITING_APPROVAL: "Waiting for your approval",
    Reason.STOPPED: "Stopped",
    Reason.ITERATION_CAP: "Reached the step limit for one turn",
}


def dispatch_execution(execution: Execution) -> None:
    """Make a new, paused or failed `execution` claimable, and enqueue its Celery task."""
    _update_execution(
        execution,
        status=Status.RUNNING,
        reason="",
        error="",
        started_at=execution.started_at or timezone.now(),
        ended_at=None,
        stop_requested=False,
        claimable=True,
        crashes=0,
    )
    enqueue_execution(execution)


def enqueue_execution(execution: Execution) -> None:
    """If the message is lost, a worker's sweep finds the execution."""
    transaction.on_commit(lambda: send_task("run_execution", execution.id, execution.user_id))


def start_execution(
    writer: ChatWriter, execution: Execution, seen: dict[str, str] | None = None
) -> int:
    """Start a turn. Return the position of its user message in the history."""
    dispatch_execution(execution)
    if execution._state.adding:
        writer.extra_rows.append(execution)
    return writer.emit_event(execution, events.ExecutionStarted(seen), "Thinking")


def resume_execution(writer: ChatWriter, execution: Execution) -> None:
    """Resume `execution`, which has received the input or approval that it paused for."""
    dispatch_execution(execution)
    if execution.kind == Kind.TASK_RUN:
        task_status.mark_run_resumed(writer, execution)


def decline_call(writer: ChatWriter, execution: Execution, comment: str = "") -> None:
    call = load_pending_calls(writer, execution)[0]
    writer.emit_event(execution, events.ApprovalAnswered(call.id, approved=False), "Declined")
    result = "The person declined this call, so it did not run." + (
        comment and f" They wrote: {comment}"
    )
    writer.add_result(execution, call, result, f"You declined {call.name}", ok=False)


def end_execution(
    writer: ChatWriter, execution: Execution, status: Status, reason: str = "", error: str = ""
) -> None:
    was_queued = execution.is_queued
    if status != Status.COMPLETED and reason not in PAUSE_REASONS:
        for child in Execution.objects.filter(parent_execution=execution, status=Status.RUNNING):
            end_consultation(writer, child, Status.INTERRUPTED, Reason.STOPPED)
        _skip_calls(writer, execution)
    _update_execution(
        execution,
        "fence = fence + 1",
        status=status,
        reason=reason,
        error=error,
        ended_at=timezone.now(),
        claimable=False,
        worker=None,
        lease_expires_at=None,
    )
    payload = events.ExecutionEnded(status, reason, started=not was_queued)
    writer.emit_event(execution, payload, error or END_NARRATIONS[reason])
    transaction.on_commit(lambda: _report_execution_end(execution))
    if writer.chat.learn_at:
        schedule_learning(writer)
    if execution.kind == Kind.TASK_RUN:
        task_status.sync_task_status(writer, execution)
    # A pause blocks the queue: a message sent before the question must not count as its answer.
    elif not was_queued and reason not in PAUSE_REASONS:
        _start_next_execution(writer)
        delegations.request_chat_resume(writer.chat)


def compute_learning_time() -> datetime:
    return timezone.now() + timedelta(seconds=settings.ONNIE_LEARN_AFTER_SECONDS)


def schedule_learning(writer: ChatWriter) -> None:
    if not (writer.chat.off_record or writer.chat.task_id):
        writer.chat_changes["learn_at"] = compute_learning_time()


def end_consultation(
    writer: ChatWriter, child: Execution, status: Status, reason: str = "", error: str = ""
) -> None:
    """End `child` without `execution_end`, which clients would treat as the end of the turn."""
    if status != Status.COMPLETED:
        _skip_calls(writer, child)
    _update_execution(child, status=status, reason=reason, error=error, ended_at=timezone.now())
    payload = events.ConsultationEnded(child.call_id, str(child.id), status, reason)
    writer.emit_event(Execution(pk=child.parent_execution_id), payload, f"Heard from {child.bot}")


def _report_execution_end(execution: Execution) -> None:
    labels = {"kind": execution.kind, "status": execution.status, "reason": execution.reason}
    metrics.increment_counter("executions", 1, **labels)
    logger.info("An execution ended", extra={"facts": {"execution_id": execution.id, **labels}})


def _skip_calls(writer: ChatWriter, execution: Execution) -> None:
    for call in load_pending_calls(writer, execution):
        result = "The turn ended before this call was answered."
        writer.add_result(execution, call, result, f"Skipped {call.name}", ok=False)


def load_pending_calls(writer: ChatWriter, execution: Execution) -> list[ToolCall]:
    messages = list(
        Message.objects.filter(execution=execution)
        .only("encoded_calls", "tool_call_id")
        .order_by("position")
    )
    answered_ids = {message.tool_call_id for message in [*messages, *writer.messages]}
    return [
        call for message in messages for call in message.tool_calls if call.id not in answered_ids
    ]


def _start_next_execution(writer: ChatWriter) -> None:
    sql_clauses = (
        "WHERE chat_id = %s AND status = 'running' AND started_at IS NULL ORDER BY created_at"
    )
    for queued_execution in fetch_instances(Execution, f"{sql_clauses} LIMIT 1", writer.chat.id):
        Message.objects.filter(execution=queued_execution).update(
            position=start_execution(writer, queued_execution)
        )


def _update_execution(execution: Execution, *assignments: str, **changes: Any) -> None:
    for name, value in changes.items():
        setattr(execution, name, value)
    if not execution._state.adding:
        execute_writes(build_update(execution, changes, *assignments))
