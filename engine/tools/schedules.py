"""Tools for schedules, which are Task templates with a cron expression."""

from typing import Annotated
from uuid import UUID
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import Field, StringConstraints

from engine.models import Kind
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import (
    MAX_LINES,
    Offset,
    Result,
    build_status,
    get_version_map,
    paginate_lines,
    paginate_text,
)
from engine.tools.tasks import Assignee, BotId, Tier, drop_none_values, resolve_assignee
from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions import templates
from workspaces.models import Template
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.schedules import describe_schedule

Cron = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1),
    Field(description="Five-field cron, such as 0 9 * * MON."),
]
TimeZone = Annotated[str | None, Field(description="IANA name. Default: the person's.")]


@tool("Scheduling {title}", is_on_demand=True)
def create_schedule(
    ctx: ToolContext,
    title: str,
    description: Annotated[str, Field(description="What to do in one run, which has no chat.")],
    schedule: Cron,
    assignee_bot_id: BotId = None,
    assignee: Assignee = None,
    time_zone: TimeZone = None,
    project_id: UUID | None = None,
    tier: Tier = "fast",
) -> Result:
    """Create a Task at recurring times. You do each one, unless you give an assignee."""
    fields = resolve_assignee(ctx, assignee) | drop_none_values(assignee_bot_id=assignee_bot_id)
    if not (fields or ctx.bot.accepts_tasks):
        raise ValidationError("You do not accept Tasks. Give a member as assignee.")
    template = templates.create_template(
        actor=ctx.member,
        title=title,
        description=description,
        schedule=schedule,
        time_zone=time_zone or ctx.member.user.time_zone,
        project_id=project_id or ctx.project_id,
        tier=tier,
        **fields or {"assignee_bot_id": ctx.bot.id},
    )
    _require_approval_in_task_run(ctx, template)
    return _build_schedule_result(ctx, "Created schedule", template, is_version_known=True)


@tool("Changing a schedule", is_on_demand=True)
def update_schedule(
    ctx: ToolContext,
    schedule_id: UUID,
    is_paused: bool | None = None,
    title: str | None = None,
    description: str | None = None,
    schedule: Cron | None = None,
    assignee_bot_id: BotId = None,
    assignee: Assignee = None,
    time_zone: str | None = None,
    tier: Tier | None = None,
) -> Result:
    """Pause, resume or change a schedule."""
    fields = resolve_assignee(ctx, assignee) | drop_none_values(
        is_paused=is_paused,
        title=title,
        description=description,
        schedule=schedule,
        assignee_bot_id=assignee_bot_id,
        time_zone=time_zone,
        tier=tier,
    )
    if not fields:
        raise ValidationError("Give a field to change, such as is_paused or schedule.")
    template = get_for_update(_filter_schedules(ctx), schedule_id)
    if description is not None:
        ctx.require_current_version(template)
    is_version_known = description is not None or ctx.has_known_version(template)
    template = templates.update_template(actor=ctx.member, template_id=schedule_id, **fields)
    if fields != {"is_paused": True}:
        _require_approval_in_task_run(ctx, template)
    verb = {True: "Paused", False: "Resumed", None: "Changed"}[is_paused]
    return _build_schedule_result(
        ctx, f"{verb} schedule", template, is_version_known=is_version_known
    )


@tool("Reading schedules", read_only=True, is_on_demand=True)
def explore_schedules(
    ctx: ToolContext, schedule_id: UUID | None = None, offset: Offset = 0
) -> Result:
    """List the schedules, or read one."""
    display_names = DisplayNameLookup(ctx.member, should_include_bots=ctx.bot.is_superagent)
    if schedule_id:
        template = get_object_or_404(_filter_schedules(ctx), pk=schedule_id)
        text = f"{_format_schedule(ctx, template, display_names)}\n\n{template.description}"
        seen_versions = get_version_map(template)
        return Result(paginate_text(text, offset), f"Read schedule {template}", seen=seen_versions)
    schedules = _filter_schedules(ctx).defer("description")
    page, total_count = schedules[offset : offset + MAX_LINES], schedules.count()
    lines = (f"- {_format_schedule(ctx, template, display_names)}" for template in page)
    text = paginate_lines(f"Schedules: {total_count:,}", lines, offset, total_count)
    return Result(text, "Read schedules")


def _filter_schedules(ctx: ToolContext) -> QuerySet[Template]:
    return filter_untrashed(Template, ctx.member).exclude(schedule="").order_by("title", "id")


def _require_approval_in_task_run(ctx: ToolContext, template: Template) -> None:
    """Otherwise a scheduled run that is told "every Monday" could multiply its own schedule."""
    if ctx.root.kind == Kind.TASK_RUN:
        ctx.require_approval(f"Schedule “{template}”: {describe_schedule(template.schedule)}")


def _build_schedule_result(
    ctx: ToolContext, summary: str, template: Template, *, is_version_known: bool
) -> Result:
    display_names = DisplayNameLookup(ctx.member, should_include_bots=ctx.bot.is_superagent)
    hint = "" if template.is_stopped else " Tell the person when it next runs."
    return build_status(
        f"{summary} {_format_schedule(ctx, template, display_names)}{hint}",
        f"{summary} {template}",
        summary=summary,
        reference=f"{template} · {_format_next_run(ctx, template)}",
        project_id=template.project_id,
        seen=get_version_map(template) if is_version_known else {},
    )


def _format_schedule(ctx: ToolContext, template: Template, display_names: DisplayNameLookup) -> str:
    is_own_schedule = template.assignee_bot_id == ctx.bot.id
    assignee = "you" if is_own_schedule else display_names.get_assignee_name(template)
    return (
        f"“{template}” (id {template.id}): {describe_schedule(template.schedule)} "
        f"({template.schedule}, {template.time_zone}), assigned to {assignee or 'nobody'}. "
        f"{_format_next_run(ctx, template)}."
    )


def _format_next_run(ctx: ToolContext, template: Template) -> str:
    if template.is_stopped or not template.next_run_at:
        return "Paused" if template.is_stopped else "No next run"
    time_zone = ZoneInfo(ctx.member.user.time_zone)
    return f"Next run: {template.next_run_at.astimezone(time_zone):%A %Y-%m-%d %H:%M} {time_zone}"
