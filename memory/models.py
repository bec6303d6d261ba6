from typing import Any, ClassVar

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import DO_NOTHING, Q
from django.db.models.functions import Coalesce
from pgvector.django import HalfVectorField

from memory.text.terms import extract_terms
from workspaces.core.text import truncate_text
from workspaces.models import Project, User, Versioned, Workspace

MAX_CHARACTERS = 2000
SKETCH_BITS = 1024
CURRENT_FILTER = Q(replaced_by=None)


class Kind(models.TextChoices):
    CORRECTION = "correction"
    FACT = "fact"
    PREFERENCE = "preference"
    PATTERN = "pattern"


class Scope(models.TextChoices):
    WORKSPACE = "workspace"
    PROJECT = "project"
    USER = "user"


class MemoryManager(models.Manager["Memory"]):
    def get_queryset(self) -> models.QuerySet[Memory]:
        return super().get_queryset().defer("terms", "embedding", "sketch", "token_signs")


class Memory(Versioned):
    """Partitioned by `scope` into engine_workspace_memory, _project_memory and _user_memory."""

    workspace = models.ForeignKey(Workspace, DO_NOTHING, db_constraint=False, db_index=False)
    scope = models.CharField(max_length=10, choices=Scope)
    # NULL for a shared memory.
    user = models.ForeignKey(
        User, DO_NOTHING, db_constraint=False, db_index=False, null=True, related_name="+"
    )
    project = models.ForeignKey(
        Project,
        DO_NOTHING,
        db_constraint=False,
        db_index=False,
        null=True,
        blank=True,
        related_name="+",
    )
    owner_id = models.GeneratedField(
        expression=Coalesce("user", "project", "workspace", output_field=models.UUIDField()),
        output_field=models.UUIDField(),
        db_persist=True,
    )
    kind = models.CharField(max_length=10, choices=Kind)
    content = models.TextField()
    # Not a foreign key: the memory remains replaced when its replacement is deleted.
    replaced_by = models.UUIDField(null=True, blank=True)

    terms = ArrayField(models.TextField(), default=list, blank=True)
    embedded_by = models.TextField(blank=True, help_text="The model behind the next three.")
    embedding = HalfVectorField(null=True, blank=True)
    # A random-hyperplane hash of the embedding: small, and the same size for every model.
    sketch = models.BinaryField(null=True, blank=True)
    token_signs = models.BinaryField(default=bytes, blank=True)

    objects: ClassVar[MemoryManager] = MemoryManager()

    class Meta:
        db_table = "engine_memory"
        verbose_name_plural = "memories"
        constraints = [
            models.CheckConstraint(
                condition=Q(scope="workspace", user=None, project=None)
                | Q(scope="project", user=None, project__isnull=False)
                | Q(scope="user", user__isnull=False, project=None),
                name="memory_owner_matches_scope",
            )
        ]

    def __str__(self) -> str:
        return truncate_text(" ".join(self.content.split()), 120)

    def save(self, **options: Any) -> None:
        self.terms = extract_terms(self.content)
        if "content" in (changed_fields := options.get("update_fields") or ()):
            options["update_fields"] = [*changed_fields, "terms"]
        super().save(**options)

    @property
    def is_shared(self) -> bool:
        return self.scope != Scope.USER

    def can_replace(self, other_memory: Memory) -> bool:
        """Whether everyone who can read `other` can read this memory."""
        return not other_memory.is_shared or (
            self.is_shared and self.project_id in (None, other_memory.project_id)
        )


class Contribution(models.Model):
    """Records who added a shared memory. Visible only to that user, and retained for Undo."""

    memory_id = models.UUIDField(primary_key=True)
    user = models.ForeignKey(User, DO_NOTHING, db_constraint=False, related_name="+")

    class Meta:
        db_table = "engine_memory_contributions"


class Passage(models.Model):
    """A part of an item's text. `memory.knowledge` writes it, with more columns, in SQL."""

    id = models.UUIDField(primary_key=True)  # A hash of `source_id` and the content.
    workspace_id = models.UUIDField()
    source_type = models.TextField()
    source_id = models.UUIDField()
    heading = models.TextField()
    text = models.TextField()
    page = models.IntegerField(null=True)

    class Meta:
        db_table = "engine_passages"
        managed = False
