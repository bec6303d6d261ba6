"""Tools for the Task board."""

from datetime import date
from typing import Annotated, Any, Literal
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Count
from django.shortcuts import get_object_or_404
from pydantic import Field, WithJsonSchema

from engine.executions.delegations import filter_run_delegations
from engine.task_runs.delegation import register_delegation
from engine.task_runs.queue import filter_open_runs, record_chosen_status
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import (
    Offset,
    Result,
    build_write_result,
    get_version_map,
    paginate_lines,
    paginate_text,
)
from engine.toolkit.schemas import SuperagentOnly
from workspaces.access import filter_untrashed, filter_workspace_members, get_for_update
from workspaces.actions import tasks
from workspaces.core.similarity import find_nearest_values
from workspaces.models import Task, User
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.rendering.references import format_reference

TASK_PAGE_SIZE = 50
Status = Literal["todo", "in_progress", "needs_input", "done", "failed", "cancelled"]
Priority = Literal["urgent", "high", "normal", "low"]
Tier = Literal["fast", "pro"]
Assignee = Annotated[str | None, Field(description="A member, me or nobody.")]
DueDate = Annotated[
    date | Literal["none"] | None, WithJsonSchema({"description": "ISO or none.", "type": "string"})
]
BotId = Annotated[UUID | None, SuperagentOnly]
DELEGATION_NOTE = (
    "The bot works on it by itself. When you have delegated everything, end your reply: you are "
    "called again with the results."
)


@tool("Reading Tasks", read_only=True)
def explore_tasks(
    ctx: ToolContext,
    task_id: UUID | None = None,
    status: Literal["open", Status] | None = None,
    project_id: UUID | None = None,
    assignee: Assignee = None,
    priority: Priority | None = None,
    due_by: date | None = None,
    offset: Offset = 0,
) -> Result:
    """List and count Tasks, or read one."""
    display_names = DisplayNameLookup(ctx.member, should_include_bots=ctx.bot.is_superagent)
    user = ctx.member.user
    queryset = filter_untrashed(Task, ctx.member).select_related("project")
    queryset = queryset.defer("project__onnie_md")
    if task_id:
        task = get_object_or_404(queryset, pk=task_id)
        text = paginate_text(_format_task_details(task, display_names, user), offset)
        return Result(text, f"Read Task {task}", seen=get_version_map(task))
    filters = drop_none_values(project_id=project_id, priority=priority, due_date__lte=due_by)
    queryset = queryset.filter(**filters, **resolve_assignee(ctx, assignee))
    if status:
        queryset = queryset.filter(status__in=OPEN_STATUSES if status == "open" else [status])
    status_counts = dict(
        queryset.values_list("status").annotate(count=Count("*")).order_by("status")
    )
    latest_tasks = queryset.defer("description").order_by("-updated_at", "id")[offset:][
        :TASK_PAGE_SIZE
    ]
    lines = (f"- {_format_task_line(task, display_names, user)}" for task in latest_tasks)
    total_count = sum(status_counts.values())
    status_summary = "".join(
        f", {task_count:,} {name}" for name, task_count in status_counts.items()
    )
    return Result(
        paginate_lines(f"{total_count:,} Tasks{status_summary}", lines, offset, total_count),
        "Read Tasks",
    )


@tool("Creating Task {title}")
def create_task(
    ctx: ToolContext,
    title: str,
    description: str = "",
    project_id: UUID | None = None,
    assignee: Assignee = None,
    assignee_bot_id: BotId = None,
    priority: Priority = "normal",
    due_date: date | None = None,
    tier: Tier = "fast",
) -> Result:
    """Put a Task on the team's board."""
    task = tasks.create_task(
        actor=ctx.member,
        title=title,
        description=description,
        project_id=project_id or ctx.project_id,
        priority=priority,
        due_date=due_date,
        tier=tier,
        **resolve_assignee(ctx, assignee) | drop_none_values(assignee_bot_id=assignee_bot_id),
    )
    return _build_task_result(ctx, "Created Task", task, is_delegated=bool(assignee_bot_id))


