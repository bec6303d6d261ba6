from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.access import list_mcp_servers
from engine.actions import mcp
from engine.models import McpServer
from workspaces.api.base import ViewSet


class HeadersSerializer(serializers.Serializer[Any]):
    headers = serializers.DictField(child=serializers.CharField(), required=False, write_only=True)


class RemoteToolSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    description = serializers.CharField()


class McpServerSerializer(HeadersSerializer):
    id = serializers.UUIDField(read_only=True)
    name = serializers.CharField()
    url = serializers.CharField(write_only=True, max_length=2000)
    host = serializers.CharField(read_only=True)
    tools = RemoteToolSerializer(many=True, read_only=True)
    listed_at = serializers.DateTimeField(read_only=True)


class WaiverSerializer(serializers.Serializer[Any]):
    tool = serializers.CharField()
    waived = serializers.BooleanField()


class McpServerViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    queryset = McpServer.objects.none()

    def get_queryset(self) -> QuerySet[McpServer]:
        return list_mcp_servers(self.member)

    def get_serializer_class(self) -> Any:
        serializers_by_action = {
            "partial_update": HeadersSerializer,
            "waive_approval": WaiverSerializer,
        }
        return serializers_by_action.get(self.action, McpServerSerializer)

    def create(self, request: Request, workspace_id: UUID) -> Response:
        return self.build_response(mcp.add_server(actor=self.member, **self.parse_body()), 201)

    @extend_schema(responses=McpServerSerializer)
    def partial_update(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """List its tools anew, with new headers if any are given."""
        server = mcp.refresh_server(actor=self.member, server_id=id, **self.parse_body())
        return Response(McpServerSerializer(server).data)

    def destroy(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        mcp.remove_server(actor=self.member, server_id=id)
        return Response(status=204)

    @extend_schema(responses={204: None})
    @action(detail=True, methods=["post"], url_path="waive", url_name="waive")
    def waive_approval(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Whether one of its tools is called for the caller without asking."""
        server = self.get_object()
        mcp.waive_approval(actor=self.member, server_id=server.id, **self.parse_body())
        return Response(status=204)
