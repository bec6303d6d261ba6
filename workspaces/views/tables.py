from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import HttpRequest, QueryDict
from django.shortcuts import get_object_or_404
from django.utils.html import format_html_join

from workspaces.access import filter_table_imports, filter_untrashed
from workspaces.core.errors import format_error
from workspaces.formats.cells import Column, ColumnType, format_cell
from workspaces.formats.sheets.types import ENCODINGS, LIMITS_MESSAGE, MAX_BYTES
from workspaces.models import Member, Record, Table
from workspaces.record_filters import Filter, flatten_filters
from workspaces.record_queries import Selection
from workspaces.views.base import PAGE_SIZE, Context, ResultPage, workspace_view
from workspaces.views.parameters import get_int_parameter, get_uuid_parameter
from workspaces.views.projects import paginate_recent_items

OPERATORS = {
    "contains": "contains",
    "eq": "is",
    "ne": "is not",
    "in": "is one of",
    "not_in": "is none of",
    "gt": ">",
    "gte": "≥",
    "lt": "<",
    "lte": "≤",
    "empty": "is empty",
    "not_empty": "is not empty",
}


@workspace_view("tables/list.html")
def list_tables(request: HttpRequest, member: Member) -> Context:
    return {"result_page": paginate_recent_items(request, filter_untrashed(Table, member))}


@workspace_view("tables/grid.html")
def show_grid(request: HttpRequest, member: Member, id: UUID) -> Context:
    table = get_object_or_404(filter_untrashed(Table, member).select_related("project"), pk=id)
    selection = Selection.from_query(table, request.GET, member.user.get_local_date())
    columns, filters = table.columns, list(flatten_filters(selection.filters))
    offset, error_message = _get_offset(request, table), ""
    try:
        rows, total = selection.get_page(offset, PAGE_SIZE)
    except ValidationError as error:
        rows, total, error_message = [], 0, format_error(error)
    return {
        "table": table,
        "columns": columns,
        "result_page": ResultPage(rows, offset, total),
        "rows": [(row, _render_cells(row, columns)) for row in rows],
        "sort": selection.sort,
        "filters": [
            (
                record_filter,
                OPERATORS.get(record_filter.op),
                _build_query_without_filter(selection, record_filter),
            )
            for record_filter in filters
        ],
        "operators": OPERATORS,
        "error_message": error_message,
        "highlighted_id": get_uuid_parameter(request, "record"),
    }


@workspace_view("tables/edit.html", is_writer_only=True)
def edit_table(request: HttpRequest, member: Member, id: UUID | None = None) -> Context:
    blank_column = Column("", "", ColumnType.TEXT)
    context: Context = {
        "types": list(ColumnType),
        "blank_column": blank_column,
        "columns": [Column("", "Name", "text")],
    }
    if id:
        table = get_object_or_404(filter_untrashed(Table, member), pk=id)
        context |= {"table": table, "columns": table.all_columns, "project_id": table.project_id}
    return context


@workspace_view("tables/import.html", is_writer_only=True)
def show_import_form(request: HttpRequest, member: Member, id: UUID | None = None) -> Context:
    table = get_object_or_404(filter_untrashed(Table, member), pk=id) if id else None
    return {
        "table": table,
        "imports": filter_table_imports(member).filter(table=table) if table else [],
        "types": list(ColumnType),
        "encodings": ENCODINGS,
        "limits_message": LIMITS_MESSAGE,
        "max_bytes": MAX_BYTES,
    }


def _get_offset(request: HttpRequest, table: Table) -> int:
    """Return the offset of the page that contains the `record` parameter, or else `offset`."""
    if record_id := get_uuid_parameter(request, "record"):
        record_number = table.records.filter(pk=record_id).values("number")
        preceding_count = table.records.filter(trashed_at=None, number__lt=record_number).count()
        return preceding_count - preceding_count % PAGE_SIZE
    return get_int_parameter(request, "offset") or 0


def _render_cells(row: Record, columns: list[Column]) -> str:
    # A template would be several times slower for a wide table.
    def get_format_arguments(column: Column) -> tuple[Any, ...]:
        cell = row.cells.get(column.key)
        return row.number, column.key, column.type, " on" * (cell is True), format_cell(cell)

    cell = '<td id="r{}{}" class="{}{}" tabindex="-1"><span>{}</span></td>'
    return format_html_join("", cell, map(get_format_arguments, columns))


def _build_query_without_filter(selection: Selection, excluded_filter: Filter) -> str:
    parameters = QueryDict(mutable=True)
    parameters["sort"] = selection.sort
    for index, name in enumerate(Filter._fields):
        parameters.setlist(
            name,
            [
                row_filter[index]
                for row_filter in flatten_filters(selection.filters)
                if row_filter is not excluded_filter
            ],
        )
    return parameters.urlencode()