@tool("Updating Task {task_id}")
def update_task(
    ctx: ToolContext,
    task_id: UUID,
    title: str | None = None,
    description: str | None = None,
    status: Status | None = None,
    project_id: UUID | None = None,
    assignee: Assignee = None,
    assignee_bot_id: BotId = None,
    priority: Priority | None = None,
    due_date: DueDate = None,
    tier: Tier | None = None,
) -> Result:
    """Change a Task."""
    fields = resolve_assignee(ctx, assignee) | drop_none_values(
        title=title,
        description=description,
        status=status,
        project_id=project_id,
        assignee_bot_id=assignee_bot_id,
        priority=priority,
        tier=tier,
    )
    task = get_for_update(filter_untrashed(Task, ctx.member), task_id)
    if description is not None:
        ctx.require_current_version(task)
    is_version_known = description is not None or ctx.has_known_version(task)
    if due_date:
        fields["due_date"] = None if due_date == "none" else due_date
    is_own_task = task_id == ctx.writer.chat.task_id
    if is_own_task and status == "done" and filter_run_delegations(task_id).exists():
        raise ValidationError(
            "It is not done until you have the results of the Tasks that you delegated. End your "
            "reply, and you are called again with them."
        )
    earlier_run_ids = list(filter_open_runs(task).values_list("id", flat=True))
    task = tasks.update_task(actor=ctx.member, task_id=task_id, **fields)
    if status:
        record_chosen_status(ctx.root.id, task)
    is_delegated = (
        not is_own_task and filter_open_runs(task).exclude(pk__in=earlier_run_ids).exists()
    )
    return _build_task_result(
        ctx, "Updated Task", task, is_delegated=is_delegated, is_version_known=is_version_known
    )


def _build_task_result(
    ctx: ToolContext, summary: str, task: Task, *, is_delegated: bool, is_version_known: bool = True
) -> Result:
    if is_delegated:
        register_delegation(ctx.member, ctx.writer, ctx.root, task)
    result_details = DELEGATION_NOTE if is_delegated else ""
    return build_write_result(summary, task, result_details, is_version_known=is_version_known)


@tool("Commenting on {task_id}")
def comment_on_task(ctx: ToolContext, task_id: UUID, body: str) -> Result:
    """Comment on a Task."""
    comment = tasks.add_comment(actor=ctx.member, task_id=task_id, body=body)
    return build_write_result("Commented on", comment.task, is_version_known=False)


def drop_none_values(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def resolve_assignee(ctx: ToolContext, assignee: str | None) -> dict[str, Any]:
    if not (name := (assignee or "").strip().removeprefix("@").casefold()):
        return {}
    if name == "nobody":
        return {"assignee_user_id": None, "assignee_bot_id": None}
    if name == "me":
        return {"assignee_user_id": ctx.member.user_id}
    members = list(filter_workspace_members(ctx.member))
    matching_members = [
        member
        for member in members
        if name in (str(member.user_id), member.user.email, str(member).casefold())
    ]
    matching_members = matching_members or [
        member for member in members if name in str(member).casefold().split()
    ]
    if len(matching_members) != 1:
        labels = [f"{member} <{member.user.email}>" for member in matching_members or members]
        candidates = labels[:10] if matching_members else find_nearest_values(name, labels)
        hint = (
            f"Pass the e-mail address of one of: {', '.join(candidates)}."
            if candidates
            else 'See explore_workspace(kind="members").'
        )
        raise ValidationError(f"{len(matching_members)} members are called that. {hint}")
    return {"assignee_user_id": matching_members[0].user_id}


def _format_task_line(task: Task, display_names: DisplayNameLookup, user: User) -> str:
    assignee = display_names.get_assignee_name(task)
    attributes = [
        task.status,
        task.priority != "normal" and f"{task.priority} priority",
        task.tier != "fast" and f"{task.tier} tier",
        task.due_date and f"due {task.due_date}",
        task.is_open and task.due_date and task.due_date < user.get_local_date() and "overdue",
        assignee and f"assigned to {assignee}",
        task.project and f"in {task.project}",
    ]
    return f"{format_reference(task)}: {', '.join(map(str, filter(None, attributes)))}"


def _format_task_details(task: Task, display_names: DisplayNameLookup, user: User) -> str:
    comments = task.comments.filter(trashed_at=None).order_by("created_at")
    comment_texts = (
        f"Comment by {display_names.get_author_name(comment.author_id, comment.via_bot_id)}, "
        f"{user.get_local_date(comment.created_at)}:\n{comment.body}"
        for comment in comments
    )
    lines = [
        _format_task_line(task, display_names, user),
        *(f"Part of {format_reference(parent)}" for parent in task.filter_parents()),
        *(
            f"Delegated {format_reference(child)}: {child.status}"
            for child in task.filter_children()
        ),
    ]
    paragraphs = ["\n".join(lines), task.description, *comment_texts]
    return "\n\n".join(filter(None, paragraphs))
