from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any, TypedDict, Unpack
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from workspaces import signals
from workspaces.access import filter_untrashed, filter_workspace_members, get_for_update
from workspaces.actions.access_changes import update_project_item
from workspaces.actions.authorship import (
    TEXT_FIELDS,
    get_initial_authorship,
    record_contribution,
    record_text_edit,
)
from workspaces.actions.inbox import notify_comment_added, notify_task_changed
from workspaces.actions.writes import check_project, create_item, update_item
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import execute_query
from workspaces.models import Comment, Member, Task, TaskLink, TaskStatus
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.rendering.references import BOT_TYPE, ENTITY_KINDS
from workspaces.visibility import filter_readers

MAX_TASKS_PER_WRITE = 500
DOUBLE_CLICK_INTERVAL = timedelta(seconds=1)


class Assignee(TypedDict, total=False):
    assignee_user_id: UUID | None
    assignee_bot_id: UUID | None


class TaskFields(Assignee, total=False):
    title: str
    description: str
    status: str
    priority: str
    tier: str
    due_date: date | None
    project_id: UUID | None


def create_task(*, actor: Member, **fields: Unpack[TaskFields]) -> Task:
    return insert_task(actor, {**fields, **get_initial_authorship(actor)})


@transaction.atomic
def insert_task(actor: Member, fields: dict[str, Any]) -> Task:
    """Create a Task from `fields`, which include the authorship of its text."""
    check_assignee(actor, fields, [fields.get("project_id")])
    task = create_item(
        actor, Task(workspace_id=actor.workspace_id, creator_id=actor.user_id, **fields)
    )
    notify_task_changed(actor, task, status=None, assignee_user_id=None)
    signals.task_changed.send(Task, actor=actor, task=task, old_status=None, old_bot_id=None)
    return task


@transaction.atomic
def update_task(
    *, actor: Member, task_id: UUID, version: UUID | None = None, **fields: Unpack[TaskFields]
) -> Task:
    task = get_for_update(filter_untrashed(Task, actor), task_id)
    changes = {name: value for name, value in fields.items() if value != getattr(task, name)}
    check_assignee(actor, changes, [fields.get("project_id", task.project_id)])
    return _apply_changes(actor, task, changes, version)


@transaction.atomic
def assign_tasks(
    *, actor: Member, task_ids: Sequence[UUID], **assignee: Unpack[Assignee]
) -> list[Task]:
    """Assign all of `task_ids` atomically. Without `assignee`, unassign them."""
    tasks = _lock_tasks(actor, task_ids)
    changes = {"assignee_user_id": None, "assignee_bot_id": None, **assignee}
    check_assignee(actor, changes, {task.project_id for task in tasks})
    return [_apply_changes(actor, task, changes) for task in tasks]


@transaction.atomic
def retry_tasks(*, actor: Member, task_ids: Sequence[UUID]) -> list[Task]:
    """Retry those of `task_ids` that are failed and assigned to a bot."""
    tasks = _lock_tasks(actor, task_ids)
    failed_tasks = [
        task for task in tasks if task.assignee_bot_id and task.status == TaskStatus.FAILED
    ]
    if not failed_tasks:
        raise ValidationError("Only a failed Task that is assigned to a bot can be retried.")
    return [_apply_changes(actor, task, {"status": TaskStatus.TODO}) for task in failed_tasks]


def link_child_task(actor: Member, parent_id: UUID, child: Task) -> None:
    """Record that a run of `parent_id` delegated `child`, which must not be its ancestor."""
    actor.require_writer()
    # Otherwise two runs that delegate each other's Task could both pass the cycle check.
    execute_query("SELECT pg_advisory_xact_lock(hashtextextended(%s, 7))", str(actor.workspace_id))
    if execute_query("SELECT WHERE onnie.is_task_ancestor(%s, %s)", child.id, parent_id):
        raise ConflictError("Your Task is part of that one, so you cannot delegate it.")
    TaskLink.objects.get_or_create(
        workspace_id=actor.workspace_id, parent_id=parent_id, child=child
    )


def requeue_bot_tasks(actor: Member, tasks: QuerySet[Task]) -> None:
    bot_tasks = tasks.filter(
        trashed_at=None, status__in=OPEN_STATUSES, assignee_bot_id__isnull=False
    )
    for task in bot_tasks.order_by("pk").select_for_update(no_key=True):
        signals.task_restored.send(Task, actor=actor, task=task)


def set_status(actor: Member, task: Task, status: str) -> None:
    """Set the status of the locked `task` without hooks, so that no run starts or stops."""
    previous_status = task.status
    update_item(actor, task, {"status": status})
    notify_task_changed(actor, task, status=previous_status, assignee_user_id=task.assignee_user_id)


