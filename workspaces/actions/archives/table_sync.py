"""Writes imported tables. An update is a three-way merge of cells, so edits in Onnie survive."""

import gzip
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import msgspec

from workspaces.actions.records import store_rows, trash_records, update_rows_by_number
from workspaces.actions.tables import ColumnFields, reconcile_columns
from workspaces.actions.writes import create_item, update_item
from workspaces.formats.archives.types import TableColumn, TableData
from workspaces.formats.cells import (
    MAX_OPTIONS,
    Cell,
    Column,
    ColumnType,
    InvalidCellError,
    format_cell,
    normalize_name,
)
from workspaces.models import Member, Table
from workspaces.record_matching import Cells, Rows, iterate_records


class Baseline(msgspec.Struct):
    """The table as the archive had it."""

    column_keys: dict[str, str]  # By the column's name in the archive.
    rows: dict[int, dict[str, Any]]  # The cells by column key, by record number.

    def encode(self) -> bytes:
        return gzip.compress(msgspec.json.encode(self), compresslevel=1)


def create_imported_table(
    actor: Member, fields: dict[str, Any], name: str, data: TableData
) -> tuple[Table, bytes]:
    """Return the table and its baseline."""
    columns = reconcile_columns([], [_build_column_fields(column) for column in data.columns])
    table = create_item(actor, Table(**fields, name=name, layout=list(map(asdict, columns))))
    column_keys = _map_column_keys(data, columns)
    rows = dict(enumerate(_build_cells(data, column_keys), 1))
    store_rows(actor, table, rows, None)
    return table, Baseline(column_keys, rows).encode()


def update_imported_table(
    actor: Member,
    table: Table,
    name: str,
    data: TableData,
    stored_baseline: bytes,
    add_note: Callable[[str], None],
) -> bytes:
    """Merge `data` into the locked `table`, and return the new baseline."""
    records = dict(iterate_records(table))
    baseline = Baseline({}, records)
    if stored_baseline:
        baseline = msgspec.json.decode(gzip.decompress(stored_baseline), type=Baseline)
    old_rows = {number: cells for number, cells in baseline.rows.items() if number in records}
    columns, column_keys = _merge_columns(table, data, baseline)
    rows = _build_cells(data, column_keys)
    numbers = _match_rows(rows, old_rows, list(column_keys.values()))
    matched_rows = {n: cells for n, cells in zip(numbers, rows, strict=True) if n is not None}
    changes, conflict_count = _find_changed_cells(matched_rows, old_rows, records)
    if not stored_baseline:  # The original of an exported table: each difference may be an edit.
        conflict_count = sum(map(len, changes.values()))
    new_rows = [cells for cells, number in zip(rows, numbers, strict=True) if number is None]
    for key in column_keys.values():
        columns[key] = _fit_column(columns[key], [*changes.values(), *new_rows], add_note)
    _convert_retyped_cells(table, columns, records, changes)

    obsolete_numbers = [
        number
        for number in old_rows.keys() - set(numbers)
        if stored_baseline and _format_cells(records[number]) == _format_cells(old_rows[number])
    ]
    update_rows_by_number(
        actor, table, {n: _parse_cells(columns, cells) for n, cells in changes.items()}
    )
    if obsolete_numbers:
        trash_records(actor, table, obsolete_numbers)
        add_note(f"Rows that are no longer in it, moved to the trash: {len(obsolete_numbers):,}.")
    if conflict_count:
        add_note(f"Cells that were changed in Onnie too, and are replaced: {conflict_count:,}.")
    last_number = table.records.order_by("number").values_list("number", flat=True).last() or 0
    store_rows(
        actor, table, dict(enumerate(_parse_cells(columns, cells) for cells in new_rows)), None
    )
    # Last, so that Undo restores the columns before it validates the old cells.
    update_item(actor, table, {"name": name, "layout": list(map(asdict, columns.values()))})
    return Baseline(column_keys, matched_rows | dict(enumerate(new_rows, last_number + 1))).encode()


def _build_column_fields(column: Column | TableColumn, key: str = "") -> ColumnFields:
    return ColumnFields(key=key, name=column.name, type=column.type, options=column.options)


def _map_column_keys(data: TableData, columns: list[Column]) -> dict[str, str]:
    return {source.name: column.key for source, column in zip(data.columns, columns, strict=True)}


