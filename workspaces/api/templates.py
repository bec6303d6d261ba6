from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.actions import templates
from workspaces.api.items import (
    VERSION_FIELDS,
    ProjectItemSerializer,
    TextField,
    build_optional_id_field,
)
from workspaces.api.project_access import ProjectItemViewSet
from workspaces.api.tasks import TaskSerializer
from workspaces.models import Template


class TemplateSerializer(ProjectItemSerializer):
    description = TextField()
    assignee_user_id = build_optional_id_field()
    assignee_bot_id = build_optional_id_field()

    class Meta:
        model = Template
        fields = [
            *("id", "title", "description", "priority", "tier", "project_id"),
            *("assignee_user_id", "assignee_bot_id", "schedule", "time_zone", "next_run_at"),
            "is_paused",
            *VERSION_FIELDS,
        ]
        read_only_fields = ["next_run_at"]

    def to_representation(self, instance: Template) -> dict[str, Any]:
        return super().to_representation(instance) | {"is_paused": instance.is_stopped}


class TemplateViewSet(ProjectItemViewSet):
    serializer_class = TemplateSerializer
    queryset = Template.objects.none()
    create_action, update_action = templates.create_template, templates.update_template

    @extend_schema(request=None, responses={201: TaskSerializer})
    @action(detail=True, methods=["post"], url_path="run", url_name="run")
    def run_template(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Make a Task from it now."""
        task = templates.instantiate_template(actor=self.member, template_id=id)
        return Response(TaskSerializer(task).data, 201)
