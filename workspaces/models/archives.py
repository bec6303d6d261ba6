"""Background imports and exports of ZIP archives."""

from typing import Any, ClassVar

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import DO_NOTHING

from workspaces.models.base import Entity
from workspaces.models.files import generate_blob_name

# The keys of `ArchiveJob.counts`. An export has no outcomes.
ITEM_COUNT_NAMES = ("projects", "pages", "tables", "records", "tasks", "files")
OUTCOME_COUNT_NAMES = ("created", "updated", "unchanged", "skipped")


class ArchiveJobKind(models.TextChoices):
    IMPORT = "import"
    EXPORT = "export"


class ArchiveJobStatus(models.TextChoices):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"


def _build_foreign_key(model_name: str, **options: Any) -> Any:
    return models.ForeignKey(
        f"workspaces.{model_name}", DO_NOTHING, db_constraint=False, related_name="+", **options
    )


class ArchiveJobManager(models.Manager["ArchiveJob"]):
    def get_queryset(self) -> models.QuerySet[ArchiveJob]:
        return super().get_queryset().defer("item_ids")


class ArchiveJob(Entity):
    """Visible only to the user who started it, and only while they can read its project."""

    workspace = _build_foreign_key("Workspace", db_index=False)
    user = _build_foreign_key("User")
    project = _build_foreign_key("Project", null=True)
    kind = models.CharField(max_length=10, choices=ArchiveJobKind)
    status = models.CharField(
        max_length=10, choices=ArchiveJobStatus, default=ArchiveJobStatus.RUNNING
    )
    file_name = models.CharField(max_length=200)
    # The upload until its import ends, or the finished export. A trigger discards the old value.
    blob = models.FileField(upload_to=generate_blob_name, blank=True)
    size = models.PositiveBigIntegerField(default=0)
    done_count = models.PositiveIntegerField(default=0)
    total_count = models.PositiveIntegerField(default=0)
    counts = models.JSONField(default=dict)
    notes = models.JSONField(default=list)
    error = models.TextField(blank=True)
    # The items that it wrote or exported, for detecting that some have become hidden since.
    item_ids = ArrayField(models.UUIDField(), default=list)
    attempt = models.PositiveIntegerField(default=0)  # Also the fencing token of its lease.
    lease_expires_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)

    objects: ClassVar[ArchiveJobManager] = ArchiveJobManager()

    class Meta:
        db_table = "workspaces_archive_jobs"

    @property
    def summary(self) -> str:
        """The counts that are not zero, such as "3 pages, 1 file · 4 created"."""
        item_counts = [
            f"{count:,} {name.removesuffix('s') if count == 1 else name}".replace("task", "Task")
            for name in ITEM_COUNT_NAMES
            if (count := self.counts.get(name))
        ]
        outcome_counts = [
            f"{count:,} {name}" for name in OUTCOME_COUNT_NAMES if (count := self.counts.get(name))
        ]
        return " · ".join(filter(None, map(", ".join, (item_counts, outcome_counts))))


class ImportedItem(models.Model):
    """What one import wrote to one item. Readable by whoever can read the item.

    The latest row for a `source_key` tells the next import which item to update. Undo deletes an
    import's rows, so that the earlier ones apply again.
    """

    id = models.BigAutoField(primary_key=True)
    workspace = _build_foreign_key("Workspace", db_index=False)
    job = _build_foreign_key("ArchiveJob", null=True)
    # Exactly one of these five is set. Their names are the values of `ItemKind`.
    project = _build_foreign_key("Project", null=True)
    task = _build_foreign_key("Task", null=True)
    page = _build_foreign_key("Page", null=True)
    table = _build_foreign_key("Table", null=True)
    file = _build_foreign_key("File", null=True)
    # A hash of the import's destination and of the item's id or path in its wiki.
    source_key = models.UUIDField(db_index=True)
    # These tell apart wikis whose items have only paths, which two wikis can share.
    wiki_id = models.UUIDField(db_index=True)
    wiki_name_hash = models.UUIDField()
    digest = models.CharField(max_length=64)  # Of the item as the archive had it.
    item_version = models.UUIDField()  # After the import. Another one means a later edit.
    baseline = models.BinaryField(default=bytes)  # A table's imported cells, as gzipped JSON.
    writes = models.BinaryField()  # A list of `Write`, as gzipped JSON.

    class Meta:
        db_table = "workspaces_imported_items"
