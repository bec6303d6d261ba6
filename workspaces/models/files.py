from typing import Any, ClassVar
from uuid import uuid4

from django.db import models
from django.db.models import DO_NOTHING
from django.urls import reverse

from workspaces.formats.documents import BINARY_MEDIA_TYPE, SHEET_MEDIA_TYPES
from workspaces.formats.file_sections import Section, find_pages
from workspaces.models.base import Entity, build_trash_index, build_untrashed_index
from workspaces.models.projects import ProjectItem
from workspaces.models.tasks import Task


def generate_blob_name(instance: Any, filename: str) -> str:
    """Return a random storage path, since `filename` may be private."""
    name = uuid4().hex
    return f"{name[:2]}/{name}"


def build_reread_index(name: str) -> models.Index:
    return models.Index(
        fields=["reread_at"], name=name, condition=models.Q(reread_at__isnull=False)
    )


class DeferredContentManager(models.Manager[Any]):
    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().defer("text", "preview")


class StoredFile(models.Model):
    """A blob in Django's storage. When the row is deleted, a trigger inserts a DiscardedBlob."""

    name = models.CharField(max_length=200)
    media_type = models.CharField(max_length=100)
    size = models.PositiveIntegerField()
    blob = models.FileField(upload_to=generate_blob_name)
    text = models.TextField(blank=True)
    characters = models.PositiveIntegerField(default=0)
    preview = models.BinaryField(default=bytes, blank=True)
    warning = models.TextField(
        blank=True, db_default="", default="", help_text="What was not read, and why."
    )
    reread_at = models.DateTimeField(null=True, blank=True)  # When a worker should read it again.

    objects: ClassVar[DeferredContentManager] = DeferredContentManager()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def is_sheet(self) -> bool:
        return self.media_type in SHEET_MEDIA_TYPES

    @property
    def is_opaque(self) -> bool:
        return self.media_type == BINARY_MEDIA_TYPE

    def list_pages(self) -> list[Section]:
        """Return the pages or slides. In plain text, a line such as `## Page 2` starts none."""
        return [] if self.media_type.startswith("text/") else find_pages(self.text)


class File(StoredFile, ProjectItem):
    # An attached file is always in its Task's project. A trigger moves it with the Task.
    task = models.ForeignKey(
        Task, DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="files"
    )

    class Meta:
        db_table = "workspaces_files"
        indexes = [
            build_untrashed_index("recent_files", "-updated_at", include=["project"]),
            build_trash_index("trashed_files"),
            build_reread_index("files_to_reread"),
        ]

    @property
    def content_url(self) -> str:
        return reverse("api-files-content", args=[self.workspace_id, self.id])


class DiscardedBlob(Entity):
    name = models.CharField(max_length=100)

    class Meta:
        db_table = "workspaces_discarded_blobs"
