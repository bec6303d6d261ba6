"""Atomic import of a spreadsheet into a new or existing table."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.shortcuts import get_object_or_404
from msgspec.structs import replace

from workspaces.access import filter_table_imports, filter_untrashed, get_for_update
from workspaces.actions.records import store_rows, trash_records
from workspaces.actions.tables import ColumnFields, create_table, reconcile_columns, update_table
from workspaces.actions.undo import revert_writes
from workspaces.actions.writes import decode_writes, encode_writes, record_writes
from workspaces.core.errors import ConflictError, SizeLimitError, format_error
from workspaces.formats.cells import MAX_OPTIONS, Column, ColumnType, normalize_name
from workspaces.formats.sheets.isolated import read_sheet_in_subprocess
from workspaces.formats.sheets.types import (
    LIMITS_MESSAGE,
    MAX_BYTES,
    ImportOptions,
    Problem,
    Sheet,
    SheetColumn,
)
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.models import Member, Table, TableImport
from workspaces.realtime.event_loop import broadcast_message, get_user_group
from workspaces.record_filters import Columns
from workspaces.record_matching import (
    Rows,
    find_identical_rows,
    iterate_records,
    match_by_key,
    suggest_key,
)
from workspaces.storage import sanitize_file_name

MAX_UNDOABLE_IMPORTS = 10  # For each table and user.
PREVIEW_ROW_COUNT = 8


class Mode(StrEnum):
    """What an import into an existing table does when it has no key."""

    SKIP_IDENTICAL = "skip_identical"
    APPEND = "append"
    REPLACE = "replace"


class Plan(msgspec.Struct):
    """The effect that an import into an existing table would have."""

    added: int = 0
    updated: int = 0
    identical: int = 0  # Rows that the table has already, whether or not the mode skips them.
    removed: int = 0
    suggested_key: str | None = None


def preview_import(
    *,
    actor: Member,
    file: UploadedFile[bytes],
    choices: ImportOptions,
    table_id: UUID | None = None,
    key: str = "",
    mode: str = Mode.SKIP_IDENTICAL,
) -> tuple[Sheet, Plan | None]:
    """Return the first rows and, unless the sheet has problems, the effect on the table."""
    actor.require_writer()
    table = get_object_or_404(filter_untrashed(Table, actor), pk=table_id) if table_id else None
    plan = None
    sheet = _read_sheet(file, choices, table, None if table else PREVIEW_ROW_COUNT)
    if table and not sheet.problems:
        try:
            plan = _plan_import(table, sheet, key, mode)
        except ValidationError as error:
            sheet.problems.append(Problem(format_error(error)))
    sheet.truncate_rows(PREVIEW_ROW_COUNT)
    return sheet, plan


@transaction.atomic
def import_table(
    *,
    actor: Member,
    file: UploadedFile[bytes],
    choices: ImportOptions,
    name: str = "",
    project_id: UUID | None = None,
    table_id: UUID | None = None,
    key: str = "",
    mode: str = Mode.SKIP_IDENTICAL,
) -> tuple[TableImport, list[str]]:
    """With a `key` column, rows that match a record update it, and all others are added."""
    actor.require_writer()
    existing_table = (
        get_object_or_404(filter_untrashed(Table, actor), pk=table_id) if table_id else None
    )
    with record_writes() as writes:
        sheet = _read_sheet(file, choices, existing_table)
        if sheet.problems:
            raise ValidationError([problem.detail for problem in sheet.problems[:5]])
        if (
            existing_table
            and get_for_update(filter_untrashed(Table, actor), existing_table.id).layout
            != existing_table.layout
        ):
            raise ConflictError("The table's columns were changed during the import. Try again.")
        columns = _merge_columns(existing_table.columns if existing_table else [], sheet.columns)
        if existing_table:
            table = update_table(actor=actor, table_id=existing_table.id, columns=columns)
        else:
            name = name or PurePath(file.name or "").stem[:200].strip() or "Imported table"
            table = create_table(actor=actor, name=name, project_id=project_id, columns=columns)
        counts = _store_sheet(actor, table, sheet, key, mode if existing_table else Mode.APPEND)
        table_import = TableImport.objects.create(
            workspace_id=table.workspace_id,
            table=table,
            user_id=actor.user_id,
            file_name=sanitize_file_name(file.name or ""),
            created_table=not existing_table,
            counts=counts,
            writes=encode_writes(writes),
        )
    expired_imports = filter_table_imports(actor).filter(table=table)[MAX_UNDOABLE_IMPORTS:]
    TableImport.objects.filter(pk__in=expired_imports.values("pk")).delete()
    return table_import, sheet.notes


@transaction.atomic
def undo_import(*, actor: Member, import_id: UUID) -> None:
    """Revert all of an import's writes, or none if that would lose a later change."""
    actor.require_writer()
    table_id = get_object_or_404(filter_table_imports(actor), pk=import_id).table_id
    get_for_update(filter_untrashed(Table, actor), table_id)
    # Read again under the table's lock, since a concurrent request may have undone it.
    table_import = get_object_or_404(TableImport, pk=import_id)
    writes = decode_writes(bytes(table_import.writes))
    table_import.delete()
    revert_writes(actor=actor, writes=writes)


