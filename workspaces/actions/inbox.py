"""Inbox notices for Task events, and their recipients."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.utils import timezone

from workspaces.access import filter_unread_notices, filter_workspace_members
from workspaces.db.transactions import execute_query
from workspaces.models import Comment, Member, Notice, Role, Task, TaskStatus
from workspaces.realtime.event_loop import broadcast_on_commit, get_user_group
from workspaces.visibility import filter_readers

REASONS_BY_STATUS = {
    TaskStatus.NEEDS_INPUT.value: Notice.Reason.NEEDS_INPUT,
    TaskStatus.DONE.value: Notice.Reason.FINISHED,
    TaskStatus.FAILED.value: Notice.Reason.FAILED,
}


def notify_task_changed(
    actor: Member, task: Task, *, status: str | None, assignee_user_id: UUID | None
) -> None:
    """`status` and `assignee_user_id` are the Task's previous values."""
    cause = {"task_version": task.version}
    if task.assignee_user_id != assignee_user_id:
        _create_notices(actor, task, [task.assignee_user_id], Notice.Reason.ASSIGNED, cause)
    if status and task.status != status and task.status in REASONS_BY_STATUS:
        user_ids = [task.creator_id, task.assignee_user_id, actor.user_id]
        _create_notices(actor, task, user_ids, REASONS_BY_STATUS[task.status], cause)


def notify_comment_added(actor: Member, comment: Comment) -> None:
    task = comment.task
    user_ids = [task.creator_id, task.assignee_user_id]
    if not _is_unattended(actor):  # A Task run is reported by its status change instead.
        _create_notices(actor, task, user_ids, Notice.Reason.COMMENTED, {"comment": comment})


def notify_reply_added(actor: Member, comment: Comment) -> None:
    """Create notices for a run's last `comment`, unless the Task's status has its own notice."""
    if (task := comment.task).status not in REASONS_BY_STATUS:
        user_ids = [task.creator_id, task.assignee_user_id, actor.user_id]
        _create_notices(actor, task, user_ids, Notice.Reason.COMMENTED, {"comment": comment})


def notify_task_unassigned(actor: Member, task: Task) -> None:
    """Notify the creator even if they deleted the bot: they may not know its assigned Tasks."""
    cause = {"task_version": task.version}
    _create_notices(None, task, [task.creator_id], Notice.Reason.UNASSIGNED, cause)


def notify_project_orphaned(leaving_member: Member, project_id: UUID) -> None:
    """Tell the admins that the last member of the private project `project_id` is leaving."""
    admins = filter_workspace_members(leaving_member).filter(role=Role.ADMIN)
    for admin in admins.exclude(pk=leaving_member.pk):
        Notice.objects.create(
            workspace_id=admin.workspace_id,
            user_id=admin.user_id,
            project_id=project_id,
            reason=Notice.Reason.ORPHANED,
        )
        _broadcast_inbox_change(admin.user_id)


def delete_stale_notices(project_id: UUID) -> None:
    """Delete the notices of those who cannot see `project_id`, and any that it has no members."""
    for (user_id,) in execute_query("SELECT DISTINCT onnie.delete_stale_notices(%s)", project_id):
        _broadcast_inbox_change(user_id)


def _is_unattended(actor: Member) -> bool:
    return bool(actor.bot_context and actor.bot_context.unattended)


def mark_notices_read(*, actor: Member, task_id: UUID | None = None) -> None:
    """Mark the notices of `task_id` as read, or all notices if it is None."""
    unread_notices = filter_unread_notices(actor)
    if (unread_notices.filter(task_id=task_id) if task_id else unread_notices).update(
        read_at=timezone.now()
    ):
        _broadcast_inbox_change(actor.user_id)


def _create_notices(
    actor: Member | None,
    task: Task,
    user_ids: Iterable[UUID | None],
    reason: str,
    cause: dict[str, Any],
) -> None:
    excluded_ids = {actor.user_id} if actor and not _is_unattended(actor) else set()
    members = filter_readers(task.workspace_id, task.project_id).filter(
        user__in=set(user_ids) - excluded_ids - {None}
    )
    for user_id in members.values_list("user", flat=True):
        Notice.objects.create(
            workspace_id=task.workspace_id, user_id=user_id, task=task, reason=reason, **cause
        )
        _broadcast_inbox_change(user_id)


def _broadcast_inbox_change(user_id: UUID) -> None:
    broadcast_on_commit(get_user_group(user_id), {"type": "changed", "kind": "notice"})
