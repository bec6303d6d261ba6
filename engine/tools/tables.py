"""Tools that read tables, and that create them and change their columns."""

from collections.abc import Sequence
from typing import Annotated, Literal
from uuid import UUID

from django.core.exceptions import ValidationError
from django.shortcuts import get_object_or_404
from django.template.defaultfilters import pluralize
from pydantic import Field

from engine.executions.audience import load_audiences
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import (
    MAX_RESULT_CHARACTERS,
    Offset,
    Result,
    build_write_result,
    paginate_lines,
)
from engine.toolkit.schemas import StrictModel
from engine.tools.record_hints import explain_filters
from engine.tools.record_selection import (
    MAX_CELL_CHARACTERS,
    RecordFilter,
    Sort,
    build_selection,
    format_records,
    format_row,
)
from engine.tools.records import RecordValues, format_written_ids
from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions import records as record_actions
from workspaces.actions import tables
from workspaces.core.text import limit_lines
from workspaces.formats.cells import Column, normalize_name
from workspaces.models import Table
from workspaces.record_filters import Columns
from workspaces.record_queries import Function, Period, Selection
from workspaces.record_values import load_column_values
from workspaces.rendering.references import format_reference

MAX_ROWS = 200
MAX_OPTION_BYTES = 500
TypeName = Literal["text", "number", "date", "checkbox", "select"]


class Aggregate(StrictModel):
    function: Function
    column: str = ""


class NewColumn(StrictModel):
    name: str
    type: TypeName = "text"
    options: list[str] = []

    def to_fields(self) -> tables.ColumnFields:
        return tables.ColumnFields(name=self.name, type=self.type, options=self.options)


class ColumnChange(StrictModel):
    name: str
    new_name: str = ""
    type: TypeName | None = None
    options: Annotated[list[str] | None, Field(description="All of a select's options.")] = None


def _format_options(options: Sequence[str]) -> str:
    listed_options = limit_lines(options, MAX_OPTION_BYTES)
    omitted_count = len(options) - len(listed_options)
    return f" of {', '.join(listed_options)}" + f" and {omitted_count:,} more" * (omitted_count > 0)


@tool("Reading table {table_id}", read_only=True)
def explore_table(ctx: ToolContext, table_id: UUID, offset: Offset = 0) -> Result:
    """See a table's columns and their values."""
    table = get_object_or_404(filter_untrashed(Table, ctx.member), pk=table_id)
    rows, total_count = Selection(table).get_page(0, 3)
    columns = table.columns
    counts_by_key = load_column_values(table, columns[offset:])

    def describe_column(column: Column) -> str:
        options = _format_options(column.options) if column.options else ""
        if record_counts := counts_by_key.get(column.key):
            entries = (f"{value} ({count:,})" for value, count in record_counts.items())
            values_text = f"All values, with their record counts: {format_row(entries)}"
        else:
            sample_values = (row.cells.get(column.key) for row in rows)
            values_text = f"First values: {format_row(sample_values, 60)}"
        return f"- {column.name}: {column.type}{options}. {values_text}"

    link = format_reference(table)
    heading = f"{link} has {total_count:,} records. Read them with explore_records. Columns:"
    text = paginate_lines(heading, map(describe_column, columns[offset:]), offset, len(columns))
    return Result(text, f"Read table {table}")


