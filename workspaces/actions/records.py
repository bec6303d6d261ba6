"""Record writes. The table's row lock serialises all writes to its records and columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max

from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions.writes import (
    broadcast_change,
    create_item,
    is_recording,
    record_bulk_activity,
    record_bulk_writes,
    update_item,
)
from workspaces.core.errors import SizeLimitError
from workspaces.db.transactions import execute_query
from workspaces.formats.cells import Column, ColumnType, InvalidCellError
from workspaces.formats.relative_dates import (
    RELATIVE_DAY_EXAMPLES,
    WEEKDAY_NAMES,
    parse_relative_date,
)
from workspaces.models import ActivityAction, Member, Record, Table
from workspaces.record_filters import Columns
from workspaces.record_matching import Cells, Rows, match_by_key
from workspaces.record_queries import Selection

MAX_RECORDS_PER_WRITE = 1000
BATCH_SIZE = 5000
# Of the old or the new values of one call. Undo data is one jsonb value, which can have 256 MB.
MAX_CHANGE_BYTES = 100 * 10**6
CHANGE_SIZE_MESSAGE = (
    "This change has over 100 MB, which is too much to undo. Select fewer records in each call."
)
MAX_SELECTED_RECORDS = 10**9
Values = Mapping[str, Any]


@dataclass(frozen=True)
class WriteCounts:
    added: int
    updated: int
    unchanged: int


@dataclass(frozen=True)
class SelectionOutcome:
    numbers: list[int]  # Of the selected records, in the selection's order.
    match_count: int  # Exceeds the number of selected records if a limit applied.
    changed_count: int


@transaction.atomic
def create_record(*, actor: Member, table_id: UUID, values: Values) -> Record:
    table = get_for_update(filter_untrashed(Table, actor), table_id)
    cells = _drop_empty_cells(_parse_cells(actor, Columns(table), values))
    number = _get_last_number(table) + 1
    return create_item(
        actor, Record(workspace_id=table.workspace_id, table=table, number=number, cells=cells)
    )


@transaction.atomic
def update_record(
    *,
    actor: Member,
    table_id: UUID,
    record_id: UUID,
    values: Values | None = None,
    version: UUID | None = None,
) -> Record:
    """Columns that `values` does not name keep their cells."""
    table = get_for_update(filter_untrashed(Table, actor), table_id)
    row = get_for_update(table.records.filter(trashed_at=None), record_id)
    cells = _drop_empty_cells(row.cells | _parse_cells(actor, Columns(table), values or {}))
    return update_item(actor, row, {"cells": cells}, version)


@transaction.atomic
def write_records(
    *, actor: Member, table_id: UUID, records: Sequence[Values], key: str | None = None
) -> WriteCounts:
    """Add `records` atomically. With a `key` column, those that match a record update it."""
    if len(records) > MAX_RECORDS_PER_WRITE:
        raise ValidationError(f"At most {MAX_RECORDS_PER_WRITE:,} records can be written at once.")
    table = get_for_update(filter_untrashed(Table, actor), table_id)
    columns, rows = Columns(table), {}
    for row_number, values in enumerate(records, 1):
        try:
            rows[row_number] = _parse_cells(actor, columns, values)
        except ValidationError as error:
            raise ValidationError(f"Row {row_number}, {error.message}") from error
    return store_rows(actor, table, rows, columns[key] if key else None)


@transaction.atomic
def update_records(
    *, actor: Member, selection: Selection, values: Values, limit: int | None = None
) -> SelectionOutcome:
    """Set `values` in the first `limit` records of `selection`, or in all of them."""
    table, numbers, match_count = _lock_selection(actor, selection, limit)
    cells = _parse_cells(actor, Columns(table), values)
    if len(_encode_json(cells)) * len(numbers) > MAX_CHANGE_BYTES:
        raise SizeLimitError(CHANGE_SIZE_MESSAGE)
    changed_count = update_rows_by_number(actor, table, dict.fromkeys(sorted(numbers), cells))
    broadcast_change(table.workspace_id, Record, table.project_id)
    return SelectionOutcome(numbers, match_count, changed_count)


@transaction.atomic
def delete_records(
    *, actor: Member, selection: Selection, limit: int | None = None
) -> SelectionOutcome:
    """Move the first `limit` records of `selection`, or all of them, to the trash."""
    table, numbers, match_count = _lock_selection(actor, selection, limit)
    return SelectionOutcome(numbers, match_count, trash_records(actor, table, numbers))


def _lock_selection(
    actor: Member, selection: Selection, limit: int | None
) -> tuple[Table, list[int], int]:
    """Return the locked table, the numbers of the selected records, and the count of matches."""
    actor.require_writer()
    table = get_for_update(filter_untrashed(Table, actor), selection.table.id)
    numbers, match_count = replace(selection, table=table).get_page_numbers(
        0, limit or MAX_SELECTED_RECORDS, should_count=True
    )
    return table, numbers, match_count


def store_rows(
    actor: Member,
    table: Table,
    rows: Rows,
    key: Column | None,
    on_progress: Callable[[int], None] = lambda done_count: None,
) -> WriteCounts:
    """`table` must be locked. `rows` is keyed by the row numbers to use in error messages."""
    matches = match_by_key(table, rows, key) if key else {}
    new_rows = [cells for row_number, cells in rows.items() if row_number not in matches]
    matched_rows = [
        {"at": number, "cells": rows[row_number]} for row_number, number in matches.items()
    ]
    last_number, updated_count = _get_last_number(table), 0
    for batch_start in range(0, len(matched_rows), BATCH_SIZE):
        updated_count += _update_rows(
            table, matched_rows[batch_start : batch_start + BATCH_SIZE], key
        )
        on_progress(min(batch_start + BATCH_SIZE, len(matched_rows)))
    record_bulk_activity(actor, table, ActivityAction.RECORDS_UPDATED, updated_count)
    for batch_start in range(0, len(new_rows), BATCH_SIZE):
        _insert_rows(
            table, new_rows[batch_start : batch_start + BATCH_SIZE], last_number + batch_start
        )
        on_progress(len(matched_rows) + min(batch_start + BATCH_SIZE, len(new_rows)))
    record_bulk_activity(actor, table, ActivityAction.RECORDS_ADDED, len(new_rows))
    broadcast_change(table.workspace_id, Record, table.project_id)
    return WriteCounts(len(new_rows), updated_count, len(matched_rows) - updated_count)


def _parse_cells(actor: Member, columns: Columns, values: Values) -> Cells:
    cells = {}
    for name, value in values.items():
        column = columns[name]
        is_date = column.type == ColumnType.DATE
        date_range = is_date and parse_relative_date(value, actor.user.get_local_date())
        # A weekday without "last" or "next" is ambiguous, so `parse_cell` rejects it.
        is_single_day = date_range and date_range.start == date_range.end
        if date_range and is_single_day and value.strip().lower() not in WEEKDAY_NAMES:
            value = date_range.start.isoformat()
        try:
            cells[column.key] = column.parse_cell(value)
        except InvalidCellError as error:
            date_hint = f", {RELATIVE_DAY_EXAMPLES}" if is_date else ""
            raise ValidationError(f"“{column.name}”: {error}{date_hint}.") from error
    return cells


def _drop_empty_cells(cells: Cells) -> Cells:
    return {key: cell for key, cell in cells.items() if cell is not None}


def _get_last_number(table: Table) -> int:
    return table.records.aggregate(last=Max("number"))["last"] or 0


def update_rows_by_number(actor: Member, table: Table, rows: Rows) -> int:
    """Set cells in a locked table. `rows` is keyed by record number. Return how many changed."""
    updated_count = sum(
        _update_rows(table, [{"at": number, "cells": cells} for number, cells in batch], None)
        for batch in batched(rows.items(), BATCH_SIZE, strict=False)
    )
    record_bulk_activity(actor, table, ActivityAction.RECORDS_UPDATED, updated_count)
    return updated_count


def trash_records(actor: Member, table: Table, numbers: list[int] | None = None) -> int:
    """Trash the records `numbers`, or all, of a locked table, undoably. Return their count."""
    trashed_rows = execute_query(
        """
        UPDATE workspaces_records
        SET trashed_at = now(), version = gen_random_uuid()
        FROM (
            SELECT id AS old_id, version AS old_version FROM workspaces_records
            WHERE table_id = %s AND trashed_at IS NULL AND coalesce(number = ANY (%s::int[]), true)
        ) AS old
        WHERE id = old_id AND trashed_at IS NULL
        RETURNING id::text, version::text, old_version::text
        """,
        *(table.id, numbers),
    )
    record_bulk_writes(
        table,
        (
            (id, new_version, {"trashed_at": None, "version": old_version})
            for id, new_version, old_version in trashed_rows
        ),
    )
    record_bulk_activity(actor, table, ActivityAction.RECORDS_DELETED, len(trashed_rows))
    broadcast_change(table.workspace_id, Record, table.project_id)
    return len(trashed_rows)


def _insert_rows(table: Table, rows: list[Cells], last_number: int) -> None:
    # COPY would be faster, but Postgres does not support it under row-level security.
    added_rows = execute_query(
        """
        WITH added AS (
            INSERT INTO workspaces_records
                (id, version, created_at, updated_at, workspace_id, table_id, number, cells)
            SELECT gen_random_uuid(), gen_random_uuid(), now(), now(), %s, %s, %s + place,
                jsonb_strip_nulls(cells)
            FROM jsonb_array_elements(%s::jsonb) WITH ORDINALITY AS _(cells, place)
            RETURNING id::text, version::text, NULL
        ) SELECT * FROM added WHERE %s
        """,
        *(table.workspace_id, table.id, last_number, _encode_json(rows), is_recording()),
    )
    record_bulk_writes(table, added_rows)


def _update_rows(table: Table, rows: list[dict[str, Any]], key: Column | None) -> int:
    """The `key` cell keeps its stored spelling."""
    changed_rows = execute_query(
        """
        UPDATE workspaces_records AS target
        SET cells = jsonb_strip_nulls(old.cells || new), version = gen_random_uuid(),
            updated_at = now()
        FROM jsonb_to_recordset(%s::jsonb) AS _(at integer, cells jsonb), LATERAL (
            SELECT *, _.cells - %s::text AS new FROM workspaces_records
            WHERE table_id = %s AND number = at OFFSET 0
        ) AS old
        WHERE target.id = old.id AND jsonb_strip_nulls(old.cells || new) <> old.cells
        RETURNING CASE WHEN %s THEN json_build_array(target.id, target.version, json_build_object(
            'version', old.version, 'updated_at', old.updated_at, 'changed_cells', (
                SELECT json_object_agg(key, old.cells -> key) FROM jsonb_object_keys(old.new) AS key
            )
        ))::text END
        """,
        *(_encode_json(rows), key.key if key else "", table.id, is_recording()),
    )
    record_bulk_writes(table, (msgspec.json.decode(write) for (write,) in changed_rows if write))
    return len(changed_rows)


def _encode_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
