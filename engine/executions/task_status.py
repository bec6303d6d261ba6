"""Applies a run's outcome to its Task: the status, and the bot's comments."""

from datetime import UTC, datetime
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from engine.executions import events
from engine.executions.audience import find_unapproved_sources, load_audiences
from engine.executions.chat_writer import ChatWriter
from engine.executions.citations import export_citations
from engine.executions.delegations import filter_run_delegations
from engine.executions.signals import send_task
from engine.models import Execution, MessageRole, Reason, Status, TaskRun
from engine.models.task_runs import State
from workspaces.access import filter_membership
from workspaces.actions.inbox import notify_reply_added
from workspaces.actions.tasks import add_comment, set_status
from workspaces.actions.writes import broadcast_change
from workspaces.core.text import truncate_text
from workspaces.models import BotContext, Member, Task, TaskStatus
from workspaces.models.tasks import MAX_TASK_TEXT_CHARACTERS, OPEN_STATUSES

MAX_DATETIME = datetime(9999, 1, 1, tzinfo=UTC)
FAILURE_MESSAGES = {
    Reason.ITERATION_CAP.value: "It reached the step limit for one run. Retry it to continue.",
    Reason.BUDGET.value: "A budget for this month is used up.",
    Reason.NO_BOT.value: "Its bot was switched off.",
}
WITHHELD_TEXT_TEMPLATE = (
    "This run has read a private project that not everyone who now sees this Task may read, so "
    "its {subject} is only in the thread of {owner}."
)
# A run that chose one of these ends without the results of the Tasks that it delegated.
NON_WAITING_STATUSES = (TaskStatus.NEEDS_INPUT, TaskStatus.FAILED, TaskStatus.CANCELLED)
PAUSED_STATE_BY_REASON = {
    Reason.AWAITING_INPUT.value: State.ASKING,
    Reason.AWAITING_APPROVAL.value: State.APPROVING,
}


def lock_task(task_id: UUID | None) -> Task | None:
    tasks = Task.objects.select_for_update(no_key=True)
    return tasks.filter(pk=task_id).first() if task_id else None


def get_run_actor(run: TaskRun) -> Member:
    [member] = filter_membership(run.user_id, run.workspace_id)
    member.bot_context = BotContext(run.bot_id, run.execution_id or run.id, unattended=True)
    return member


def is_cancelled(run: TaskRun, task: Task | None) -> bool:
    if task is None or task.trashed_at or not run.bot_id or run.state == State.STOPPING:
        return True
    return task.assignee_bot_id != run.bot_id and not run.has_reassigned


def sync_task_status(writer: ChatWriter, execution: Execution) -> None:
    """Update the run and the Task of `execution`, which has just ended or paused."""
    task, run = _lock_task_and_run(writer, execution)
    if run is None:
        return
    is_run_cancelled = is_cancelled(run, task)
    is_assigned = bool(task and task.assignee_bot_id == run.bot_id)
    if task and is_assigned and not is_run_cancelled and _should_wait(execution, run, task):
        _suspend_run(run, task)
        return
    paused_state = PAUSED_STATE_BY_REASON.get(execution.reason)
    # A run that was cancelled or reassigned while pausing is still open, so dispatch must stop it.
    state = (
        (State.STOPPING if is_run_cancelled or not is_assigned else paused_state)
        if paused_state
        else State.ENDED
    )
    TaskRun.objects.filter(pk=run.id).update(state=state)
    # A comment that predates the question is not its answer, so its queued run is postponed.
    queued_runs = TaskRun.objects.filter(task=run.task_id, state=State.QUEUED)
    queued_count = queued_runs.update(
        not_before=MAX_DATETIME if state == paused_state else timezone.now()
    )
    broadcast_run_change(task)
    if task is None or (is_run_cancelled and paused_state):
        return
    actor, is_last = get_run_actor(run), is_assigned and not queued_count
    should_discard_reply = task.trashed_at or (is_run_cancelled and is_assigned)
    if execution.status == Status.COMPLETED and not should_discard_reply:
        status = _get_final_status(run, task)
        reply = export_citations(writer.chat, _get_final_reply(writer), execution.id)
        if not _can_publish(writer, actor, task, reply):
            withheld_notice = WITHHELD_TEXT_TEMPLATE.format(subject="reply", owner=actor)
            status, reply = TaskStatus.FAILED, f"{withheld_notice} Retry it to start a new thread."
        post_run_outcome(actor, task, status if is_last else None, reply)
    elif is_run_cancelled or execution.reason == Reason.STOPPED:
        if task.is_open and is_last:
            set_status(actor, task, TaskStatus.CANCELLED)
    elif paused_state and is_assigned:
        post_run_outcome(actor, task, TaskStatus.NEEDS_INPUT, _format_question(writer, actor, task))
    elif paused_state:
        question = _format_question(writer, actor, task)
        post_run_outcome(
            actor,
            task,
            None,
            f"{question.strip()}\n\nThis run ended, since it reassigned the Task.",
        )
    else:
        failure_message = FAILURE_MESSAGES.get(execution.reason, execution.error)
        post_run_outcome(
            actor,
            task,
            TaskStatus.FAILED if is_last else None,
            f"This run failed. {failure_message}",
        )


