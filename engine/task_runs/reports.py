"""Reports the result of a delegated Task to the chat or thread that delegated it."""

from uuid import UUID

from django.db.models import QuerySet

from engine.access import lock_own_chat
from engine.executions import events
from engine.executions.audience import build_project_sources
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.executions.delegations import has_pending_tasks
from engine.models import Chat, Delegation, Execution, Message, MessageRole
from engine.models.task_runs import FINAL_REPORT_STATUSES, UNAVAILABLE_STATUS
from workspaces.models import Task, TaskStatus
from workspaces.rendering.references import format_link, format_reference


def lock_delegating_chat(delegations: QuerySet[Delegation]) -> list[Chat]:
    """Lock the chat of `delegations`. If its owner is no longer a member, delete them instead."""
    if (delegation := delegations.first()) is None:
        return []
    if not (locked_chats := lock_own_chat(delegation.user_id, delegation.chat_id)):
        delegations.delete()
    return locked_chats


def report_task_result(delegation_id: UUID) -> None:
    delegations = Delegation.objects.filter(pk=delegation_id)
    if not (locked_chats := lock_delegating_chat(delegations)):
        return
    with open_chat_writer(locked_chats) as writer:
        # Reload under the chat's lock: another dispatcher may have reported it.
        if (delegation := delegations.first()) is None or has_pending_tasks(delegations):
            return
        task = find_delegated_task(delegation)
        if task or delegation.execution_id:
            store_report(writer, delegation, task)
        if not delegation.execution_id and (not task or task.status in FINAL_REPORT_STATUSES):
            delegations.delete()


def find_delegated_task(delegation: Delegation) -> Task | None:
    return Task.objects.filter(pk=delegation.task_id, trashed_at=None).first()


def store_report(writer: ChatWriter, delegation: Delegation, task: Task | None) -> int:
    """Add the result of `task` unless the chat has it, and return the `seq` of its event.

    `task` is None if it is deleted or hidden, which the report does not distinguish.
    """
    status = task.status if task else UNAVAILABLE_STATUS
    text = _get_result_text(task) if task else ""
    stored_reports = Message.objects.filter(
        chat=writer.chat, position=delegation.report_seq, content=text
    )
    if delegation.report_seq and delegation.reported_status == status and stored_reports.exists():
        return delegation.report_seq
    if task:
        writer.add_sources(build_project_sources([task.project_id]))
        reference, narration = format_reference(task), f"{task.get_status_display()}: {task}"
    else:
        reference = format_link("Task", f"ref:task:{delegation.task_id}")
        narration = "A delegated Task was deleted, or is no longer visible"
    turns = Execution.objects.filter(chat=writer.chat, parent_execution=None)
    latest_turn = turns.exclude(started_at=None).latest("created_at")
    payload = events.TaskReported(str(delegation.task_id), reference, status)
    seq = writer.emit_event(latest_turn, payload, narration)
    # The model receives the result with the next user message, since a turn may be running.
    writer.add_message(latest_turn, MessageRole.ASSISTANT, text, position=seq, is_omitted=True)
    Delegation.objects.filter(pk=delegation.id).update(reported_status=status, report_seq=seq)
    return seq


def _get_result_text(task: Task) -> str:
    """Return the last comment by a bot, unless a person gave `task` its current status."""
    revisions = task.history.order_by("history_id").values_list("history_id", "via_bot_id")
    previous_id, _ = revisions.exclude(status=task.status).last() or (0, None)
    _, via_bot_id = revisions.filter(history_id__gt=previous_id).first() or (0, None)
    if task.status == TaskStatus.CANCELLED or not via_bot_id:
        return ""
    bot_comments = task.comments.filter(trashed_at=None, via_bot_id__isnull=False)
    return bot_comments.order_by("created_at").values_list("body", flat=True).last() or ""
