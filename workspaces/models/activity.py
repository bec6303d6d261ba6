from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import DO_NOTHING, Q

from workspaces.models.accounts import Workspace
from workspaces.models.base import Entity
from workspaces.models.files import File
from workspaces.models.projects import Page, Project
from workspaces.models.tables import Table
from workspaces.models.tasks import Comment, Task
from workspaces.models.templates import Template

ACTIVITY_ITEM_TYPES = ("project", "page", "table", "task", "file", "template")


class ActivityAction(models.TextChoices):
    CREATED = "created"
    UPDATED = "updated"
    TRASHED = "trashed"
    RESTORED = "restored"
    COMMENTED = "commented"
    PAUSED = "paused"
    RESUMED = "resumed"
    RECORDS_ADDED = "records_added"
    RECORDS_UPDATED = "records_updated"
    RECORDS_DELETED = "records_deleted"
    RECORDS_RESTORED = "records_restored"


def _build_item_key(model: type[Entity]) -> Any:
    return models.ForeignKey(
        model, DO_NOTHING, db_constraint=False, db_index=False, null=True, related_name="+"
    )


class ActivityEvent(Entity):
    """One change in the activity feed. It stores no text, and is deleted with its item."""

    workspace = models.ForeignKey(
        Workspace, DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    item_type = models.CharField(max_length=10)  # The name of the key that holds the item.
    project = _build_item_key(Project)  # A trigger keeps it equal to the item's current project.
    page = _build_item_key(Page)
    table = _build_item_key(Table)
    task = _build_item_key(Task)
    file = _build_item_key(File)
    template = _build_item_key(Template)
    comment = _build_item_key(Comment)
    action = models.CharField(max_length=20)  # An ActivityAction. A new one needs no migration.
    actor_id = models.UUIDField(null=True)  # Null if it predates the feed and no history has it.
    via_bot_id = models.UUIDField(null=True)
    field_names = ArrayField(models.CharField(max_length=40), default=list)
    status = models.CharField(max_length=20, blank=True)  # A Task's new status.
    version = models.UUIDField(null=True)  # Undo deletes the event with the write of this version.
    record_count = models.PositiveIntegerField(default=0)
    # Until this time, the actor's further record writes add to `record_count`.
    merge_deadline = models.DateTimeField(null=True)
    # The latest merged records, so that editing several cells of one counts it once.
    recent_record_ids = ArrayField(models.UUIDField(), default=list)

    class Meta:
        db_table = "workspaces_activity_events"
        indexes = [
            # With `project`, the policy skips a hidden event without a read of the table.
            models.Index(
                fields=["workspace", "created_at", "id"],
                include=["project"],
                name="activity_by_time",
            ),
            *(
                models.Index(
                    fields=[name, *order_fields],
                    condition=Q(**{f"{name}__isnull": False}),
                    name=f"activity_by_{name}",
                )
                for name, *order_fields in [
                    ("project", "created_at", "id"),
                    ("table", "merge_deadline"),
                    *[("page",), ("task",), ("file",), ("template",), ("comment",), ("version",)],
                ]
            ),
        ]

    @property
    def item_id(self) -> Any:
        return getattr(self, f"{self.item_type}_id")
