"""Who can see a project: its members, its access log, and previews of a change."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_untrashed, require_role
from workspaces.actions import project_members
from workspaces.actions.writes import check_project
from workspaces.api.base import ViewSet
from workspaces.api.items import ItemViewSet
from workspaces.models import AccessEvent, Project, ProjectMember, Role
from workspaces.visibility import get_move_access_change, list_orphaned_project_ids


class ReaderSerializer(serializers.Serializer[Any]):
    user_id = serializers.UUIDField()
    name = serializers.CharField(source="user.display_name", read_only=True)
    email = serializers.EmailField(source="user.email", read_only=True)


class AccessChangeSerializer(serializers.Serializer[Any]):
    gaining = ReaderSerializer(many=True)
    losing = ReaderSerializer(many=True)


class DestinationSerializer(serializers.Serializer[Any]):
    project_id = serializers.UUIDField(
        required=False,
        allow_null=True,
        help_text="The destination. Leave it out for no project.",
    )

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value({name: data.get(name) or None for name in self.fields})


class ProjectItemViewSet(ItemViewSet):
    @extend_schema(parameters=[DestinationSerializer], responses=AccessChangeSerializer)
    @action(detail=True, url_path="access-preview", url_name="access-preview")
    def preview_access(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Who would gain or lose access if it moved to `project_id`. Changes nothing."""
        item = get_object_or_404(filter_untrashed(self.model, self.member).only("project"), pk=id)
        project_id = self.parse_query(DestinationSerializer)["project_id"]
        check_project(workspace_id, project_id, lock=False)
        change = get_move_access_change(workspace_id, item.project_id, project_id)
        return Response(AccessChangeSerializer(change).data)


class InProjectViewSet(mixins.ListModelMixin, ViewSet):
    def get_project(self) -> Project:
        projects = filter_untrashed(Project, self.member).only("id")
        return get_object_or_404(projects, pk=self.kwargs["project_id"])


class ProjectMemberSerializer(ReaderSerializer):
    id = serializers.UUIDField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)


class ProjectMemberViewSet(mixins.RetrieveModelMixin, InProjectViewSet):
    """Who sees the project while it is private."""

    serializer_class = ProjectMemberSerializer
    queryset = ProjectMember.objects.none()

    def get_queryset(self) -> QuerySet[ProjectMember]:
        return self.get_project().members.select_related("user").order_by("created_at")

    def create(self, request: Request, **_: UUID) -> Response:
        entry = project_members.add_project_member(
            actor=self.member, project_id=self.get_project().id, **self.parse_body()
        )
        return self.build_response(entry, 201)

    def destroy(self, request: Request, project_id: UUID, id: UUID, **_: UUID) -> Response:
        project_members.remove_project_member(actor=self.member, project_id=project_id, entry_id=id)
        return Response(status=204)


class AccessEventSerializer(serializers.ModelSerializer[AccessEvent]):
    class Meta:
        model = AccessEvent
        fields = ["id", "action", "actor_id", "user_id", "created_at"]


class AccessLogViewSet(InProjectViewSet):
    """Newest first."""

    serializer_class = AccessEventSerializer
    queryset = AccessEvent.objects.none()

    def get_queryset(self) -> QuerySet[AccessEvent]:
        return self.get_project().access_events.order_by("-created_at")


class OrphanedProjectSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()


class OrphanedProjectViewSet(ViewSet):
    """Private projects whose last member has left the workspace. For admins."""

    serializer_class = OrphanedProjectSerializer

    def list(self, request: Request, workspace_id: UUID) -> Response:
        require_role(self.member, Role.ADMIN)
        rows = [{"id": id} for id in list_orphaned_project_ids(self.member)]
        return self.build_page_response(lambda offset, limit: rows[offset : offset + limit])

    def destroy(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Delete it for good, with all that it contains."""
        project_members.delete_orphaned_project(actor=self.member, project_id=id)
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="take-over", url_name="take-over")
    def take_ownership(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Become its only member. The project's access log records it."""
        return self.build_response(
            project_members.take_over_project(actor=self.member, project_id=id)
        )
