"""The REST endpoints of passage search."""

from typing import Any
from uuid import UUID

from django.http import Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from memory.knowledge.queue import count_pending_items, is_passage_outdated
from memory.knowledge.search import prepare_search, search_passages
from memory.models import Passage
from workspaces.api.base import ViewSet


class PassageQuerySerializer(serializers.Serializer[Any]):
    q = serializers.CharField(allow_blank=True)
    limit = serializers.IntegerField(default=10, min_value=1, max_value=50)
    offset = serializers.IntegerField(default=0, min_value=0)


class PassageSerializer(serializers.Serializer[Any]):
    passage_id = serializers.UUIDField()
    type = serializers.CharField()
    id = serializers.UUIDField(help_text="Of the item that contains the passage.")
    text = serializers.CharField()
    heading = serializers.CharField()
    page = serializers.IntegerField(allow_null=True, help_text="From 1, in a paged file.")


class PassageHitSerializer(PassageSerializer):
    name = serializers.CharField()
    url = serializers.CharField()


class IndexingSerializer(serializers.Serializer[Any]):
    pending = serializers.IntegerField(help_text="The items that are not fully indexed yet.")


class PassageViewSet(ViewSet):
    serializer_class = PassageHitSerializer

    @extend_schema(parameters=[PassageQuerySerializer])
    def list(self, request: Request, workspace_id: UUID) -> Response:
        """The passages that are relevant to `q`, the best first."""
        member, parameters = self.member, self.parse_query(PassageQuerySerializer)
        limit, offset = parameters["limit"], parameters["offset"]
        query = prepare_search(member, parameters["q"])
        hits = search_passages(member, query, limit=limit + 1, offset=offset)
        next_url = replace_query_param(request.build_absolute_uri(), "offset", offset + limit)
        results = map(self.get_cached_serializer().to_representation, hits[:limit])
        return Response({"results": [*results], "next": next_url if len(hits) > limit else None})

    @extend_schema(responses=PassageSerializer)
    def retrieve(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """A passage exists until its own text changes."""
        passage = get_object_or_404(Passage, pk=id, workspace_id=self.member.workspace_id)
        if is_passage_outdated(passage):
            raise Http404
        names = {"passage_id": id, "type": passage.source_type, "id": passage.source_id}
        return Response(PassageSerializer(vars(passage) | names).data)


class IndexingViewSet(ViewSet):
    serializer_class = IndexingSerializer

    def get_status(self, request: Request, workspace_id: UUID) -> Response:
        return self.build_response({"pending": count_pending_items(self.member)})
