from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, mixins, parsers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_archive_jobs
from workspaces.actions.archives import jobs
from workspaces.api.base import ViewSet
from workspaces.api.files import UploadViewSet
from workspaces.api.items import build_optional_id_field
from workspaces.core.errors import ConflictError
from workspaces.db.slow_requests import offload_request
from workspaces.formats.archives.types import LIMITS_MESSAGE, MAX_ARCHIVE_BYTES
from workspaces.models import ArchiveJob, ArchiveJobKind, ArchiveJobStatus
from workspaces.storage import stream_blob


class ArchiveUploadSerializer(serializers.Serializer[Any]):
    file = serializers.FileField(help_text=LIMITS_MESSAGE)
    project_id = build_optional_id_field()


class ExportScopeSerializer(serializers.Serializer[Any]):
    project_id = build_optional_id_field()


class ArchiveJobSerializer(serializers.ModelSerializer[ArchiveJob]):
    project_id = serializers.UUIDField(allow_null=True)
    counts = serializers.DictField(child=serializers.IntegerField())
    notes = serializers.ListField(child=serializers.CharField(), help_text="What was left out.")

    class Meta:
        model = ArchiveJob
        fields = [
            *("id", "status", "file_name", "size", "project_id", "done_count", "total_count"),
            *("counts", "notes", "error", "created_at", "expires_at"),
        ]


class ArchiveImportViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, UploadViewSet):
    queryset = ArchiveJob.objects.none()
    max_upload_bytes, size_limit_message = MAX_ARCHIVE_BYTES, LIMITS_MESSAGE

    def get_serializer_class(self) -> Any:
        return ArchiveUploadSerializer if self.action == "create" else ArchiveJobSerializer

    def get_queryset(self) -> QuerySet[ArchiveJob]:
        return filter_archive_jobs(self.member, ArchiveJobKind.IMPORT)

    @extend_schema(
        request={parsers.MultiPartParser.media_type: ArchiveUploadSerializer},
        responses={201: ArchiveJobSerializer},
    )
    def create(self, request: Request, **_: UUID) -> Response:
        """Import a ZIP archive in the background. Poll the result until `status` changes."""
        job = jobs.start_import(actor=self.member, **self.parse_body())
        return Response(ArchiveJobSerializer(job).data, 201)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], url_path="undo")
    def undo_import(self, request: Request, id: UUID, **_: UUID) -> Response:
        """Stop and revert it. Refused, with the cause, if a later change would be lost."""
        offload_request("files")
        jobs.undo_archive_import(actor=self.member, job_id=id)
        return Response(status=204)


class ArchiveExportViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ViewSet):
    parser_classes = UploadViewSet.parser_classes
    queryset = ArchiveJob.objects.none()

    def get_serializer_class(self) -> Any:
        return ExportScopeSerializer if self.action == "create" else ArchiveJobSerializer

    def get_queryset(self) -> QuerySet[ArchiveJob]:
        return filter_archive_jobs(self.member, ArchiveJobKind.EXPORT)

    @extend_schema(responses={201: ArchiveJobSerializer})
    def create(self, request: Request, **_: UUID) -> Response:
        """Export a project, or all that you can see, in the background."""
        job = jobs.start_export(actor=self.member, **self.parse_body())
        return Response(ArchiveJobSerializer(job).data, 201)

    def destroy(self, request: Request, id: UUID, **_: UUID) -> Response:
        jobs.delete_export(actor=self.member, job_id=id)
        return Response(status=204)

    @extend_schema(responses={(200, "application/zip"): bytes})
    @action(detail=True, url_path="content")
    def download_content(self, request: Request, **_: UUID) -> FileResponse:
        job = self.get_object()
        if job.status != ArchiveJobStatus.COMPLETED:
            raise ConflictError(job.error or "The export is still running.")
        if jobs.has_lost_access(job):
            raise exceptions.NotFound("You have lost access to part of this export. Export again.")
        return stream_blob(str(job.blob.name), job.file_name, "application/zip", as_attachment=True)