def _read_sheet(
    file: UploadedFile[bytes],
    choices: ImportOptions,
    table: Table | None,
    max_rows: int | None = None,
) -> Sheet:
    if (file.size or 0) > MAX_BYTES:
        raise SizeLimitError(LIMITS_MESSAGE)
    existing_types = {column.name: column.type for column in table.columns} if table else {}
    try:
        sheet = read_sheet_in_subprocess(
            file, replace(choices, types=choices.types | existing_types), max_rows=max_rows
        )
    except FileParseError as error:
        raise ValidationError(str(error)) from error
    if missing_names := set(map(normalize_name, choices.types)) - {
        normalize_name(column.name) for column in sheet.columns
    }:
        raise ValidationError(f"types: The file has no column “{missing_names.pop()}”.")
    return sheet


def _merge_columns(
    existing_columns: list[Column], sheet_columns: list[SheetColumn]
) -> list[ColumnFields]:
    """Return the existing columns, then the file's new ones. New values extend select options."""
    columns = {
        normalize_name(existing_column.name): ColumnFields(
            name=existing_column.name, type=existing_column.type, options=existing_column.options
        )
        for existing_column in existing_columns
    }
    for sheet_column in sheet_columns:
        is_new = normalize_name(sheet_column.name) not in columns
        column = columns.setdefault(
            normalize_name(sheet_column.name),
            ColumnFields(key="", name=sheet_column.name, type=sheet_column.type),
        )
        if sheet_column.type == ColumnType.SELECT and (is_new or column["options"]):
            options = {normalize_name(option): option for option in column.get("options", [])}
            for value in filter(None, dict.fromkeys(sheet_column.cells)):
                options.setdefault(normalize_name(value), value)
            column["options"] = list(options.values())[: MAX_OPTIONS + 1]
    return list(columns.values())


def _build_rows(table: Table, sheet: Sheet) -> Rows:
    columns = Columns(table)
    cells: dict[str, list[Any]] = {}
    for sheet_column in sheet.columns:
        column = columns[sheet_column.name]
        cells[column.key] = sheet_column.cells
        if column.options:
            options_by_value = {
                value: column.parse_cell(value) for value in set(sheet_column.cells)
            }
            cells[column.key] = [options_by_value[value] for value in sheet_column.cells]
    rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
    return dict(zip(sheet.row_numbers, rows, strict=True))


def _get_key_column(table: Table, sheet: Sheet, key: str, mode: str) -> Column | None:
    if not key:
        return None
    if mode == Mode.REPLACE:
        raise ValidationError("key cannot be combined with mode=replace, which keeps no record.")
    if normalize_name(key) not in {normalize_name(column.name) for column in sheet.columns}:
        raise ValidationError(f"The file has no column “{key}”, which is the key.")
    return Columns(table)[key]


def _plan_import(stored_table: Table, sheet: Sheet, key: str, mode: str) -> Plan:
    columns = reconcile_columns(
        stored_table.all_columns, _merge_columns(stored_table.columns, sheet.columns)
    )
    table = Table(id=stored_table.id, layout=[asdict(column) for column in columns])
    rows = _build_rows(table, sheet)
    suggested_key = suggest_key(table, rows, stored_table.columns)
    plan = Plan(added=len(rows), suggested_key=suggested_key.name if suggested_key else None)
    if key_column := _get_key_column(table, sheet, key, mode):
        matches = {
            record: rows[row_number]
            for row_number, record in match_by_key(table, rows, key_column).items()
        }
        plan.updated = sum(
            any(
                cells.get(cell_key) != cell
                for cell_key, cell in matches[number].items()
                if cell_key != key_column.key
            )
            for number, cells in iterate_records(table)
            if number in matches
        )
        plan.added, plan.identical = len(rows) - len(matches), len(matches) - plan.updated
        return plan
    plan.identical = len(find_identical_rows(table, rows))
    if mode == Mode.SKIP_IDENTICAL:
        plan.added -= plan.identical
    elif mode == Mode.REPLACE:
        plan.removed = table.records.filter(trashed_at=None).count()
    return plan


def _store_sheet(actor: Member, table: Table, sheet: Sheet, key: str, mode: str) -> dict[str, int]:
    """Return the fields of `WriteCounts`, and with mode `replace` also `removed`."""
    rows, key_column = _build_rows(table, sheet), _get_key_column(table, sheet, key, mode)
    counts = {}
    if mode == Mode.REPLACE:
        counts["removed"] = trash_records(actor, table)
    elif mode == Mode.SKIP_IDENTICAL and not key_column:
        counts["unchanged"] = len(duplicate_rows := find_identical_rows(table, rows))
        rows = {number: cells for number, cells in rows.items() if number not in duplicate_rows}

    def report_progress(done_count: int) -> None:
        progress = {"type": "progress", "done": done_count, "total": len(rows)}
        broadcast_message(get_user_group(actor.user_id), progress)

    return asdict(store_rows(actor, table, rows, key_column, report_progress)) | counts
