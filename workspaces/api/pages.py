from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_untrashed
from workspaces.actions import pages
from workspaces.actions.history import restore_version
from workspaces.actions.page_locations import MISSING_PARENT_MESSAGE
from workspaces.actions.writes import check_project
from workspaces.api.base import ViewSet
from workspaces.api.items import (
    VERSION_FIELDS,
    ProjectFilter,
    ProjectItemSerializer,
    TextField,
    build_optional_id_field,
)
from workspaces.api.project_access import (
    AccessChangeSerializer,
    DestinationSerializer,
    ProjectItemViewSet,
)
from workspaces.backlinks import list_backlinks
from workspaces.models import Page
from workspaces.page_tree import count_descendants
from workspaces.visibility import get_move_access_change


class PageSerializer(ProjectItemSerializer):
    body = TextField()
    parent_id = build_optional_id_field()

    class Meta:
        model = Page
        fields = ["id", "title", "body", "project_id", "parent_id", *VERSION_FIELDS]


class PageFilter(ProjectFilter):
    parent_id = serializers.UUIDField(
        required=False, allow_null=True, help_text="`null` selects the top-level pages."
    )

    def to_internal_value(self, data: Any) -> Any:
        is_top_level = data.get("parent_id") in ("", "null")
        return super().to_internal_value(data | {"parent_id": None} if is_top_level else data)


class PageDestinationSerializer(DestinationSerializer):
    parent_id = serializers.UUIDField(
        required=False, allow_null=True, help_text="The new parent, which decides the project."
    )


class PageAccessChangeSerializer(AccessChangeSerializer):
    subpage_count = serializers.IntegerField(help_text="The pages that would move with it.")


@extend_schema_view(list=extend_schema(parameters=[PageFilter]))
class PageViewSet(ProjectItemViewSet):
    serializer_class = PageSerializer
    queryset = Page.objects.none()
    create_action, update_action = pages.create_page, pages.update_page
    filters = PageFilter
    text_limit_message = "A page can be at most 1 MB."

    @extend_schema(parameters=[PageDestinationSerializer], responses=PageAccessChangeSerializer)
    @action(detail=True, url_path="access-preview", url_name="access-preview")
    def preview_access(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Who would gain or lose access if it moved, with its subpages. Changes nothing."""
        queryset = filter_untrashed(Page, self.member).only("project")
        page = get_object_or_404(queryset, pk=id)
        destination = self.parse_query(PageDestinationSerializer)
        project_id = destination.get("project_id")
        if parent_id := destination.get("parent_id"):
            if (parent := queryset.filter(pk=parent_id).first()) is None:
                raise ValidationError(MISSING_PARENT_MESSAGE)
            project_id = parent.project_id
        check_project(workspace_id, project_id, lock=False)
        change = get_move_access_change(workspace_id, page.project_id, project_id)
        preview = vars(change) | {"subpage_count": count_descendants(id)}
        return Response(PageAccessChangeSerializer(preview).data)


class BacklinkSerializer(serializers.Serializer[Any]):
    type = serializers.CharField(source="noun")
    id = serializers.UUIDField()
    name = serializers.CharField(source="title")


class BacklinkViewSet(ViewSet):
    """The pages, and then the Tasks, whose text links to this page."""

    serializer_class = BacklinkSerializer

    def list(self, request: Request, workspace_id: UUID, page_id: UUID) -> Response:
        page = get_object_or_404(filter_untrashed(Page, self.member).defer("body"), pk=page_id)
        return self.build_page_response(
            lambda offset, limit: list_backlinks(page, offset + limit)[offset:]
        )


class PageVersionSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(source="version")
    title = serializers.CharField()
    body = serializers.CharField()
    saved_at = serializers.DateTimeField(source="history_date")
    user_id = serializers.UUIDField(source="history_user_id")
    via_bot_id = serializers.UUIDField(allow_null=True)


class PageVersionViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    """Newest first."""

    serializer_class = PageVersionSerializer
    queryset = Page.history.none()
    lookup_field, lookup_url_kwarg = "version", "id"

    def get_queryset(self) -> QuerySet[Any]:
        page = get_object_or_404(
            filter_untrashed(Page, self.member).only("id"), pk=self.kwargs["page_id"]
        )
        return page.history.all()  # type: ignore[no-any-return]

    @extend_schema(request=None, responses=PageSerializer)
    @action(detail=True, methods=["post"], url_path="restore", url_name="restore")
    def restore_page_version(
        self, request: Request, workspace_id: UUID, page_id: UUID, id: UUID
    ) -> Response:
        """Its title and text become the page's newest version."""
        queryset = filter_untrashed(Page, self.member)
        page = restore_version(actor=self.member, queryset=queryset, item_id=page_id, version=id)
        return Response(PageSerializer(page).data)
