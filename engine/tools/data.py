"""Sandbox versions of two read tools. They return all the data instead of one page."""

import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from typing import Annotated, Literal, NamedTuple
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from pydantic import Field

from engine.toolkit.context import ToolContext
from engine.toolkit.results import Offset
from engine.toolkit.schemas import build_arguments_model
from engine.tools.files import access_readable_file
from engine.tools.record_hints import explain_filters
from engine.tools.record_selection import RecordFilter, build_selection
from engine.tools.tables import Aggregate, build_aggregates
from workspaces.formats.sheets.isolated import read_sheet_in_subprocess
from workspaces.formats.sheets.types import ENCODINGS, ImportOptions
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.record_filters import Columns
from workspaces.record_queries import Period
from workspaces.storage import open_blob

MAX_ROW_LIMIT = 10**9
MAX_BYTES = 100 * 2**20


class ToolOutput(NamedTuple):
    json: str
    notes: Sequence[str] = ()  # Appended to the code's output for the model.


def explore_records(
    ctx: ToolContext,
    table_id: UUID,
    filters: Sequence[RecordFilter] = (),
    sort: str = "",
    columns: Sequence[str] = (),
    totals: Sequence[Aggregate] = (),
    group_by: Sequence[str] = (),
    period: Period = "month",
    limit: Annotated[int, Field(ge=1, le=MAX_ROW_LIMIT)] = MAX_ROW_LIMIT,
    offset: Offset = 0,
) -> ToolOutput:
    with ctx.open_transaction():
        selection = build_selection(ctx, table_id, filters, sort)
        if not (totals or group_by):
            columns_by_name = Columns(selection.table, has_record_id=True)
            selected_columns = [
                columns_by_name[name] for name in columns
            ] or selection.table.columns
            rows_json = selection.to_json(selected_columns, offset, limit, MAX_BYTES)
            has_matches = bool(offset) or rows_json != "[]"
            return ToolOutput(rows_json, explain_filters(selection, has_matches=has_matches))
        aggregates, names = build_aggregates(totals, group_by)
        groups, _ = selection.get_groups(group_by, aggregates, period, offset, limit)
        has_matches = bool(offset) or any(group.size for group in groups)
        hints = explain_filters(selection, has_matches=has_matches)
    rows = [
        dict(zip(names, [*group.labels, group.size, *group.totals], strict=True))
        for group in groups
    ]
    return ToolOutput(json.dumps(rows, default=_encode_decimal), hints)


def explore_file(
    ctx: ToolContext,
    file_id: UUID,
    sheet: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    header_row: Annotated[int, Field(ge=0)] | None = None,
    encoding: Literal[*ENCODINGS] | None = None,  # type: ignore[valid-type]
) -> ToolOutput:
    """Return the file as JSON. A spreadsheet is parsed in the same way as for an import."""
    with ctx.open_transaction():
        file = access_readable_file(ctx, file_id)
        if not file.is_sheet:
            return ToolOutput(json.dumps(file.text), [file.warning] if file.warning else [])
    try:
        options = {"sheet": sheet, "header_row": header_row, "encoding": encoding}
        format_options = {"date_order": date_order, "decimal": decimal}
        import_options = msgspec.convert(options | format_options, ImportOptions)
        with open_blob(file) as stream:
            parsed_sheet = read_sheet_in_subprocess(stream, import_options)
    except (FileParseError, msgspec.ValidationError) as error:
        raise ValidationError(str(error)) from error
    names = [column.name for column in parsed_sheet.columns]
    cells = zip(*(column.cells for column in parsed_sheet.columns), strict=True)
    rows = [dict(zip(names, row, strict=True)) for row in cells]
    warning_lines = [
        f"Left as text: {import_warning.detail}" for import_warning in parsed_sheet.problems
    ]
    return ToolOutput(msgspec.json.encode(rows).decode(), parsed_sheet.notes + warning_lines)


SANDBOX_TOOLS: dict[str, Callable[..., ToolOutput]] = {
    "explore_records": explore_records,
    "explore_file": explore_file,
}
_get_arguments_model = cache(build_arguments_model)


def call_sandbox_tool(ctx: ToolContext) -> ToolOutput:
    function = SANDBOX_TOOLS[ctx.call.name]
    arguments = _get_arguments_model(function, True).model_validate_json(ctx.call.arguments)
    return function(ctx, **dict(arguments))


def _encode_decimal(value: Decimal) -> int | float:
    return int(value) if value == value.to_integral_value() else float(value)
