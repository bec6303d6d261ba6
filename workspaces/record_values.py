"""The values that a table's columns hold, for telling a model what it can filter by."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

import msgspec

from workspaces.db.transactions import execute_scan
from workspaces.formats.cells import Column, ColumnType
from workspaces.models import Table
from workspaces.record_filters import build_text_sql

TEXT_TYPES = (ColumnType.TEXT, ColumnType.SELECT)
SAMPLE_SIZE = 500
MAX_LISTED_VALUES = 30
MAX_VALUE_CHARACTERS = 80
MAX_COMPARED_VALUES = 200_000
_VALUE_COUNTS_SQL = f"""
    SELECT table_id, key, sum(record_count)::int,
        json_agg(json_build_array(value, record_count) ORDER BY record_count DESC, value)
            FILTER (WHERE value IS NOT NULL)
    FROM (
        SELECT request.table_id, key, left(cells ->> key, {MAX_VALUE_CHARACTERS + 1}) AS value,
            count(*) AS record_count
        FROM jsonb_to_recordset(%s::jsonb) AS request(table_id uuid, keys text[]), LATERAL (
            SELECT cells FROM workspaces_records
            WHERE table_id = request.table_id AND trashed_at IS NULL
            ORDER BY number LIMIT {SAMPLE_SIZE + 1}
        ) AS sample, unnest(keys) AS key GROUP BY 1, 2, 3
    ) AS value_counts GROUP BY 1, 2
    HAVING count(value) <= {MAX_LISTED_VALUES}
        AND coalesce(max(length(value)), 0) <= {MAX_VALUE_CHARACTERS}
"""


class ColumnValues(NamedTuple):
    record_counts: dict[str, int]  # By value, most frequent first.
    is_complete: bool  # False if the table has records beyond the sample.

    @property
    def has_repeats(self) -> bool:
        """A column in which no value repeats, such as a small table's names, is no category."""
        return any(record_count > 1 for record_count in self.record_counts.values())


def sample_column_values(
    columns_by_table_id: Mapping[UUID, Sequence[Column]],
) -> dict[tuple[UUID, str], ColumnValues]:
    """Return, by table id and column key, the text columns whose first records have few values."""
    requests = [
        {"table_id": str(table_id), "keys": keys}
        for table_id, columns in columns_by_table_id.items()
        if (keys := [column.key for column in columns if column.type in TEXT_TYPES])
    ]
    rows = execute_scan(_VALUE_COUNTS_SQL, json.dumps(requests)) if requests else []
    return {
        (table_id, column_key): ColumnValues(dict(value_counts or ()), record_count <= SAMPLE_SIZE)
        for table_id, column_key, record_count, value_counts in rows
    }


def load_column_values(table: Table, columns: Sequence[Column]) -> dict[str, dict[str, int]]:
    """Return, by column key, the record count of each value of the columns that have few."""
    samples = sample_column_values({table.id: columns})
    counts_by_key = {
        column_key: sample.record_counts if sample.is_complete else {}
        for (_, column_key), sample in samples.items()
    }
    if sampled_keys := [key for (_, key), sample in samples.items() if not sample.is_complete]:
        counts_by_key |= _count_values(table, sampled_keys)
    return {
        column_key: record_counts
        for column_key, record_counts in counts_by_key.items()
        if 0 < len(record_counts) <= MAX_LISTED_VALUES
        and max(map(len, record_counts)) <= MAX_VALUE_CHARACTERS
    }


def _count_values(table: Table, column_keys: list[str]) -> dict[str, dict[str, int]]:
    """Scan all records once. Each column's result ends after `MAX_LISTED_VALUES` + 1 values."""
    cells_sql = ", ".join(f"cells ->> '{key}' AS {key}" for key in column_keys)
    counts_sql = " UNION ALL ".join(
        f"(SELECT '{key}', left({key}, {MAX_VALUE_CHARACTERS + 1}), sum(record_count)::int"
        f" FROM combinations WHERE {key} IS NOT NULL GROUP BY 2"
        f" ORDER BY 3 DESC, 2 LIMIT {MAX_LISTED_VALUES + 1})"
        for key in column_keys
    )
    counts_by_key: dict[str, dict[str, int]] = {}
    for column_key, value, record_count in execute_scan(
        f"""
        WITH combinations AS MATERIALIZED (
            SELECT {cells_sql}, count(*) AS record_count FROM workspaces_records
            WHERE table_id = %s AND trashed_at IS NULL GROUP BY {", ".join(column_keys)}
        ) {counts_sql}
        """,
        table.id,
    ):
        counts_by_key.setdefault(column_key, {})[value] = record_count
    return counts_by_key


def list_distinct_values(table: Table, column: Column) -> list[str]:
    [(values_json,)] = execute_scan(
        f"""
        SELECT json_agg(value)::text FROM (
            SELECT DISTINCT left({build_text_sql(column)}, 200) AS value FROM workspaces_records
            WHERE table_id = %s AND trashed_at IS NULL AND cells ? '{column.key}'
            LIMIT {MAX_COMPARED_VALUES}
        ) AS distinct_values
        """,
        table.id,
    )
    return sorted(msgspec.json.decode(values_json or "[]"))