def _build_cells(data: TableData, column_keys: dict[str, str]) -> list[Cells]:
    return [dict(zip(column_keys.values(), row, strict=True)) for row in data.rows]


def _merge_columns(
    table: Table, data: TableData, baseline: Baseline
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return all columns by key, and the key for each of `data`, even if renamed or removed."""
    stored_keys = {column.key for column in table.all_columns}
    known_keys = {name: key for name, key in baseline.column_keys.items() if key in stored_keys}
    taken_keys = {known_keys.get(column.name) for column in data.columns}
    keys_by_name = {normalize_name(column.name): column.key for column in table.columns}
    column_fields = [_build_column_fields(column, column.key) for column in table.columns]
    new_names = []
    for column in data.columns:
        if column.name in known_keys:
            continue
        key = keys_by_name.get(normalize_name(column.name))
        if key and key not in taken_keys:
            known_keys[column.name] = key
        else:
            new_names.append(column.name)
            column_fields.append(_build_column_fields(column))
    columns = reconcile_columns(table.all_columns, column_fields)
    new_keys = (column.key for column in columns if column.key not in stored_keys)
    known_keys |= dict(zip(new_names, new_keys, strict=True))
    column_keys = {column.name: known_keys[column.name] for column in data.columns}
    return {column.key: column for column in columns}, column_keys


def _match_rows(rows: list[Cells], old_rows: dict[int, Cells], keys: list[str]) -> list[int | None]:
    """Return each row's record number. Identical rows match first, then equal first cells."""
    used_keys = {key for cells in old_rows.values() for key in cells}
    numbers: list[int | None] = [None] * len(rows)
    for compared_keys in ([key for key in keys if key in used_keys], keys[:1]):
        matched_numbers = set(numbers)
        candidates: defaultdict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for number, cells in sorted(old_rows.items()):
            if number not in matched_numbers:
                candidates[tuple(format_cell(cells.get(key)) for key in compared_keys)].append(
                    number
                )
        for index, cells in enumerate(rows):
            signature = tuple(format_cell(cells.get(key)) for key in compared_keys)
            if numbers[index] is None and candidates[signature]:
                numbers[index] = candidates[signature].popleft()
    return numbers


def _find_changed_cells(
    new_rows: Rows, old_rows: Rows, records: Rows
) -> tuple[dict[int, Cells], int]:
    """Return the cells that changed in the archive, and how many of them changed in Onnie too."""
    changes: defaultdict[int, Cells] = defaultdict(dict)
    conflict_count = 0
    for number, cells in new_rows.items():
        for key, cell in cells.items():
            old_text, stored_text = (
                format_cell(rows[number].get(key)) for rows in (old_rows, records)
            )
            if format_cell(cell) not in (old_text, stored_text):
                changes[number][key] = cell
                conflict_count += old_text != stored_text
    return changes, conflict_count


def _fit_column(column: Column, rows: list[Cells], add_note: Callable[[str], None]) -> Column:
    """Return `column` with more options, or as text, if it would reject a cell of `rows`."""
    texts = dict.fromkeys(format_cell(cells.get(column.key)) for cells in rows)
    if not (invalid_texts := [text for text in texts if not _is_accepted(column, text)]):
        return column
    options = {normalize_name(text): text for text in [*column.options, *invalid_texts]}
    if column.options and len(options) <= MAX_OPTIONS:
        return replace(column, options=list(options.values()))
    add_note(f"“{column.name}” is now text, because of the value “{invalid_texts[0][:40]}”.")
    return replace(column, type=ColumnType.TEXT.value, options=[])


def _is_accepted(column: Column, cell: Cell) -> bool:
    try:
        column.parse_cell(cell)
    except InvalidCellError:
        return False
    return True


def _convert_retyped_cells(
    table: Table, columns: dict[str, Column], records: dict[int, Cells], changes: dict[int, Cells]
) -> None:
    """Add to `changes` each other stored cell of a column that has become text."""
    for key in (old.key for old in table.all_columns if old.type != columns[old.key].type):
        for number, cells in records.items():
            if key in cells:
                changes.setdefault(number, {}).setdefault(key, cells[key])


def _parse_cells(columns: dict[str, Column], cells: Cells) -> Cells:
    return {key: columns[key].parse_cell(cell) for key, cell in cells.items()}


def _format_cells(cells: Cells) -> dict[str, str]:
    return {key: format_cell(cell) for key, cell in cells.items() if cell is not None}