@tool("Reading table {table_id}", read_only=True)
def explore_records(
    ctx: ToolContext,
    table_id: UUID,
    filters: Sequence[RecordFilter] = (),
    sort: Sort = "",
    columns: Sequence[str] = (),
    totals: Sequence[Aggregate] = (),
    group_by: Sequence[str] = (),
    period: Annotated[Period, Field(description="Groups dates.")] = "month",
    limit: Annotated[int, Field(ge=1)] = 25,
    offset: Offset = 0,
) -> Result:
    """Read, filter and sort records, or count, sum and group them."""
    selection, limit = build_selection(ctx, table_id, filters, sort), min(limit, MAX_ROWS)
    table = selection.table
    if totals or group_by:
        aggregates, names = build_aggregates(totals, group_by)
        groups, total_count = selection.get_groups(group_by, aggregates, period, offset, limit)
        lines = [format_row([*group.labels, group.size, *group.totals]) for group in groups]
        heading = f"{total_count:,} groups" if group_by else "Totals"
        if any("…" in line for line in lines):
            heading += " (long values end in …)"
        header, has_matches = format_row(names, 60), any(group.size for group in groups)
    else:
        rows, total_count = selection.get_page(offset, limit)
        columns_by_name = Columns(table, has_record_id=True)
        requested_columns = [columns_by_name[name] for name in dict.fromkeys(columns)]
        selected_columns = [column for column in requested_columns or table.columns if column.key]
        # The lower the `limit`, the more characters each cell may use.
        column_limit = MAX_RESULT_CHARACTERS // max(1, len(selected_columns))
        max_length = max(min(column_limit, MAX_CELL_CHARACTERS), column_limit // limit)
        header, *lines = format_records(rows, selected_columns, max_length)
        heading = f"{total_count:,} matching records" if filters else f"{total_count:,} records"
        if any("…" in line for line in lines):
            heading += " (long cells end in …; ask for fewer columns or limit=1 to see more)"
        has_matches = total_count > 0
    heading = f"{format_reference(table)}: {heading}\n{header}"
    hints = [] if offset else explain_filters(selection, has_matches=has_matches)
    text = "\n".join([paginate_lines(heading, lines, offset, total_count), *hints])
    return Result(text, f"Read table {table}")


@tool("Creating table {name}", is_on_demand=True)
def create_table(
    ctx: ToolContext,
    name: str,
    columns: list[NewColumn],
    records: RecordValues = (),
    project_id: UUID | None = None,
) -> Result:
    """Create a table."""
    table = tables.create_table(
        actor=ctx.member,
        name=name,
        columns=[column.to_fields() for column in columns],
        project_id=project_id or ctx.project_id,
    )
    outcome = record_actions.write_records(actor=ctx.member, table_id=table.id, records=records)
    details = f"It has {outcome.added:,} records. {format_written_ids()}"
    return build_write_result("Created table", table, details)


@tool("Updating table {table_id}", is_on_demand=True)
def update_table(
    ctx: ToolContext,
    table_id: UUID,
    name: str = "",
    add_columns: Sequence[NewColumn] = (),
    change_columns: Sequence[ColumnChange] = (),
    remove_columns: Sequence[str] = (),
) -> Result:
    """Rename a table, or add, rename, retype or remove its columns. Other columns stay."""
    table = get_for_update(filter_untrashed(Table, ctx.member), table_id)
    if not (name or add_columns or change_columns or remove_columns):
        raise ValidationError(
            "Nothing to change. Pass name, add_columns, change_columns or remove_columns."
        )
    columns = Columns(table)
    fields_by_key = {
        column.key: tables.ColumnFields(key=column.key, name=column.name)
        for column in table.columns
    }
    for change in change_columns:
        fields = fields_by_key[columns[change.name].key]
        fields["name"] = change.new_name or fields["name"]
        if change.type or change.options:
            fields["type"] = change.type or "select"
        if change.options is not None:
            fields["options"] = change.options
    removed_keys = dict.fromkeys(columns[column_name].key for column_name in remove_columns)
    removed_names = [f"“{fields_by_key.pop(column_key)['name']}”" for column_key in removed_keys]
    # Adding a removed column's name restores its cells, so the removal would have no effect.
    for column in add_columns:
        if normalize_name(column.name) in map(normalize_name, remove_columns):
            raise ValidationError(
                f"“{column.name}” cannot be both removed and added. Use change_columns to change "
                "its type, or update_records with the value null to empty it."
            )
    table = tables.update_table(
        actor=ctx.member,
        table_id=table_id,
        name=name or table.name,
        columns=[*fields_by_key.values(), *(column.to_fields() for column in add_columns)],
    )
    if removed_names:
        [audience] = load_audiences([table.project_id])
        subject = f"the column{pluralize(removed_names)} {', '.join(removed_names)}"
        ctx.require_exact_approval(f"Remove {subject} from “{table}”", audience)
    column_list = ", ".join(f"{column.name} ({column.type})" for column in table.columns)
    return build_write_result("Updated table", table, f"Its columns: {column_list}.")


def build_aggregates(
    totals: Sequence[Aggregate], group_by: Sequence[str]
) -> tuple[list[tuple[Function, str]], list[str]]:
    """Return the aggregates other than the implicit row count, and the output column names."""
    explicit_totals = (
        total_count
        for total_count in totals
        if total_count.function != "count" or total_count.column.strip("*")
    )
    aggregates = [(total_count.function, total_count.column) for total_count in explicit_totals]
    names = (f"{function}({name})" for function, name in aggregates)
    return aggregates, [*group_by, "count", *names]
