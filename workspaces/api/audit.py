from tempfile import TemporaryFile
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import remove_query_param, replace_query_param

from workspaces.api.base import ViewSet
from workspaces.api.pagination import Pagination
from workspaces.api.time_bounds import TimeRangeFilter
from workspaces.audit_queries import filter_audit_entries
from workspaces.db.slow_requests import offload_request
from workspaces.formats.cells import Column
from workspaces.models import AuditAction, AuditEntry


class AuditFilter(TimeRangeFilter):
    actor = serializers.CharField(required=False, help_text="An e-mail address, or `operator`.")
    action = serializers.ChoiceField(AuditAction.choices, required=False)
    before = serializers.UUIDField(required=False, help_text="Only entries older than this one.")


class AuditEntrySerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    at = serializers.DateTimeField(source="created_at")
    action = serializers.ChoiceField(AuditAction.choices)
    actor = serializers.CharField(help_text="An e-mail address, or `operator`.")
    actor_id = serializers.UUIDField(allow_null=True)
    via_bot = serializers.CharField(allow_null=True, help_text="The bot that acted for `actor`.")
    via_bot_id = serializers.UUIDField(allow_null=True)
    target = serializers.CharField(source="target_name")
    target_id = serializers.UUIDField(allow_null=True)
    details = serializers.CharField()


class KeysetPagination(Pagination):
    """`next` names the last entry, so that new entries do not shift the following pages."""

    def get_paginated_response(self, data: Any) -> Response:
        response = super().get_paginated_response(data)
        if response.data["next"]:
            url = remove_query_param(self.url, "offset")
            last_id = response.data["results"][-1]["id"]
            response.data["next"] = replace_query_param(url, "before", last_id)
        return response


class AuditLogViewSet(ViewSet):
    serializer_class = AuditEntrySerializer
    queryset = AuditEntry.objects.none()

    def get_queryset(self) -> QuerySet[AuditEntry]:
        filters = AuditFilter(data=self.request.query_params, context={"member": self.member})
        filters.is_valid(raise_exception=True)
        return filter_audit_entries(self.member, **filters.validated_data)

    @extend_schema(parameters=[AuditFilter])
    def list(self, request: Request, workspace_id: UUID) -> Response:
        """Newest first, for admins."""
        entries, pagination = self.get_queryset(), KeysetPagination()
        rows = pagination.read_page(
            lambda offset, limit: [*entries[offset : offset + limit]], request
        )
        return pagination.get_paginated_response(self.get_serializer(rows, many=True).data)

    @extend_schema(parameters=[AuditFilter], responses={(200, "text/csv"): str})
    @action(detail=False, pagination_class=None, url_path="export", url_name="export")
    def export_entries(self, request: Request, workspace_id: UUID) -> FileResponse:
        """All entries that match the filters, as CSV."""
        from workspaces.formats.sheets.writers import write_csv

        entries = self.get_queryset()
        offload_request("files")
        fields = self.get_cached_serializer().fields
        columns = [Column(field.source, name, "") for name, field in fields.items()]
        rows = entries.values(*(column.key for column in columns)).iterator(5000)
        file = TemporaryFile()  # noqa: SIM115 (the response closes it)
        write_csv(file, columns, map(_format_csv_row, rows))
        file.seek(0)
        return FileResponse(file, as_attachment=True, filename="audit-log.csv")


def _format_csv_row(row: dict[str, Any]) -> dict[str, str]:
    cells = {name: str(value or "") for name, value in row.items()}
    return cells | {"created_at": row["created_at"].isoformat().replace("+00:00", "Z")}