@transaction.atomic
def add_comment(*, actor: Member, task_id: UUID, body: str) -> Comment:
    task = get_for_update(filter_untrashed(Task, actor), task_id)
    if duplicate_comment := _find_duplicate_comment(actor, task, body):
        return duplicate_comment
    comment = Comment(
        workspace_id=actor.workspace_id,
        task=task,
        author_id=actor.user_id,
        via_bot_id=actor.via_bot_id,
        body=body,
    )
    notify_comment_added(actor, create_item(actor, comment))
    record_contribution(actor, task.id)
    signals.comment_added.send(Comment, actor=actor, comment=comment)
    return comment


@transaction.atomic
def edit_comment(
    *, actor: Member, task_id: UUID, comment_id: UUID, body: str = "", version: UUID | None = None
) -> Comment:
    comment = get_for_update(
        filter_untrashed(Comment, actor).filter(task=task_id, task__trashed_at=None), comment_id
    )
    if comment.author_id != actor.user_id or comment.via_bot_id:
        raise PermissionDenied("Only its author can edit a comment.")
    return update_item(actor, comment, {"body": body}, version)


def _find_duplicate_comment(actor: Member, task: Task, body: str) -> Comment | None:
    """Return the comment that a double click just added, since a copy would start another run."""
    if actor.bot_context or not task.assignee_bot_id:
        return None
    recent_comments = task.comments.filter(created_at__gt=timezone.now() - DOUBLE_CLICK_INTERVAL)
    last_comment = recent_comments.filter(trashed_at=None).order_by("created_at").last()
    expected_fields = (actor.user_id, None, body)
    return (
        last_comment
        if last_comment
        and (last_comment.author_id, last_comment.via_bot_id, last_comment.body) == expected_fields
        else None
    )


def _lock_tasks(actor: Member, ids: Sequence[UUID]) -> list[Task]:
    actor.require_writer()
    if len(ids) > MAX_TASKS_PER_WRITE:
        raise ValidationError(f"At most {MAX_TASKS_PER_WRITE} Tasks can be changed at once.")
    tasks = list(
        filter_untrashed(Task, actor)
        .filter(pk__in=ids)
        .order_by("pk")
        .select_for_update(no_key=True)
    )
    if missing_ids := set(ids) - {task.id for task in tasks}:
        raise ValidationError(f"task_ids: This workspace has no Task {missing_ids.pop()}.")
    return tasks


def _apply_changes(
    actor: Member, task: Task, changes: dict[str, Any], version: UUID | None = None
) -> Task:
    status, user_id, bot_id = task.status, task.assignee_user_id, task.assignee_bot_id
    update_project_item(actor, task, clear_previous_assignee(changes), version)
    if changes.keys() & TEXT_FIELDS:
        record_text_edit(actor, task)
    notify_task_changed(actor, task, status=status, assignee_user_id=user_id)
    signals.task_changed.send(Task, actor=actor, task=task, old_status=status, old_bot_id=bot_id)
    return task


def clear_previous_assignee(changes: dict[str, Any]) -> dict[str, Any]:
    """If `changes` assigns a user or a bot, also clear the other assignee field."""
    if changes.get("assignee_user_id") or changes.get("assignee_bot_id"):
        return {"assignee_user_id": None, "assignee_bot_id": None, **changes}
    return changes


def check_assignee(
    actor: Member, fields: dict[str, Any], project_ids: Iterable[UUID | None]
) -> None:
    """Validate the assignee in `fields` for Tasks in each of `project_ids`."""
    user_id, bot_id = fields.get("assignee_user_id"), fields.get("assignee_bot_id")
    if user_id and bot_id:
        raise ValidationError("A Task has one assignee: a person or a bot.")
    if user_id and not filter_workspace_members(actor).filter(user_id=user_id).exists():
        raise ValidationError("assignee_user_id: This workspace has no such member.")
    for project_id in filter(None, project_ids) if user_id else ():
        check_project(actor.workspace_id, project_id)  # Its lock keeps the members from changing.
        if not filter_readers(actor.workspace_id, project_id).filter(user=user_id).exists():
            raise ValidationError(
                "assignee_user_id: This person is not a member of the private project, and could "
                "not see the Task. Add them to the project first."
            )
    if bot_id:
        bot = (
            ENTITY_KINDS[BOT_TYPE].filter_by_workspace(actor.workspace_id).filter(pk=bot_id).first()
        )
        if bot is None:
            raise ValidationError("assignee_bot_id: This workspace has no such bot.")
        if not bot.accepts_tasks:
            raise ValidationError(f"assignee_bot_id: {bot} does not accept Tasks.")
