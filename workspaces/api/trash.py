from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import list_trashed_items
from workspaces.actions.trash import purge_item, restore_item
from workspaces.api.base import ViewSet


class TrashedSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    type = serializers.CharField(source="noun")
    name = serializers.CharField(source="__str__")
    trashed_at = serializers.DateTimeField(allow_null=True)


class TrashViewSet(ViewSet):
    serializer_class = TrashedSerializer

    def list(self, request: Request, workspace_id: UUID) -> Response:
        """The latest deletions first."""
        return self.build_page_response(
            lambda offset, limit: list_trashed_items(self.member, offset + limit)[offset:]
        )

    def destroy(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Delete it for good. For editors and admins."""
        purge_item(actor=self.member, item_id=id)
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="restore", url_name="restore")
    def restore_trashed_item(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        return self.build_response(restore_item(actor=self.member, item_id=id))
