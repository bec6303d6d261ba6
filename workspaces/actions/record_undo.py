"""Undo for records and columns. It loads no model instances: a write can span a whole table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any
from uuid import UUID

import msgspec
from django.db.models.expressions import RawSQL

from workspaces.actions.records import BATCH_SIZE
from workspaces.actions.writes import Write, broadcast_change
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import execute_query
from workspaces.formats.cells import Cell, Column
from workspaces.models import Member, Record, Table
from workspaces.record_matching import Cells

_VERSIONS_SQL = """
    SELECT json_agg(json_build_array(id, table_id, version))::text
    FROM workspaces_records WHERE id = ANY (%s::uuid[])
"""
_RESTORE_SQL = """
    UPDATE workspaces_records AS target
    SET cells = jsonb_strip_nulls(coalesce(restored.cells, target.cells) || restored.changed_cells),
        version = restored.version, updated_at = coalesce(restored.updated_at, target.updated_at),
        trashed_at = CASE WHEN NOT restored.is_untrashed THEN target.trashed_at END
    FROM jsonb_to_recordset(%s::jsonb) AS restored(
        id uuid, version uuid, updated_at timestamptz, cells jsonb, changed_cells jsonb,
        is_untrashed boolean
    ) WHERE target.id = restored.id
"""


@dataclass(slots=True)
class _RestoredRecord:
    """The state of a record after the writes that have been reverted so far."""

    id: str
    table_id: str
    version: str
    updated_at: Any = None
    cells: Cells | None = None  # If set, replaces all cells before `changed_cells` apply.
    changed_cells: Cells = field(default_factory=dict)
    is_untrashed: bool = False

    def restore_fields(self, old_values: dict[str, Any]) -> None:
        self.version = str(old_values["version"])
        self.updated_at = old_values.get("updated_at", self.updated_at)
        self.is_untrashed |= "trashed_at" in old_values
        if "cells" in old_values:
            self.cells, self.changed_cells = old_values["cells"], {}
        self.changed_cells |= old_values.get("changed_cells", {})


def format_id_array(ids: Iterable[Any]) -> str:
    """Return one parameter for `ids`, which are too many for the ORM to prepare one by one."""
    return "{" + ",".join(map(str, ids)) + "}"


def revert_record_writes(actor: Member, writes: Sequence[Write]) -> list[str]:
    """Revert `writes`, which are newest first. Return the ids of the records that it cannot see."""
    actor.require_writer()
    record_ids = format_id_array(write["id"] for write in writes)
    table_ids_sql = "SELECT table_id FROM workspaces_records WHERE id = ANY (%s::uuid[])"
    tables = Table.objects.filter(pk__in=RawSQL(table_ids_sql, [record_ids])).order_by("pk")
    tables_by_id = {str(table.id): table for table in tables.select_for_update(no_key=True)}
    if any(str(table.workspace_id) != str(actor.workspace_id) for table in tables_by_id.values()):
        raise ConflictError("This was written in another workspace.")
    [(versions_json,)] = execute_query(_VERSIONS_SQL, record_ids)
    records = {row[0]: _RestoredRecord(*row) for row in msgspec.json.decode(versions_json or "[]")}
    missing_ids, created_ids = [], set()
    for write in writes:
        if (record := records.get(str(write["id"]))) is None:
            missing_ids.append(str(write["id"]))
        elif record.version != str(write["version"]):
            name = Record.objects.get(pk=record.id)
            raise ConflictError(f"“{name}” was changed since, and that change would be lost.")
        elif write["before"] is None:
            created_ids.add(record.id)
        else:
            record.restore_fields(write["before"])
    restored_records = [record for record in records.values() if record.id not in created_ids]
    _require_valid_cells(restored_records, tables_by_id)
    for batch in batched(restored_records, BATCH_SIZE, strict=False):
        execute_query(_RESTORE_SQL, msgspec.json.encode(batch).decode())
    if created_ids:
        delete_sql = "DELETE FROM workspaces_records WHERE id = ANY (%s::uuid[])"
        execute_query(delete_sql, format_id_array(created_ids))
    for table in tables_by_id.values():
        broadcast_change(table.workspace_id, Record, table.project_id)
    return missing_ids


def _require_valid_cells(records: list[_RestoredRecord], tables_by_id: dict[str, Table]) -> None:
    # The type is part of each element, because a set would merge `True` and `1`.
    cells_by_column: dict[tuple[str, str], set[tuple[type, Cell]]] = defaultdict(set)
    for record in records:
        for column_key, cell in ((record.cells or {}) | record.changed_cells).items():
            cells_by_column[record.table_id, column_key].add((type(cell), cell))
    for table_id, table in tables_by_id.items():
        for column in table.all_columns:
            cells = cells_by_column[table_id, column.key]
            if not all(column.is_valid_cell(cell) for _, cell in cells):
                raise ConflictError(
                    f"The column “{column.name}” was changed since, and refuses the old values."
                )


def lock_columns(writes: Sequence[Write]) -> dict[UUID, list[Column]]:
    """Lock the tables whose columns `writes` changed. Return their current columns by table id."""
    table_ids = [
        write["id"]
        for write in writes
        if write["model"] == Table._meta.label and "layout" in (write["before"] or {})
    ]
    tables = Table.objects.filter(pk__in=table_ids).order_by("pk").select_for_update(no_key=True)
    return {table.id: table.all_columns for table in tables}


def require_unused_columns(table: Table, reverted_columns: list[Column]) -> None:
    """Raise if a record has a value that only one of `reverted_columns` accepted."""
    columns_by_key = {column.key: column for column in table.all_columns}
    for column in reverted_columns:
        restored_column = columns_by_key.get(column.key)
        if restored_column and restored_column.accepts_cells_of(column):
            continue
        for cell_json, number in execute_query(
            "SELECT (cells -> %(key)s)::text, min(number) FROM workspaces_records"
            " WHERE table_id = %(table)s AND cells ? %(key)s GROUP BY 1 ORDER BY 2",
            key=column.key,
            table=table.id,
        ):
            cell = msgspec.json.decode(cell_json)
            if not (restored_column and restored_column.is_valid_cell(cell)):
                raise ConflictError(
                    f"Row {number} was given a value in “{column.name}” since, "
                    "and that value would be lost."
                )
