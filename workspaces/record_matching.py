"""Matching incoming rows to a table's records: by a key column, or by all of their cells."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import TextField
from django.db.models.functions import Cast

from workspaces.core.text import truncate_text
from workspaces.db.transactions import execute_query
from workspaces.formats.cells import Cell, Column, ColumnType, format_cell
from workspaces.models import Table

Cells = dict[str, Cell]  # By column key.
Rows = dict[int, Cells]  # By the row number that an error should name.
MAX_PREFILTERED_KEYS = 1000
MAX_KEY_CANDIDATES = 5
ASCII_SPACES = "".join(filter(str.isspace, map(chr, range(128))))


def normalize_key(cell: Cell) -> str:
    """Remove differences in letter case, whitespace and Unicode form."""
    text = " ".join((cell if isinstance(cell, str) else format_cell(cell)).split())
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def match_by_key(table: Table, rows: Rows, key: Column) -> dict[int, int]:
    """Map each row number to the number of the record that the row updates.

    Among records with the same normalized key, only an exact spelling selects one.
    """
    keys = {number: normalize_key(cells.get(key.key)) for number, cells in rows.items()}
    candidates = _load_key_candidates(table, key, set(keys.values()))
    matches: dict[int, int] = {}
    first_rows: dict[int | str, int] = {}
    for row_number, normalized_key in keys.items():
        if not normalized_key:
            raise ValidationError(f"Row {row_number} has no “{key.name}”, which is the key.")
        cell = rows[row_number][key.key]
        if records := candidates.get(normalized_key):
            matches[row_number] = _select_record(records, row_number, key, cell)
        target = matches.get(row_number, normalized_key)
        if (first_row_number := first_rows.setdefault(target, row_number)) != row_number:
            value = truncate_text(format_cell(cell).strip(), 40)
            message = (
                f"Rows {first_row_number} and {row_number} have the same “{key.name}”, {value}."
            )
            raise ValidationError(message)
    return matches


def _load_key_candidates(
    table: Table, key: Column, keys: set[str]
) -> dict[str, list[tuple[Cell, int]]]:
    """Return the key cell and number of the records whose normalized key is in `keys`."""
    can_prefilter = len(keys) <= MAX_PREFILTERED_KEYS
    prefilter_values = [value.replace(" ", "") for value in keys] if can_prefilter else None
    if (
        prefilter_values and key.type == ColumnType.NUMBER
    ):  # Postgres writes numbers without an exponent.
        prefilter_values = [f"{Decimal(value):f}" for value in prefilter_values if value]
    # Postgres's case folding depends on its locale, so it filters only ASCII cells.
    [(stored_value,)] = execute_query(
        """
        SELECT json_agg(json_build_array(cells -> %(key)s, number))::text FROM workspaces_records
        WHERE table_id = %(table)s AND trashed_at IS NULL AND (
            %(keys)s::text[] IS NULL
            OR lower(translate(cells ->> %(key)s, %(spaces)s, '') COLLATE "C") = ANY (%(keys)s)
            OR octet_length(cells ->> %(key)s) > length(cells ->> %(key)s)
        )
        """,
        key=key.key,
        table=table.id,
        keys=prefilter_values,
        spaces=ASCII_SPACES,
    )
    candidates = defaultdict(list)
    for cell, number in msgspec.json.decode(stored_value or "[]"):
        if (normalized_key := normalize_key(cell)) in keys:
            candidates[normalized_key].append((cell, number))
    return candidates


def _select_record(
    records: list[tuple[Cell, int]], row_number: int, key: Column, cell: Cell
) -> int:
    if len(records) == 1:
        return records[0][1]
    text = format_cell(cell).strip()
    exact_matches = [
        number for stored_value, number in records if format_cell(stored_value).strip() == text
    ]
    if len(exact_matches) == 1:
        return exact_matches[0]
    record_list = ", ".join(
        f"“{truncate_text(format_cell(stored_value), 40)}” in row {number}"
        for stored_value, number in sorted(records, key=lambda record: record[1])[:5]
    )
    raise ValidationError(
        f"Row {row_number} matches several records by the key “{key.name}”: {record_list}. "
        "Make their keys distinct, or use another key column."
    )


def iterate_records(table: Table) -> Iterator[tuple[int, Cells]]:
    """Yield each live record's number and cells, without holding the table in memory."""
    records = table.records.filter(trashed_at=None)
    for number, cells in records.values_list("number", Cast("cells", TextField())).iterator(5000):
        yield number, msgspec.json.decode(cells)


def find_identical_rows(table: Table, rows: Rows) -> set[int]:
    """Return the numbers of the rows that equal a record in all of the rows' columns.

    A record matches one row at most, so duplicates that the table lacks are not among them.
    """
    column_keys = list(next(iter(rows.values()), ()))
    unmatched_rows = defaultdict(list)
    for row_number, cells in reversed(rows.items()):
        unmatched_rows[_get_comparable_cells(cells, column_keys)].append(row_number)
    return {
        row_numbers.pop()
        for _, cells in iterate_records(table)
        if (row_numbers := unmatched_rows.get(_get_comparable_cells(cells, column_keys)))
    }


def _get_comparable_cells(cells: Cells, column_keys: list[str]) -> tuple[Cell, ...]:
    return tuple(map(_get_comparable_cell, map(cells.get, column_keys)))


def _get_comparable_cell(cell: Cell) -> Cell:
    """Remove the differences that exporting and importing a cell introduces."""
    if isinstance(cell, str):
        return cell.strip().replace("\r\n", "\n")
    if isinstance(cell, float):
        cell = float(f"{cell:.15g}")
        return int(format_cell(cell)) if cell.is_integer() else cell
    return cell


def suggest_key(table: Table, rows: Rows, columns: Sequence[Column]) -> Column | None:
    """Return the column, unique and filled in `rows`, that matches the most records one to one."""
    unique_keys = (
        (column, keys)
        for column in columns
        if column.type != ColumnType.CHECKBOX and (keys := _get_unique_keys(rows, column))
    )
    candidates = list(islice(unique_keys, MAX_KEY_CANDIDATES))
    matched_keys: dict[str, set[str]] = {column.key: set() for column, _ in candidates}
    for _, cells in iterate_records(table) if candidates else ():
        for column, keys in candidates:
            if (
                column.key in matched_keys
                and (key_value := normalize_key(cells.get(column.key))) in keys
            ):
                if key_value in matched_keys[column.key]:
                    del matched_keys[column.key]
                else:
                    matched_keys[column.key].add(key_value)
    usable_columns = (column for column, _ in candidates if column.key in matched_keys)
    return max(usable_columns, key=lambda column: len(matched_keys[column.key]), default=None)


def _get_unique_keys(rows: Rows, column: Column) -> set[str] | None:
    keys: set[str] = set()
    for cells in rows.values():
        key_value = normalize_key(cell := cells.get(column.key))
        if (
            not key_value or key_value in keys or isinstance(cell, float)
        ):  # A fraction is no identifier.
            return None
        keys.add(key_value)
    return keys
