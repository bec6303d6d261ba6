"""Records what a run or a chat delegated, and resumes it when those Tasks have ended.

A resume starts its execution and consumes the `Delegation` rows in one transaction, under the
chat's lock, so it happens exactly once.
"""

from uuid import UUID

from engine.executions import lifecycle
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.executions.delegations import (
    cancel_tasks,
    filter_pending_tasks,
    filter_run_delegations,
    has_pending_tasks,
    release_delegations,
)
from engine.models import Delegation, Execution, MessageRole, TaskRun
from engine.models.executions import OPEN_FILTER
from engine.models.task_runs import State
from engine.task_runs.reports import find_delegated_task, lock_delegating_chat, store_report
from workspaces.actions.authorship import record_unknown_contribution
from workspaces.actions.tasks import link_child_task
from workspaces.core.errors import ConflictError
from workspaces.models import Member, Task, TaskStatus
from workspaces.visibility import WORKSPACE_AUDIENCE_ID, restrict_reads

MAX_RESUMES = 10
# Stored as a user message, so it has no text by others. The prompt adds the results as data.
RESUME_MESSAGE = (
    "The Tasks that you delegated have ended. Combine their results into the answer to the "
    "original request, and say which of them did not succeed."
)


def register_delegation(actor: Member, writer: ChatWriter, root: Execution, task: Task) -> None:
    """Make the turn or run `root` wait for `task`, for which it has just enqueued a run."""
    chat = writer.chat
    resumed_executions = Execution.objects.filter(chat=chat, origin_id=root.origin_id)
    if root.origin_id and resumed_executions.count() >= MAX_RESUMES:
        raise ConflictError(
            f"One request can delegate at most {MAX_RESUMES} times in a row. Answer with what "
            "you have."
        )
    if chat.task_id:
        link_child_task(actor, chat.task_id, task)
    fields = {
        "parent_task_id": chat.task_id,
        "execution_id": None if chat.task_id else root.id,
        "reported_status": "",
        "report_seq": None,
    }
    Delegation.objects.update_or_create(fields, chat=chat, user_id=chat.user_id, task=task)


def adopt_children(writer: ChatWriter, task: Task) -> None:
    """Make a new run of `task` wait for its unfinished children, whoever's run delegated them."""
    children = filter_pending_tasks(task.filter_children())
    for child in children.exclude(pk__in=filter_run_delegations(task.id).values("task")):
        Delegation.objects.create(
            chat=writer.chat, user_id=writer.chat.user_id, task=child, parent_task_id=task.id
        )


def cancel_child_task(delegation_id: UUID) -> None:
    """Cancel the Task of a delegation whose parent was cancelled, completed or deleted."""
    for delegation in Delegation.objects.filter(pk=delegation_id):
        parents = Task.objects.filter(pk=str(delegation.parent_task_id), trashed_at=None)
        if parents.exclude(status__in=[TaskStatus.DONE, TaskStatus.CANCELLED]).exists():
            return  # It has been reopened since.
        cancel_tasks(delegation.user_id, [delegation.task_id])
        delegation.delete()


def resume_chat(execution_id: UUID) -> None:
    """Start a turn with the results of the Tasks that the turn `execution_id` delegated."""
    delegations = Delegation.objects.filter(execution_id=execution_id)
    if not (locked_chats := lock_delegating_chat(delegations)):
        return
    with open_chat_writer(locked_chats) as writer:
        chat = writer.chat
        is_busy = Execution.objects.filter(OPEN_FILTER, chat=chat).exists()
        if is_busy or not delegations.exists() or has_pending_tasks(delegations):
            return
        report_seqs = [
            store_report(writer, delegation, find_delegated_task(delegation))
            for delegation in delegations.order_by("created_at")
        ]
        release_delegations(delegations)
        if chat.bot and chat.bot.is_available:
            execution = _start_execution(writer, execution_id, report_seqs)
            writer.chat_changes["last_sent_at"] = execution.started_at


def resume_run(writer: ChatWriter, task: Task, run: TaskRun) -> None:
    """Continue the waiting `run` with the results of its delegations, in a new execution."""
    delegations = filter_run_delegations(task.id)
    if has_pending_tasks(delegations):
        return
    report_seqs = []
    # Two threads of `task` may have delegated the same child.
    for delegation in {row.task_id: row for row in delegations.order_by("created_at")}.values():
        with restrict_reads(task.project_id or WORKSPACE_AUDIENCE_ID):
            child = find_delegated_task(delegation)
        if child and child.sole_author_id != run.user_id:  # Others may have dictated its result.
            record_unknown_contribution(task.id)
        report_seqs.append(store_report(writer, delegation, child))
    delegations.delete()
    assert run.execution_id
    execution = _start_execution(writer, run.execution_id, report_seqs)
    TaskRun.objects.filter(pk=run.id).update(state=State.RUNNING, execution_id=execution.id)


def _start_execution(writer: ChatWriter, previous_id: UUID, report_seqs: list[int]) -> Execution:
    chat, previous_execution = writer.chat, Execution.objects.get(pk=previous_id)
    execution = Execution(
        chat=chat,
        user_id=chat.user_id,
        kind=previous_execution.kind,
        variant=previous_execution.variant,
        origin_id=previous_execution.origin_id or previous_id,
        report_seqs=report_seqs,
    )
    position = lifecycle.start_execution(writer, execution)
    writer.add_message(
        execution,
        MessageRole.USER,
        RESUME_MESSAGE,
        position=position,
        time_zone=chat.user.time_zone,
    )
    writer.chat_changes["has_changes"] = True  # Only then does the prompt look for reports.
    return execution
