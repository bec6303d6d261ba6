from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from engine.search import search_workspace_and_chats
from workspaces.api.base import ViewSet


class QuerySerializer(serializers.Serializer[Any]):
    q = serializers.CharField(allow_blank=True)
    limit = serializers.IntegerField(
        default=10, min_value=1, max_value=50, help_text="Of each type."
    )


class HitSerializer(serializers.Serializer[Any]):
    type = serializers.CharField()
    id = serializers.UUIDField()
    name = serializers.CharField()
    snippet = serializers.CharField()
    url = serializers.CharField()


class SearchViewSet(ViewSet):
    serializer_class = HitSerializer

    @extend_schema(parameters=[QuerySerializer])
    def list(self, request: Request, workspace_id: UUID) -> Response:
        """The workspace and your own chats."""
        member, params = self.member, self.parse_query(QuerySerializer)
        hits = search_workspace_and_chats(member, params["q"], params["limit"])
        return Response({"results": self.get_serializer(hits, many=True).data, "next": None})
