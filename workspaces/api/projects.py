from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.actions import projects
from workspaces.api.items import (
    VERSION_FIELDS,
    ItemViewSet,
    TextField,
    VersionedSerializer,
)
from workspaces.api.project_access import (
    AccessChangeSerializer,
)
from workspaces.models import Project, Visibility
from workspaces.visibility import get_visibility_access_change


class ProjectSerializer(VersionedSerializer):
    onnie_md = TextField()

    class Meta:
        model = Project
        fields = ["id", "name", "onnie_md", "visibility", *VERSION_FIELDS]


class VisibilitySerializer(serializers.Serializer[Any]):
    visibility = serializers.ChoiceField(Visibility.choices)


class ProjectViewSet(ItemViewSet):
    serializer_class = ProjectSerializer
    queryset = Project.objects.none()
    create_action, update_action = projects.create_project, projects.update_project

    @extend_schema(parameters=[VisibilitySerializer], responses=AccessChangeSerializer)
    @action(detail=True, url_path="access-preview", url_name="access-preview")
    def preview_access(self, request: Request, **_: UUID) -> Response:
        """Who would gain or lose access with this `visibility`. Changes nothing."""
        project, query = self.get_object(), self.parse_query(VisibilitySerializer)
        change = get_visibility_access_change(self.member, project, query["visibility"])
        return Response(AccessChangeSerializer(change).data)