def _should_wait(execution: Execution, run: TaskRun, task: Task) -> bool:
    return (
        execution.status == Status.COMPLETED
        and run.chosen_status not in NON_WAITING_STATUSES
        and filter_run_delegations(task.id).exists()
    )


def _suspend_run(run: TaskRun, task: Task) -> None:
    """Wait for the delegated Tasks. The reply so far is no result, so it stays in the thread."""
    TaskRun.objects.filter(pk=run.id).update(state=State.WAITING, chosen_status="")
    if run.chosen_status:
        set_status(get_run_actor(run), task, TaskStatus.IN_PROGRESS)
    broadcast_run_change(task)


def broadcast_run_change(task: Task | None) -> None:
    """Also triggers dispatch. `task` is None if it is deleted, or hidden from the run's owner."""
    if task:
        broadcast_change(task.workspace_id, Task, task.project_id)
    else:
        transaction.on_commit(lambda: send_task("dispatch"))


def _can_publish(writer: ChatWriter, actor: Member, task: Task, text: str) -> bool:
    """The audience of `task` may have grown since its run read a source."""
    [audience] = load_audiences([task.project_id])
    return not find_unapproved_sources(actor, writer, audience, text)


def _get_final_status(run: TaskRun, task: Task) -> TaskStatus:
    """Return `done`, unless the bot chose a status or a person set `needs_input` meanwhile."""
    if task.status == TaskStatus.NEEDS_INPUT:
        return TaskStatus.NEEDS_INPUT
    return TaskStatus(run.chosen_status or TaskStatus.DONE)


def mark_run_resumed(writer: ChatWriter, execution: Execution) -> None:
    task, run = _lock_task_and_run(writer, execution)
    if task and run and not is_cancelled(run, task):
        if run.state == State.ASKING and run.chosen_status in OPEN_STATUSES:
            run.chosen_status = ""  # It applied only while the run was paused.
        stored_runs = TaskRun.objects.filter(pk=run.id)
        stored_runs.update(state=State.RUNNING, chosen_status=run.chosen_status)
        set_status(get_run_actor(run), task, TaskStatus.IN_PROGRESS)
        writer.chat_changes["tier"] = task.tier


def post_run_outcome(actor: Member, task: Task, status: TaskStatus | None, text: str) -> None:
    comment = add_comment(
        actor=actor,
        task_id=task.id,
        body=truncate_text(text.strip() or "…", MAX_TASK_TEXT_CHARACTERS),
    )
    if status and (task.is_open or status == TaskStatus.NEEDS_INPUT):  # The run may have closed it.
        set_status(actor, task, status)
    if not TaskRun.objects.filter(task=task, state=State.QUEUED).exists():
        comment.task = task
        notify_reply_added(actor, comment)
    if status:
        transaction.on_commit(lambda: enqueue_owner_email(task.id, actor.user_id))


def _lock_task_and_run(
    writer: ChatWriter, execution: Execution
) -> tuple[Task | None, TaskRun | None]:
    task = lock_task(writer.chat.task_id)
    runs = TaskRun.objects.filter(execution_id=execution.id).exclude(state=State.ENDED)
    return task, runs.select_for_update().first()


def _get_final_reply(writer: ChatWriter) -> str:
    replies = [
        message.content for message in writer.messages if message.role == MessageRole.ASSISTANT
    ]
    return replies[-1] if replies and replies[-1].strip() else "Finished, with nothing to report."


def _format_question(writer: ChatWriter, actor: Member, task: Task) -> str:
    for row in writer.events:
        if row.type == events.InputRequested.tag:
            request = events.InputRequested.from_row(row)
            text = "\n".join([request.question, "", *(f"- {option}" for option in request.options)])
            if _can_publish(writer, actor, task, text):
                return text
            return WITHHELD_TEXT_TEMPLATE.format(subject="question", owner=actor)
    return f"I need the approval of {actor} to go on."


def enqueue_owner_email(task_id: UUID, user_id: UUID) -> None:
    if settings.SENDS_EMAIL:
        send_task("mail", task_id, user_id)
