"""Tables and their columns."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import count
from typing import NotRequired, TypedDict, Unpack
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction

from workspaces.access import filter_untrashed, get_for_update
from workspaces.actions.access_changes import update_project_item
from workspaces.actions.writes import (
    broadcast_change,
    create_item,
    is_recording,
    record_bulk_writes,
)
from workspaces.core.errors import StaleVersionError
from workspaces.core.text import sanitize_text
from workspaces.db.transactions import execute_query
from workspaces.formats.cells import (
    MAX_COLUMNS,
    MAX_NAME_CHARACTERS,
    MAX_OPTIONS,
    Column,
    ColumnType,
    InvalidCellError,
    find_merged_versions,
    format_cell,
    normalize_name,
)
from workspaces.models import Member, Record, Table

MAX_LISTED_ROWS = 10


class ColumnFields(TypedDict):
    name: str
    type: NotRequired[str]
    options: NotRequired[list[str]]
    key: NotRequired[str]  # Identifies the column to rename. "" always creates a new column.


class TableFields(TypedDict, total=False):
    name: str
    project_id: UUID | None


@transaction.atomic
def create_table(
    *, actor: Member, columns: Sequence[ColumnFields] = (), **fields: Unpack[TableFields]
) -> Table:
    layout = [asdict(column) for column in reconcile_columns([], columns)]
    return create_item(actor, Table(workspace_id=actor.workspace_id, layout=layout, **fields))


@transaction.atomic
def update_table(
    *,
    actor: Member,
    table_id: UUID,
    version: UUID | None = None,
    columns: Sequence[ColumnFields] | None = None,
    **fields: Unpack[TableFields],
) -> Table:
    """`columns` is the complete list. An omitted column keeps its cells, so it can be restored."""
    table = get_for_update(filter_untrashed(Table, actor), table_id)
    old_columns = table.all_columns
    new_columns = old_columns if columns is None else reconcile_columns(old_columns, columns)
    old_by_key = {column.key: column for column in old_columns}
    retyped_columns = [
        column
        for column in new_columns
        if not column.accepts_cells_of(old_by_key.get(column.key, column))
    ]
    if retyped_columns and version and version != table.version:
        raise StaleVersionError(table)
    for column in retyped_columns:
        _convert_column(table, column)
    # Last, so that Undo restores the columns before it validates the old cells.
    update_project_item(
        actor, table, {**fields, "layout": [asdict(column) for column in new_columns]}, version
    )
    return table


def reconcile_columns(
    existing_columns: list[Column], requested_columns: Sequence[ColumnFields]
) -> list[Column]:
    if len(requested_columns) > MAX_COLUMNS:
        raise ValidationError(f"A table can have at most {MAX_COLUMNS} columns.")
    columns_by_key = {column.key: column for column in existing_columns}
    requested_keys = {fields.get("key") for fields in requested_columns}
    columns_by_name = {
        normalize_name(candidate.name): candidate
        for candidate in reversed(existing_columns)
        if candidate.key not in requested_keys
    }
    new_keys = (f"c{number}" for number in count(len(existing_columns) + 1))
    columns: dict[str, Column] = {}
    for fields in requested_columns:
        name = " ".join(sanitize_text(fields["name"]).split())
        if not 0 < len(name) <= MAX_NAME_CHARACTERS:
            raise ValidationError(f"A column's name has 1 to {MAX_NAME_CHARACTERS} characters.")
        if normalize_name(name) in columns:
            raise ValidationError(f"Two columns are called “{name}”.")
        old_column = (
            columns_by_key.pop(fields["key"], None)
            if "key" in fields
            else columns_by_name.get(normalize_name(name))
        )
        old_column = old_column or Column(next(new_keys), name, ColumnType.TEXT)
        type = fields.get("type", old_column.type)
        if type not in list(ColumnType):
            raise ValidationError(f"“{name}”: The types are {', '.join(ColumnType)}.")
        options = (
            _normalize_options(name, fields.get("options", old_column.options))
            if type == ColumnType.SELECT
            else []
        )
        columns[normalize_name(name)] = Column(old_column.key, name, str(type), options)
    retained_keys = {column.key for column in columns.values()}
    return [
        *columns.values(),
        *(
            replace(candidate, removed=True)
            for candidate in existing_columns
            if candidate.key not in retained_keys
        ),
    ]


def _normalize_options(name: str, raw_options: list[str]) -> list[str]:
    options = {
        normalize_name(text): sanitize_text(text).strip() for text in raw_options if text.strip()
    }
    if len(options) > MAX_OPTIONS or any(len(text) > MAX_NAME_CHARACTERS for text in options):
        raise ValidationError(
            f"“{name}” can have at most {MAX_OPTIONS} options of {MAX_NAME_CHARACTERS} characters."
        )
    return list(options.values())


def _convert_column(table: Table, column: Column) -> None:
    """Convert all cells, trashed ones too, to `column`'s type, or raise with the invalid rows."""
    rows = execute_query(
        "SELECT DISTINCT (cells -> %s)::text FROM workspaces_records"
        " WHERE table_id = %s AND cells ? %s",
        *(column.key, table.id, column.key),
    )
    values = {stored_json: json.loads(stored_json) for (stored_json,) in rows}
    converted_values, errors = {}, {}
    for stored_json, value in values.items():
        try:
            if repr(cell := column.parse_cell(format_cell(value))) != repr(value):
                converted_values[stored_json] = cell
        except InvalidCellError as error:
            errors[stored_json] = str(error)
    if column.type == ColumnType.NUMBER:
        for version in find_merged_versions(values.values(), column.name):
            errors[json.dumps(version)] = f"“{version}” is among version numbers such as 1.10"
    if errors:
        raise ValidationError(_describe_rows(table, column, errors))
    converted_rows = execute_query(
        """
        WITH converted AS (
            UPDATE workspaces_records AS target
            SET cells = jsonb_strip_nulls(jsonb_set(cells, ARRAY[%(key)s], new_cell)),
                version = gen_random_uuid()
            FROM (
                SELECT id, version, (cells -> %(key)s)::text AS old_json,
                    %(cells)s::jsonb -> (cells -> %(key)s)::text AS new_cell
                FROM workspaces_records WHERE table_id = %(table)s OFFSET 0
            ) AS old
            WHERE target.id = old.id AND new_cell IS NOT NULL
            RETURNING target.id::text, target.version::text, old.version::text, old_json
        ) SELECT * FROM converted WHERE %(is_recording)s
        """,
        key=column.key,
        table=table.id,
        cells=json.dumps(converted_values),
        is_recording=is_recording(),
    )
    record_bulk_writes(
        table,
        (
            (id, version, {"version": old_version, "changed_cells": {column.key: values[old_json]}})
            for id, version, old_version, old_json in converted_rows
        ),
    )
    broadcast_change(table.workspace_id, Record, table.project_id)


def _describe_rows(table: Table, column: Column, errors: dict[str, str]) -> list[str]:
    """Return messages for the first rows whose cell, as JSON text, is a key of `errors`."""
    rows = execute_query(
        "SELECT number, trashed_at IS NOT NULL, (cells -> %s)::text, count(*) OVER ()"
        " FROM workspaces_records WHERE table_id = %s AND (cells -> %s)::text = ANY (%s)"
        " ORDER BY number LIMIT %s",
        *(column.key, table.id, column.key, list(errors), MAX_LISTED_ROWS),
    )
    messages = [
        f"Row {number}{' (in the trash)' * is_trashed}, “{column.name}”: {errors[stored_json]}."
        for number, is_trashed, stored_json, _ in rows
    ]
    if unlisted_count := rows[0][-1] - len(rows):
        messages.append(f"Further rows that do not convert: {unlisted_count:,}.")
    return messages
