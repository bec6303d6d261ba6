"""The tool for the activity feed."""

from collections import defaultdict
from datetime import datetime, time, timedelta
from itertools import groupby
from typing import Annotated, Any
from uuid import UUID
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.shortcuts import get_object_or_404
from django.utils import timezone
from pydantic import Field

from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import MAX_LINES, Offset, Result, paginate_lines
from workspaces.access import filter_untrashed
from workspaces.activity_queries import describe_event, filter_activity_events, load_items
from workspaces.formats.relative_dates import parse_relative_date
from workspaces.models import ActivityEvent, Project, Template
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.rendering.references import format_reference
from workspaces.time_zones import parse_time_bound

DEFAULT_PERIOD = timedelta(days=7)
MAX_EVENTS = 2000
MAX_CHANGES_PER_ITEM = 6


@tool("Reading what changed", read_only=True)
def explore_activity(
    ctx: ToolContext,
    since: Annotated[str, Field(description="ISO date or time. Default: 7 days ago.")] = "",
    until: str = "",
    project_id: UUID | None = None,
    offset: Offset = 0,
) -> Result:
    """See who changed which projects, pages, tables, Tasks and files, and when."""
    time_zone = ZoneInfo(ctx.member.user.time_zone)
    end_time = _parse_bound("until", until, time.max, time_zone)
    start_time = _parse_bound("since", since, time.min, time_zone) or (
        max(end_time or timezone.now(), datetime.fromtimestamp(0, time_zone)) - DEFAULT_PERIOD
    )
    if since.strip() and start_time > timezone.now():
        raise ValidationError("since is in the future. Give a date in the past.")
    projects = filter_untrashed(Project, ctx.member)
    project = get_object_or_404(projects, pk=project_id) if project_id else None
    queryset = filter_activity_events(
        ctx.member, since=start_time, until=end_time, project_id=project_id
    )
    events = list(queryset[: MAX_EVENTS + 1])
    events_by_item: dict[UUID, list[ActivityEvent]] = defaultdict(list)
    for event in events[:MAX_EVENTS]:
        events_by_item[event.item_id].append(event)
    groups = list(events_by_item.values())[offset : offset + MAX_LINES]
    # Loading an item records its project as a source of the chat.
    items = load_items([group[0] for group in groups])
    display_names = DisplayNameLookup(ctx.member, should_include_bots=ctx.bot.is_superagent)
    project_ids = {group[0].project_id for group in groups if group[0].item_type != "project"}
    item_projects = {} if project else projects.only("name").in_bulk(project_ids)
    lines = (
        f"- {_format_item(item, item_projects)}: {_format_changes(group, display_names, time_zone)}"
        for group in groups
        if (item := items.get(group[0].item_id))
    )
    period = f"since {since.strip() or start_time.astimezone(time_zone).date()}"
    heading = (
        f"Items that changed{f' in {project}' if project else ''} {period}"
        f"{f' until {until}' if end_time else ''}: {len(events_by_item):,}. "
        f"Latest first, times in {time_zone}."
    )
    if len(events) > MAX_EVENTS:
        heading += (
            f" These are only the latest {MAX_EVENTS:,} changes. For earlier ones, call again "
            f"with until={events[-1].created_at.isoformat()}."
        )
    return Result(paginate_lines(heading, lines, offset, len(events_by_item)), "Read what changed")


def _parse_bound(name: str, text: str, time_of_day: time, time_zone: ZoneInfo) -> datetime | None:
    if date_range := parse_relative_date(text, datetime.now(time_zone).date()):
        text = str(date_range.start if time_of_day == time.min else date_range.end)
    try:
        return parse_time_bound(text.strip(), time_of_day, time_zone) if text.strip() else None
    except ValueError as error:
        raise ValidationError(f"{name}: {error}") from None


def _format_item(item: Any, projects_by_id: dict[UUID, Project]) -> str:
    if item.trashed_at:
        return f"{item.noun} “{item}” (in the trash)"
    label = f"template “{item}”" if isinstance(item, Template) else format_reference(item)
    project = None if isinstance(item, Project) else projects_by_id.get(item.project_id)
    return f"{label}, in {project}" if project else label


def _format_changes(
    events: list[ActivityEvent], display_names: DisplayNameLookup, time_zone: ZoneInfo
) -> str:
    """Join the changes in `events`, oldest first. Consecutive repetitions become one."""

    def get_change_key(event: ActivityEvent) -> tuple[Any, ...]:
        return event.actor_id, event.via_bot_id, event.action, event.field_names, event.status

    phrases = []
    for _, group in groupby(reversed(events), get_change_key):
        *earlier_events, event = repetitions = list(group)
        record_count = sum(repetition.record_count for repetition in repetitions)
        actor_name = display_names.get_author_name(event.actor_id, event.via_bot_id) or "someone"
        count_text = f" {len(repetitions):,} times" if earlier_events and not record_count else ""
        timestamp = f"{event.created_at.astimezone(time_zone):%a %Y-%m-%d %H:%M}"
        phrases.append(
            f"{actor_name} {describe_event(event, record_count)}{count_text} ({timestamp})"
        )
    if (omitted_count := len(phrases) - MAX_CHANGES_PER_ITEM) > 1:
        phrases[1 : 1 + omitted_count] = [f"{omitted_count:,} more changes"]
    return "; ".join(phrases)
