from typing import Any
from uuid import UUID

from django.http import FileResponse
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import parsers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.actions import files
from workspaces.api.base import ViewSet
from workspaces.api.errors import JsonParser
from workspaces.api.items import (
    VERSION_FIELDS,
    ProjectFilter,
    ProjectItemSerializer,
    build_optional_id_field,
)
from workspaces.api.project_access import ProjectItemViewSet
from workspaces.formats.documents import MAX_BYTES, TOO_LARGE_MESSAGE
from workspaces.models import File
from workspaces.storage import build_download_response

MAX_FORM_FIELDS_BYTES = 2**20
FILE_FIELDS = ["id", "name", "media_type", "size", "warning"]
download_schema = extend_schema(responses={(200, "application/octet-stream"): bytes})


class UploadViewSet(ViewSet):
    parser_classes = [parsers.MultiPartParser, JsonParser]
    max_upload_bytes, size_limit_message = MAX_BYTES, TOO_LARGE_MESSAGE

    @classmethod
    def get_body_limit(cls, content_type: str) -> tuple[int, str]:
        if content_type != parsers.MultiPartParser.media_type:
            return super().get_body_limit(content_type)
        return cls.max_upload_bytes + MAX_FORM_FIELDS_BYTES, cls.size_limit_message


class UploadSerializer(serializers.Serializer[Any]):
    file = serializers.FileField(help_text=TOO_LARGE_MESSAGE)


class FileFilter(ProjectFilter):
    task_id = serializers.UUIDField(required=False)


class ProjectUploadSerializer(UploadSerializer, FileFilter):
    pass


class FileSerializer(ProjectItemSerializer):
    task_id = build_optional_id_field()

    class Meta:
        model = File
        fields = [*FILE_FIELDS, "project_id", "task_id", *VERSION_FIELDS]
        read_only_fields = ["media_type", "size", "warning"]


@extend_schema_view(list=extend_schema(parameters=[FileFilter]))
class FileViewSet(UploadViewSet, ProjectItemViewSet):
    queryset = File.objects.none()
    update_action = files.update_file
    filters = FileFilter

    def get_serializer_class(self) -> Any:
        return ProjectUploadSerializer if self.action == "create" else FileSerializer

    @extend_schema(responses={201: FileSerializer})
    def create(self, request: Request, **_: UUID) -> Response:
        file = files.upload_file(actor=self.member, **self.parse_body())
        return Response(FileSerializer(file).data, 201)

    @download_schema
    @action(detail=True, url_path="content", url_name="content")
    def download_content(self, request: Request, **_: UUID) -> FileResponse:
        return build_download_response(self.get_object())
