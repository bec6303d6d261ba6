"""The filters and the query behind the Memory page and the API's list endpoint."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from rest_framework import serializers

from memory.access import filter_visible_memories
from memory.embeddings.types import Query
from memory.models import Kind, Memory, Scope
from memory.retrieval.recall import recall_memories
from workspaces.access import filter_untrashed
from workspaces.models import Member, Project


class Filters(serializers.Serializer[Any]):
    q = serializers.CharField(required=False, allow_blank=True, help_text="Ranks as `recall` does.")
    kind = serializers.ChoiceField(Kind.choices, required=False, allow_blank=True)
    scope = serializers.ChoiceField(Scope.choices, required=False, allow_blank=True)
    project_id = serializers.UUIDField(required=False)
    replaced = serializers.BooleanField(required=False, help_text="List the replaced memories.")
    replaced_by = serializers.UUIDField(required=False)


def list_memories(
    member: Member, replaced: bool = False, replaced_by: UUID | None = None, **filters: Any
) -> QuerySet[Memory]:
    memories = filter_visible_memories(member).filter(
        **{name: value for name, value in filters.items() if value}
    )
    if replaced_by:
        memories = memories.filter(replaced_by=replaced_by)
    else:
        memories = memories.filter(replaced_by__isnull=not replaced)
    return memories.order_by("-created_at", "id")


def search_memories(
    member: Member, query: Query, limit: int, filters: dict[str, Any]
) -> list[Memory]:
    kind, scope, project_ids = filters.get("kind", ""), filters.get("scope", ""), None
    if project_id := filters.get("project_id"):
        projects = filter_untrashed(Project, member).filter(pk=project_id)
        scope, project_ids = Scope.PROJECT, list(projects.values_list("id", flat=True))
    return recall_memories(member, query, limit, kind, scope, project_ids)
