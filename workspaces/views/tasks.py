"""A Task's page, the Inbox and the trash."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any
from uuid import UUID

from django.db.models import F
from django.db.models.functions import MD5
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from workspaces.access import (
    filter_notices,
    filter_unread_notices,
    filter_untrashed,
    list_trashed_items,
)
from workspaces.models import Member, Priority, Task, TaskStatus, Template, Tier
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.views.base import PAGE_SIZE, Context, ResultPage, workspace_view
from workspaces.views.parameters import get_int_parameter

TASK_CHOICES = {
    "statuses": TaskStatus.choices,
    "priorities": Priority.choices,
    "tiers": Tier.choices,
}


@workspace_view("tasks/task.html")
def show_task(request: HttpRequest, member: Member, id: UUID) -> Context:
    task = get_object_or_404(filter_untrashed(Task, member).select_related("project"), pk=id)
    display_names, limit = (
        DisplayNameLookup(member),
        get_int_parameter(request, "length") or 2 * PAGE_SIZE,
    )
    comments = task.comments.filter(trashed_at=None).order_by("-created_at")[: limit + 1]
    comment_entries = [
        {
            "at": comment.created_at,
            "author_name": display_names.get_author_name(comment.author_id, comment.via_bot_id),
            "comment": comment,
        }
        for comment in comments
    ]
    activity_entries = sorted(
        [*_iterate_history_entries(task, display_names, limit), *comment_entries],
        key=lambda entry: entry["at"],
    )
    return TASK_CHOICES | {
        "task": task,
        "files": task.files.filter(trashed_at=None).order_by("created_at"),
        "parents": task.filter_parents(),
        "children": [
            (child, display_names.get_assignee_name(child)) for child in task.filter_children()
        ],
        "display_names": display_names,
        "project_id": task.project_id,
        "reader_ids": task.project.members.values_list("user", flat=True)
        if task.project and task.project.is_private
        else None,
        "assignee": format_assignee_value(task),
        "assignee_name": display_names.get_assignee_name(task),
        "activity": activity_entries[-limit:],
        "next_limit": 2 * limit if len(activity_entries) > limit else None,
        "has_unread": filter_unread_notices(member).filter(task=task).exists(),
    }


@workspace_view("tasks/edit.html", is_writer_only=True)
def edit_task(request: HttpRequest, member: Member, id: UUID | None = None) -> Context:
    if id:
        return {"task": get_object_or_404(filter_untrashed(Task, member), pk=id)}
    return TASK_CHOICES | {name: request.GET.get(name, "") for name in ("status", "assignee")}


@workspace_view("tasks/inbox.html")
def show_inbox(request: HttpRequest, member: Member) -> Context:
    assigned_tasks = filter_untrashed(Task, member).filter(
        assignee_user=member.user_id, status__in=OPEN_STATUSES
    )
    sorted_tasks = assigned_tasks.defer("description").order_by(
        F("due_date").asc(nulls_last=True), "-updated_at"
    )
    notices = filter_notices(member).select_related("task").defer("task__description")
    return {
        "result_page": ResultPage.from_queryset(notices, request),
        "assigned_tasks": ResultPage(list(sorted_tasks[:20]), 0, assigned_tasks.count()),
    }


@workspace_view("partials/unread_count.html")
def show_unread_count(request: HttpRequest, member: Member) -> Context:
    return {}


@workspace_view("workspace/trash.html")
def show_trash(request: HttpRequest, member: Member) -> Context:
    limit = get_int_parameter(request, "length") or PAGE_SIZE
    items = list_trashed_items(member, limit + 1)
    return {"items": items[:limit], "next_limit": 2 * limit if len(items) > limit else None}


def format_assignee_value(task: Task | Template) -> str:
    if task.assignee_bot_id:
        return f"bot:{task.assignee_bot_id}"
    return f"user:{task.assignee_user_id}" if task.assignee_user_id else "nobody"


def _iterate_history_entries(
    task: Task, display_names: DisplayNameLookup, limit: int
) -> Iterator[dict[str, Any]]:
    versions = task.history.defer("description").order_by("-history_id")
    latest_revisions = list(
        versions.annotate(digest=MD5("description"), project_name=F("project__name"))[: limit + 2]
    )
    for new_revision, old_revision in zip_longest(latest_revisions, latest_revisions[1:]):
        descriptions = (
            list(_describe_changes(new_revision, old_revision, display_names))
            if old_revision
            else ["created this Task"]
        )
        author_name = display_names.get_author_name(
            new_revision.history_user_id, new_revision.via_bot_id
        )
        yield {
            "at": new_revision.history_date,
            "author_name": author_name,
            "description": ", and ".join(descriptions) or "saved it",
        }


def _describe_changes(
    new_revision: Any, old_revision: Any, display_names: DisplayNameLookup
) -> Iterator[str]:
    if new_revision.title != old_revision.title:
        yield f"renamed it from “{old_revision.title}”"
    if new_revision.digest != old_revision.digest:
        yield "edited the description"
    if new_revision.status != old_revision.status:
        yield f"moved it to {new_revision.get_status_display()}"
    if (new_revision.assignee_user_id, new_revision.assignee_bot_id) != (
        old_revision.assignee_user_id,
        old_revision.assignee_bot_id,
    ):
        yield f"assigned it to {display_names.get_assignee_name(new_revision) or 'nobody'}"
    if new_revision.priority != old_revision.priority:
        yield f"set the priority to {new_revision.priority}"
    if new_revision.tier != old_revision.tier:
        yield f"set the tier to {new_revision.tier}"
    if new_revision.due_date != old_revision.due_date:
        yield (
            f"made it due on {new_revision.due_date}"
            if new_revision.due_date
            else "removed the due date"
        )
    if new_revision.project_id != old_revision.project_id:
        destination = new_revision.project_name or "a project that is not available"
        yield (
            f"put it in {destination}" if new_revision.project_id else "took it out of its project"
        )
