from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import DO_NOTHING, Q

from engine.models.base import UserOwned
from engine.models.chats import Chat
from workspaces.models import Entity

PROJECT_KEY_PREFIX = "project:"


class SourceKind(models.TextChoices):
    FILE = "file", "Private file"
    MEMORY = "memory", "Personal memory"
    PROJECT = "project", "Private project"


def parse_project_id(audience_key: str) -> UUID | None:
    is_project = audience_key.startswith(PROJECT_KEY_PREFIX)
    return UUID(audience_key.removeprefix(PROJECT_KEY_PREFIX)) if is_project else None


class ChatSource(Entity, UserOwned):
    """Restricted text that a chat has read. See engine.executions.audience.

    A row belongs to no turn, so it outlives a retry, an edit, a summary and the source itself.
    """

    chat = models.ForeignKey(Chat, DO_NOTHING, db_constraint=False)
    kind = models.CharField(max_length=20, choices=SourceKind)
    name = models.TextField()
    audience = models.TextField(help_text="The key of the audience that may read it.")
    match_text = models.TextField(
        blank=True, help_text="If set, the source counts only for a write that reuses this text."
    )
    approved_audiences = ArrayField(models.TextField(), default=list, blank=True)

    class Meta:
        db_table = "engine_chat_sources"
        indexes = [
            models.Index(fields=["audience"], condition=Q(kind="project"), name="project_sources")
        ]

    @property
    def project_id(self) -> UUID | None:
        return parse_project_id(self.audience)
