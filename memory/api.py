from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.utils.http import content_disposition_header
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memory import actions
from memory.access import filter_visible_memories, require_edit_permission
from memory.embeddings.service import embed_text
from memory.models import MAX_CHARACTERS, Memory
from memory.passage_api import IndexingViewSet, PassageViewSet
from memory.retrieval.listing import Filters, list_memories, search_memories
from memory.retrieval.recall import embed_query
from workspaces.api.base import ViewSet, create_router
from workspaces.api.items import (
    VERSION_FIELDS,
    TextField,
    VersionedSerializer,
    build_optional_id_field,
)
from workspaces.db.slow_requests import offload_request

FIELDS = ["id", "content", "kind", "scope", "project_id", "replaced_by"]


class MemorySerializer(VersionedSerializer):
    content = TextField(required=True)
    project_id = build_optional_id_field()
    replaces = serializers.ListField(child=serializers.UUIDField(), required=False, write_only=True)

    class Meta:
        model = Memory
        fields = [*FIELDS, "replaces", *VERSION_FIELDS]
        read_only_fields = ["replaced_by"]
        extra_kwargs = {"kind": {"required": False}, "scope": {"required": False}}


class MemoryViewSet(mixins.RetrieveModelMixin, ViewSet):
    """The workspace's, those of the projects that the caller can read, and the caller's own."""

    serializer_class = MemorySerializer
    queryset = Memory.objects.none()
    text_limit_message = f"A memory can have at most {MAX_CHARACTERS:,} characters."

    def get_queryset(self) -> QuerySet[Memory]:
        return filter_visible_memories(self.member)

    @extend_schema(parameters=[Filters])
    def list(self, request: Request, workspace_id: UUID) -> Response:
        member, filters = self.member, self.parse_query(Filters)
        if text := filters.pop("q", ""):
            query = embed_query(text, member)
            return self.build_page_response(
                lambda offset, limit: search_memories(member, query, offset + limit, filters)[
                    offset:
                ]
            )
        return self.build_page_response(
            lambda offset, limit: [*list_memories(member, **filters)[offset : offset + limit]]
        )

    def create(self, request: Request, workspace_id: UUID) -> Response:
        actor, fields = self.member, self.parse_body()
        fields.pop("version", None)
        fields["embedding"] = embed_text(actions.validate_content(fields["content"]), actor)
        return self.build_response(actions.add_memory(actor=actor, **fields), 201)

    def partial_update(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        actor, fields = self.member, self.parse_body(partial=True)
        if "content" in fields:  # Embedding may be billed, so first check that it is needed.
            stored_memory = get_object_or_404(self.get_queryset(), pk=id)
            require_edit_permission(actor, stored_memory)
            if (content := actions.validate_content(fields["content"])) != stored_memory.content:
                fields["embedding"] = embed_text(content, actor)
        return self.build_response(actions.update_memory(actor=actor, memory_id=id, **fields))

    def destroy(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        actions.delete_memory(actor=self.member, memory_id=id)
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="restore", url_name="restore")
    def restore_memory(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Bring back one that was replaced."""
        return self.build_response(actions.restore_memory(actor=self.member, memory_id=id))

    @extend_schema(responses=MemorySerializer(many=True))
    @action(detail=False, pagination_class=None, url_path="export", url_name="export")
    def export_memories(self, request: Request, workspace_id: UUID) -> Any:
        """All of them as one file, replaced ones included."""
        offload_request("files")
        rows = (
            filter_visible_memories(self.member)
            .order_by("created_at")
            .values(*FIELDS, "created_at")
        )
        headers = {"Content-Disposition": content_disposition_header(True, "memory.json")}
        return HttpResponse(msgspec.json.encode([*rows]), "application/json", headers=headers)


router = create_router()
router.register("workspaces/<uuid:workspace_id>/memories", MemoryViewSet, "api-memory")
router.register("workspaces/<uuid:workspace_id>/passages", PassageViewSet, "api-passage")
urlpatterns = [
    path(
        "workspaces/<uuid:workspace_id>/indexing/", IndexingViewSet.as_view({"get": "get_status"})
    ),
    *router.urls,
]
