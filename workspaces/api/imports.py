from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, parsers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from workspaces.access import filter_table_imports
from workspaces.actions.imports import Mode, import_table, preview_import, undo_import
from workspaces.api.files import UploadViewSet
from workspaces.api.json_parser import read_json
from workspaces.api.tables import OutcomeSerializer, TableSerializer
from workspaces.db.slow_requests import offload_request
from workspaces.formats.cells import ColumnType
from workspaces.formats.sheets.types import ENCODINGS, LIMITS_MESSAGE, ImportOptions
from workspaces.models import TableImport


class ImportSerializer(serializers.Serializer[Any]):
    file = serializers.FileField(help_text=f"CSV or XLSX. {LIMITS_MESSAGE}")
    name = serializers.CharField(required=False, help_text="Defaults to the file name.")
    project_id = serializers.UUIDField(required=False)
    table_id = serializers.UUIDField(required=False, help_text="A table to import into.")
    key = serializers.CharField(required=False, help_text="The column to update records by.")
    mode = serializers.ChoiceField(
        [mode.value for mode in Mode],
        required=False,
        help_text="For table_id without key. By default, skip_identical.",
    )
    types = serializers.CharField(required=False, help_text='Such as {"Zip": "text"}.')
    date_order = serializers.ChoiceField(["dmy", "mdy"], required=False)
    decimal = serializers.ChoiceField(["point", "comma"], required=False)
    sheet = serializers.CharField(required=False)
    header_row = serializers.IntegerField(
        required=False, min_value=0, max_value=10**6, help_text="0 for a file with no header."
    )
    encoding = serializers.ChoiceField(ENCODINGS, required=False)
    every_row = serializers.BooleanField(required=False, help_text="Also import totals and notes.")

    def validate_types(self, text: str) -> Any:
        type_field = serializers.ChoiceField([type.value for type in ColumnType])
        return serializers.DictField(child=type_field).run_validation(read_json(text))

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        choices = {
            name: fields.pop(name) for name in ImportOptions.__struct_fields__ if name in fields
        }
        return {**fields, "choices": ImportOptions(**choices)}


class ImportCountsSerializer(OutcomeSerializer):
    removed = serializers.IntegerField(required=False, help_text="Only with mode=replace.")


class ImportedSerializer(TableSerializer):
    import_id = serializers.UUIDField(help_text="The id for undoing the import.")
    imported = ImportCountsSerializer()
    notes = serializers.ListField(child=serializers.CharField(), help_text="What was left out.")

    class Meta(TableSerializer.Meta):
        fields = [*TableSerializer.Meta.fields, "import_id", "imported", "notes"]


class TableImportFilter(serializers.Serializer[Any]):
    table_id = serializers.UUIDField(required=False)


class TableImportSerializer(serializers.ModelSerializer[TableImport]):
    table_id = serializers.UUIDField()
    imported = ImportCountsSerializer(source="counts")

    class Meta:
        model = TableImport
        fields = ["id", "table_id", "file_name", "created_table", "imported", "created_at"]


@extend_schema_view(list=extend_schema(parameters=[TableImportFilter]))
class ImportViewSet(mixins.ListModelMixin, UploadViewSet):
    queryset = TableImport.objects.none()
    parser_classes = [parsers.MultiPartParser]
    size_limit_message = LIMITS_MESSAGE

    def get_serializer_class(self) -> Any:
        return TableImportSerializer if self.action == "list" else ImportSerializer

    def get_queryset(self) -> QuerySet[TableImport]:
        return filter_table_imports(self.member).filter(**self.parse_query(TableImportFilter))

    @extend_schema(responses={201: ImportedSerializer})
    def create(self, request: Request, workspace_id: UUID) -> Response:
        """Make a table of a file, or add to and update one. All rows or none."""
        table_import, notes = import_table(actor=self.member, **self.parse_body())
        table = table_import.table
        vars(table).update(import_id=table_import.id, imported=table_import.counts, notes=notes)
        return Response(ImportedSerializer(table).data, 201)

    @extend_schema(responses={200: dict})
    @action(detail=False, methods=["post"], url_path="preview", url_name="preview")
    def preview_upload(self, request: Request, workspace_id: UUID) -> Response:
        """The columns, their first cells, any problems, and the effect on an existing table."""
        actor, fields = self.member, self.parse_body()
        options = {
            field_name: value
            for field_name, value in fields.items()
            if field_name not in ("name", "project_id")
        }
        sheet, plan = preview_import(actor=actor, **options)
        return Response(msgspec.to_builtins(sheet) | (msgspec.to_builtins(plan) or {}))

    @extend_schema(request=None, responses={204: None})
    @action(
        detail=True,
        methods=["post"],
        parser_classes=UploadViewSet.parser_classes,
        url_path="undo",
        url_name="undo",
    )
    def revert_import(self, request: Request, workspace_id: UUID, id: UUID) -> Response:
        """Revert one of your imports. Refused, with the cause, if a later change would be lost."""
        offload_request("files")
        undo_import(actor=self.member, import_id=id)
        return Response(status=204)
