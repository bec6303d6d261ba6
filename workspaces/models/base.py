"""Abstract base models and helpers.

Foreign keys between tables under row-level security are created in SQL (see schema.foreign_key),
so models declare them with DO_NOTHING and no constraint.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Self
from uuid import UUID, uuid4

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import DO_NOTHING
from django.urls import reverse
from django.utils import timezone
from simple_history.models import HistoricalRecords

from workspaces.core.text import sanitize_text
from workspaces.models.load_tracking import record_loaded_item


class Entity(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def validate(self) -> None:
        """Validate the fields without a query. Postgres enforces keys and constraints."""
        fields = [field for field in self._meta.concrete_fields if not field.generated]
        for field in fields:
            if isinstance(value := getattr(self, field.attname), str):
                # Strip CharFields, and treat whitespace alone as empty in a required field.
                should_strip = isinstance(field, models.CharField) or not (
                    field.blank or value.strip()
                )
                setattr(
                    self, field.attname, sanitize_text(value.strip() if should_strip else value)
                )
        try:
            self.clean_fields(exclude=[field.name for field in fields if field.is_relation])
        except ValidationError as error:
            raise ValidationError(
                [f"{name}: {' '.join(messages)}" for name, messages in error.message_dict.items()]
            ) from error


class Versioned(Entity):
    """Written only through workspaces.actions.writes."""

    # Not a counter: Undo restores an earlier version, and no other state may reuse its value.
    version = models.UUIDField(default=uuid4, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)
    workspace_id: UUID
    # Relations that can contain rows added by others, which Undo must not delete by cascade.
    child_relations: ClassVar[tuple[str, ...]] = ()
    # The fields that restoring a version sets. The last one is the main text field.
    restorable_fields: ClassVar[tuple[str, ...]] = ()

    class Meta:
        abstract = True

    @classmethod
    def from_db(cls, *arguments: Any, **options: Any) -> Self:
        item = super().from_db(*arguments, **options)
        record_loaded_item(item)
        return item

    @property
    def is_shared(self) -> bool:
        return True


class Item(Versioned):
    """A workspace object that is soft-deleted to the trash."""

    workspace = models.ForeignKey(
        "workspaces.Workspace", DO_NOTHING, db_constraint=False, db_index=False
    )
    trashed_at = models.DateTimeField(null=True, blank=True, editable=False)
    is_editor_only: ClassVar[bool] = False

    class Meta:
        abstract = True

    def get_absolute_url(self) -> str:
        return reverse(self._meta.model_name, args=[self.workspace_id, self.id])

    @property
    def noun(self) -> str:
        return str(self._meta.verbose_name)

    @property
    def container(self) -> Item | None:
        """The item that must be out of the trash for this one to be restored."""
        containers = (getattr(self, name, None) for name in ("parent", "project", "table", "task"))
        return next(filter(None, containers), None)


def build_untrashed_index(name: str, *fields: str, include: Sequence[str] = ()) -> models.Index:
    """Return a partial index in a list's order. It omits trashed rows, so counts are index-only."""
    untrashed_filter = models.Q(trashed_at=None)
    return models.Index(
        fields=["workspace", *fields], include=[*include], condition=untrashed_filter, name=name
    )


def build_trash_index(name: str) -> models.Index:
    trashed_filter = models.Q(trashed_at__isnull=False)
    return models.Index(fields=["workspace", "-trashed_at"], condition=trashed_filter, name=name)


class Revision(models.Model):
    """Extra fields of every history table, in addition to the user and the timestamp."""

    via_bot_id = models.UUIDField(null=True)

    class Meta:
        abstract = True


def build_history(table: str) -> Any:
    return HistoricalRecords(
        table_name=table,
        bases=[Revision],
        history_id_field=models.BigAutoField(),
        user_db_constraint=False,
        cascade_delete_history=True,
    )
