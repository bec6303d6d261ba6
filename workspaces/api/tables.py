from functools import cached_property
from tempfile import TemporaryFile
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.http import FileResponse, Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_untrashed
from workspaces.actions import records, tables
from workspaces.api.items import (
    VERSION_FIELDS,
    ItemViewSet,
    ProjectFilter,
    ProjectItemSerializer,
    VersionedSerializer,
)
from workspaces.api.pagination import Pagination, build_row_size, count_rows_within_limit
from workspaces.api.project_access import ProjectItemViewSet
from workspaces.db.slow_requests import offload_request
from workspaces.formats.cells import Column, ColumnType
from workspaces.models import Record, Table
from workspaces.record_queries import Selection

SELECTION_PARAMETERS = [
    OpenApiParameter("sort", description="A column's name. A minus before it sorts descending."),
    *(
        OpenApiParameter(name, many=True, description="Each filter is a column, an op and a value.")
        for name in ("column", "op", "value")
    ),
]


class ColumnSerializer(serializers.Serializer[Any]):
    key = serializers.CharField(
        required=False, allow_blank=True, help_text="Send it back to rename the column."
    )
    name = serializers.CharField()
    type = serializers.ChoiceField([type.value for type in ColumnType], required=False)
    options = serializers.ListField(child=serializers.CharField(), required=False)

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if "name" not in fields:  # A PATCH makes every field optional, the nested ones too.
            raise serializers.ValidationError("Each column needs its name.")
        return fields


class TableSerializer(ProjectItemSerializer):
    columns = ColumnSerializer(many=True, required=False)

    class Meta:
        model = Table
        fields = ["id", "name", "columns", "project_id", *VERSION_FIELDS]


@extend_schema_view(list=extend_schema(parameters=[ProjectFilter]))
class TableViewSet(ProjectItemViewSet):
    serializer_class = TableSerializer
    queryset = Table.objects.none()
    create_action, update_action = tables.create_table, tables.update_table
    filters = ProjectFilter

    @extend_schema(parameters=SELECTION_PARAMETERS, responses={(200, "*/*"): OpenApiTypes.BINARY})
    @action(detail=True, url_path="export/<str:extension>", url_name="export")
    def export_table(self, request: Request, extension: str, **_: UUID) -> FileResponse:
        """As `csv` or `xlsx`."""
        from workspaces.formats.sheets import writers

        if not (write := {"csv": writers.write_csv, "xlsx": writers.write_xlsx}.get(extension)):
            raise Http404
        table = self.get_object()
        offload_request("files")
        today = self.user.get_local_date()
        queryset = Selection.from_query(table, request.query_params, today).get_queryset()
        texts = queryset.values_list(Cast("cells", TextField()), flat=True).iterator(5000)
        file = TemporaryFile()  # noqa: SIM115 (the response closes it)
        write(file, table.columns, map(msgspec.json.decode, texts))
        file.seek(0)
        name = f"{' '.join(table.name.replace('/', ' ').split())}.{extension}"
        return FileResponse(file, as_attachment=True, filename=name)


class RecordSerializer(VersionedSerializer):
    values = serializers.DictField(help_text="By column name. Dates are ISO strings.")

    class Meta:
        model = Record
        fields = ["id", "values", *VERSION_FIELDS]

    @cached_property
    def columns(self) -> list[Column]:
        return self.context["view"].table.columns  # type: ignore[no-any-return]

    def to_representation(self, record: Record) -> dict[str, Any]:
        vars(record)["values"] = record.get_values(self.columns)
        return super().to_representation(record)


class BatchSerializer(serializers.Serializer[Any]):
    records = serializers.ListField(child=serializers.DictField(), help_text="Their values.")
    key = serializers.CharField(required=False, allow_null=True)


class OutcomeSerializer(serializers.Serializer[Any]):
    added = serializers.IntegerField()
    updated = serializers.IntegerField()
    unchanged = serializers.IntegerField()


@extend_schema_view(list=extend_schema(parameters=SELECTION_PARAMETERS))
class RecordViewSet(ItemViewSet):
    serializer_class = RecordSerializer
    is_serializer_view_dependent = True
    queryset = Record.objects.none()
    create_action, update_action = records.create_record, records.update_record

    @cached_property
    def table(self) -> Table:
        return get_object_or_404(filter_untrashed(Table, self.member), pk=self.kwargs["table_id"])

    def get_parent_ids(self) -> dict[str, UUID]:
        return {"table_id": self.table.id}

    def get_queryset(self) -> QuerySet[Record]:
        return self.table.records.filter(trashed_at=None)

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        selection = Selection.from_query(
            self.table, request.query_params, self.user.get_local_date()
        )
        pagination = Pagination()
        numbers = pagination.read_page(
            lambda offset, limit: selection.get_page_numbers(offset, limit, should_count=False)[0],
            request,
        )
        candidates = self.table.records.filter(number__in=numbers)
        bytes_by_number = dict(candidates.values_list("number", build_row_size(candidates)))
        row_count = count_rows_within_limit(bytes_by_number.get(number, 0) for number in numbers)
        rows = selection.get_records(numbers[:row_count])
        return pagination.get_paginated_response(self.get_serializer(rows, many=True).data)

    @extend_schema(responses=OutcomeSerializer)
    @action(
        detail=False,
        methods=["post"],
        serializer_class=BatchSerializer,
        url_path="batch",
        url_name="batch",
    )
    def write_batch(self, request: Request, workspace_id: UUID, table_id: UUID) -> Response:
        """Add them all or none. With a `key` column, those that match a record update it."""
        write_counts = records.write_records(
            actor=self.member, table_id=self.table.id, **self.parse_body()
        )
        return Response(OutcomeSerializer(write_counts).data)
