from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from workspaces.access import filter_workspace_members
from workspaces.activity_queries import ActivityCursor, read_activity_page
from workspaces.api.base import ViewSet
from workspaces.api.pagination import Pagination
from workspaces.api.time_bounds import TimeRangeFilter
from workspaces.models import ActivityAction, ActivityEvent
from workspaces.models.activity import ACTIVITY_ITEM_TYPES
from workspaces.rendering.display_names import DisplayNameLookup


class ActivityFilter(TimeRangeFilter):
    project_id = serializers.UUIDField(required=False)
    before = serializers.CharField(required=False, help_text="The cursor in `next`.")

    def validate_before(self, text: str) -> ActivityCursor:
        try:
            return ActivityCursor.parse_text(text)
        except ValueError:
            raise serializers.ValidationError("Follow the URL in `next`.") from None


class ActivitySerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField(source="event.created_at")
    actor = serializers.CharField(allow_null=True, help_text="A current member's e-mail address.")
    actor_name = serializers.CharField(allow_null=True)
    actor_id = serializers.UUIDField(source="event.actor_id", allow_null=True)
    via_bot_id = serializers.UUIDField(source="event.via_bot_id", allow_null=True)
    action = serializers.CharField(
        source="event.action", help_text=", ".join(ActivityAction.values)
    )
    type = serializers.CharField(source="event.item_type", help_text=", ".join(ACTIVITY_ITEM_TYPES))
    id = serializers.UUIDField(source="item.id", help_text="Of the item, not of the event.")
    name = serializers.CharField(source="item", help_text="The item's current name.")
    project_id = serializers.UUIDField(source="event.project_id", allow_null=True)
    url = serializers.CharField(allow_null=True, help_text="Null while the item is in the trash.")
    description = serializers.CharField(help_text="Such as `added 3 records`.")
    record_count = serializers.IntegerField(source="event.record_count")


class ActivityViewSet(ViewSet):
    serializer_class = ActivitySerializer
    queryset = ActivityEvent.objects.none()

    @extend_schema(parameters=[ActivityFilter])
    def list(self, request: Request, workspace_id: UUID) -> Response:
        """What changed, newest first."""
        filters = ActivityFilter(data=request.query_params, context={"member": self.member})
        filters.is_valid(raise_exception=True)
        limit = Pagination().get_limit(request) or Pagination.default_limit
        entries, cursor = read_activity_page(self.member, limit, **filters.validated_data)
        members = filter_workspace_members(self.member)
        emails: dict[UUID | None, str] = dict(members.values_list("user", "user__email"))
        display_names, serializer = DisplayNameLookup(self.member), self.get_cached_serializer()
        results = [
            serializer.to_representation(entry)
            | {
                "actor": emails.get(entry.event.actor_id),
                "actor_name": entry.get_actor_name(display_names) or None,
            }
            for entry in entries
        ]
        url = request.build_absolute_uri()
        next_url = replace_query_param(url, "before", str(cursor)) if cursor else None
        return Response({"results": results, "next": next_url})
