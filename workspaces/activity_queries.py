"""Reading the activity feed. Row-level security hides the events of private projects."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from workspaces.models import ActivityAction, ActivityEvent, Member, TaskStatus, Template
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.rendering.references import ENTITY_KINDS

# By column. Any other label is the column's name without `_id`.
FIELD_LABELS = {
    "assignee_bot_id": "assignee",
    "assignee_user_id": "assignee",
    "body": "text",
    "is_paused": "schedule",
    "layout": "columns",
    "onnie_md": "context",
    "parent_id": "parent page",
    "task_id": "Task",
}


class ActivityCursor(NamedTuple):
    """A position in the feed. It stays valid when Undo deletes the event that it was taken from."""

    created_at: datetime
    event_id: UUID

    def __str__(self) -> str:
        return f"{self.created_at:%Y%m%dT%H%M%S.%fZ}_{self.event_id.hex}"

    @classmethod
    def parse_text(cls, text: str) -> ActivityCursor:
        timestamp, _, event_id = text.partition("_")
        return cls(datetime.strptime(timestamp, "%Y%m%dT%H%M%S.%f%z"), UUID(event_id))


@dataclass(frozen=True)
class ActivityEntry:
    event: ActivityEvent
    item: Any

    @property
    def description(self) -> str:
        return describe_event(self.event)

    @property
    def url(self) -> str | None:
        if self.item.trashed_at:
            return None
        fragment = f"#comment-{self.event.comment_id}" if self.event.comment_id else ""
        return f"{self.item.get_absolute_url()}{fragment}"

    def get_actor_name(self, display_names: DisplayNameLookup) -> str:
        return display_names.get_author_name(self.event.actor_id, self.event.via_bot_id)


def filter_activity_events(
    actor: Member,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    project_id: UUID | None = None,
    before: ActivityCursor | None = None,
) -> QuerySet[ActivityEvent]:
    """Return the events, newest first. `since` and `until` are inclusive."""
    filters = {"created_at__gte": since, "created_at__lte": until, "project": project_id}
    events = ActivityEvent.objects.filter(
        workspace=actor.workspace_id, **{name: value for name, value in filters.items() if value}
    )
    if before:
        events = events.filter(created_at__lte=before.created_at).exclude(
            created_at=before.created_at, id__gte=before.event_id
        )
    return events.defer("recent_record_ids").order_by("-created_at", "-id")


def read_activity_page(
    actor: Member, limit: int, **filters: Any
) -> tuple[list[ActivityEntry], ActivityCursor | None]:
    """Return up to `limit` entries, and the `before` of the next page if there is one."""
    events = list(filter_activity_events(actor, **filters)[: limit + 1])
    has_next_page, events = len(events) > limit, events[:limit]
    items = load_items(events)
    entries = [
        ActivityEntry(event, items[event.item_id]) for event in events if event.item_id in items
    ]
    return entries, ActivityCursor(events[-1].created_at, events[-1].id) if has_next_page else None


def load_items(events: Sequence[ActivityEvent]) -> dict[UUID, Any]:
    """Load the current names of the items of `events`, with one query for each type."""
    items: dict[UUID, Any] = {}
    for item_type in {event.item_type for event in events}:
        kind = ENTITY_KINDS.get(item_type)
        model, name_field = (kind.model, kind.name_field) if kind else (Template, "title")
        project_field = "visibility" if item_type == "project" else "project_id"
        queryset = model.objects.only("workspace_id", "trashed_at", name_field, project_field)
        items |= queryset.in_bulk({row.item_id for row in events if row.item_type == item_type})
    return items


def _get_field_labels(event: ActivityEvent) -> list[str]:
    labels = (
        FIELD_LABELS.get(name, name.removesuffix("_id").replace("_", " "))
        for name in event.field_names
    )
    return list(dict.fromkeys(labels))


def describe_event(event: ActivityEvent, record_count: int | None = None) -> str:
    """Return what the actor did, such as "added 3 records". `record_count` overrides its own."""
    if record_count := record_count or event.record_count:
        verb = event.action.removeprefix("records_")
        return f"{verb} {record_count:,} record{'s' * (record_count != 1)}"
    if event.action == ActivityAction.COMMENTED:
        return "commented"
    if event.action == ActivityAction.TRASHED:
        return "moved it to the trash"
    labels = [label for label in _get_field_labels(event) if label != "status"]
    phrases = [
        event.status and f"set the status to {TaskStatus(event.status).label}",
        labels and f"changed the {', '.join(labels)}",
    ]
    return " and ".join(map(str, filter(None, phrases))) or f"{event.action} it"
