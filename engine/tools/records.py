"""Tools that add, change and delete records. `toolkit/record_approval.py` previews the changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.shortcuts import get_object_or_404
from django.template.defaultfilters import pluralize
from pydantic import Field, WithJsonSchema

from engine.toolkit.context import ToolContext
from engine.toolkit.entity_names import parse_uuid
from engine.toolkit.registry import tool
from engine.toolkit.results import MAX_RESULT_CHARACTERS, Result, build_write_result
from engine.tools.record_hints import explain_filters, explain_new_values
from engine.tools.record_selection import (
    RecordFilter,
    Sort,
    build_selection,
    format_records,
)
from workspaces.access import filter_untrashed
from workspaces.actions import records as record_actions
from workspaces.actions.writes import get_recorded_writes
from workspaces.core.text import limit_lines, truncate_text
from workspaces.models import Record, Table
from workspaces.record_filters import MAX_FILTERS, MAX_LIST_VALUES, Filter, FilterGroup
from workspaces.record_queries import Selection
from workspaces.record_values import TEXT_TYPES
from workspaces.rendering.references import format_reference

MAX_LISTED_RECORDS = 25
MAX_RECORD_NAMES = 25
RecordValues = Annotated[Sequence[dict[str, Any]], Field(description="By column name.")]
RecordIds = Annotated[Sequence[str], Field(max_length=MAX_LIST_VALUES)]
Limit = Annotated[int | None, Field(ge=1, le=10**9, description="Only the first N by sort.")]
# Every request includes it, so it omits the groups, which the schema of explore_records shows.
Filters = Annotated[
    Sequence[RecordFilter],
    WithJsonSchema(
        {
            "type": "array",
            "items": {"type": "object"},
            "description": "As in explore_records: [{column, op, value}].",
        }
    ),
]


@tool("Writing to table {table_id}")
def write_records(
    ctx: ToolContext,
    table_id: UUID,
    records: RecordValues,
    key: Annotated[
        str | None, Field(description="Update the records that match in this column.")
    ] = None,
) -> Result:
    """Add records."""
    table = get_object_or_404(filter_untrashed(Table, ctx.member), pk=table_id)
    hints = explain_new_values(table, records)
    outcome = record_actions.write_records(
        actor=ctx.member, table_id=table_id, records=records, key=key
    )
    row_counts = {"added": outcome.added, "updated": outcome.updated}
    summary = (
        " and ".join(
            f"{operation_label} {row_count:,}"
            for operation_label, row_count in row_counts.items()
            if row_count
        )
        or "changed no"
    )
    summary = f"{summary.capitalize()} record{pluralize(outcome.added + outcome.updated)} in"
    details = f"{outcome.unchanged:,} had those values already. " if outcome.unchanged else ""
    result = build_write_result(summary, table, details + format_written_ids())
    return _append_lines(result, hints)


@tool("Updating records in {table_id}")
def update_records(
    ctx: ToolContext,
    table_id: UUID,
    values: Annotated[dict[str, Any], Field(min_length=1, description="By column name.")],
    filters: Filters = (),
    record_ids: RecordIds = (),
    sort: Sort = "",
    limit: Limit = None,
) -> Result:
    """Set values in records, by filters or ids."""
    selection = _select_records(ctx, table_id, filters, record_ids, sort, limit)
    hints = explain_filters(selection, has_matches=True)
    hints += explain_new_values(selection.table, [values])
    outcome = record_actions.update_records(
        actor=ctx.member, selection=selection, values=values, limit=limit
    )
    summary = f"Updated {outcome.changed_count:,} record{pluralize(outcome.changed_count)} in"
    return _build_selection_result(summary, selection, outcome, hints)


@tool("Deleting records from {table_id}")
def delete_records(
    ctx: ToolContext,
    table_id: UUID,
    filters: Filters = (),
    record_ids: RecordIds = (),
    sort: Sort = "",
    limit: Limit = None,
) -> Result:
    """Delete records, by filters or ids. Onnie shows them to the person and asks first."""
    selection = _select_records(ctx, table_id, filters, record_ids, sort, limit)
    hints = explain_filters(selection, has_matches=True)
    outcome = record_actions.delete_records(actor=ctx.member, selection=selection, limit=limit)
    summary = f"Deleted {outcome.changed_count:,} record{pluralize(outcome.changed_count)} from"
    return _build_selection_result(summary, selection, outcome, hints)


def format_written_ids() -> str:
    """Return the ids of the first records that the current call has added or updated."""
    ids_by_label: dict[str, list[str]] = {}
    for write in get_recorded_writes():
        if write["model"] == Record._meta.label:
            label = "updated" if write["before"] else "added"
            ids_by_label.setdefault(label, []).append(str(write["id"]))
    return " ".join(
        f"Ids of the {label} records: {', '.join(ids[:MAX_LISTED_RECORDS])}"
        + (" and more." if len(ids) > MAX_LISTED_RECORDS else ".")
        for label, ids in ids_by_label.items()
    )


def _select_records(
    ctx: ToolContext,
    table_id: UUID,
    filters: Sequence[RecordFilter],
    record_ids: Sequence[str],
    sort: str,
    limit: int | None,
) -> Selection:
    selection = build_selection(ctx, table_id, filters, sort)
    if not (filters or record_ids or limit):
        raise ValidationError(
            "Say which records: pass filters or record_ids. For every record of the table, pass "
            'filters=[{"column": "record_id", "op": "not_empty"}].'
        )
    if sort and not limit:
        raise ValidationError(
            "sort needs a limit: pass limit=1 for only the first record in that order, or omit "
            "sort for all matching records."
        )
    if not record_ids:
        return selection
    return replace(selection, record_ids=_resolve_record_ids(selection.table, record_ids))


def _resolve_record_ids(table: Table, ids_or_names: Sequence[str]) -> list[UUID]:
    names = [text for text in ids_or_names if not parse_uuid(text)]
    if len(names) > MAX_RECORD_NAMES:
        raise ValidationError(
            f"record_ids has {len(names):,} values that are no ids. To select records by a "
            "column's values, pass a filter with the op in."
        )
    ids = {id for text in ids_or_names if (id := parse_uuid(text))}
    stored_ids = table.records.filter(pk__in=ids, trashed_at=None).values_list("id", flat=True)
    if missing_ids := ids - set(stored_ids):
        raise ValidationError(
            f"not found. “{table}” has no record {min(missing_ids)}, so nothing was changed. "
            "Take ids from explore_records, or pass filters."
        )
    return [*ids, *(_find_record_id(table, name) for name in names)]


def _find_record_id(table: Table, name: str) -> UUID:
    """Return the only record that has `name` in one of its first text cells."""
    columns = [column for column in table.columns if column.type in TEXT_TYPES][:MAX_FILTERS]
    name_filter = FilterGroup("OR", [Filter(column.name, "eq", name) for column in columns])
    records, match_count = (
        Selection(table, [name_filter]).get_page(0, 1) if columns and name.strip() else ([], 0)
    )
    if match_count != 1:
        raise ValidationError(
            f"record_ids: “{truncate_text(name, 60)}” is no record id, and {match_count:,} records "
            "have it as a value. Take ids from explore_records, or pass filters."
        )
    return records[0].id


def _build_selection_result(
    summary: str, selection: Selection, outcome: record_actions.SelectionOutcome, hints: list[str]
) -> Result:
    table, selected_count = selection.table, len(outcome.numbers)
    if not selected_count:
        heading = f"No record of {format_reference(table)} matches, so nothing was changed."
        text = "\n".join([heading, *explain_filters(selection, has_matches=False)])
        return Result(text, f"Found no matching record in {table}", ok=False)
    details = []
    if unchanged_count := selected_count - outcome.changed_count:
        details.append(f"{unchanged_count:,} had those values already.")
    if outcome.match_count > selected_count:
        details.append(f"The limit took {selected_count:,} of {outcome.match_count:,} matches.")
    records = selection.get_records(outcome.numbers[:MAX_LISTED_RECORDS])
    lines = limit_lines(format_records(records, table.columns, 60), MAX_RESULT_CHARACTERS // 2)
    if omitted_count := selected_count - (len(lines) - 1):
        lines.append(f"({omitted_count:,} more.)")
    return _append_lines(build_write_result(summary, table, " ".join(details)), [*hints, *lines])


def _append_lines(result: Result, lines: list[str]) -> Result:
    """`lines` quote cells, which others wrote."""
    if not lines:
        return result
    return replace(result, text="\n".join([result.text, *lines]), is_untrusted=True)
