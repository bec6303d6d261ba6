import json
from typing import Any

from django.db import models
from django.db.models import DO_NOTHING

from engine.models.base import UserOwned
from engine.models.executions import Execution
from workspaces.models import Entity


class ExactEncoder(json.JSONEncoder):
    """Keeps the microseconds of a time, which DjangoJSONEncoder truncates."""

    def default(self, value: Any) -> str:
        return str(value)


class Change(Entity, UserOwned):
    """The workspace writes of one tool call, stored so that the chat's owner can undo them."""

    execution = models.ForeignKey(Execution, DO_NOTHING, db_constraint=False)
    summary = models.CharField(max_length=200)
    reference = models.TextField(blank=True, help_text="What it changed, in Markdown.")
    writes = models.JSONField(encoder=ExactEncoder)
    undone_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "engine_changes"
        ordering = ["created_at"]
