"""Filtering, sorting and aggregating a table's records in SQL."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import zip_longest
from typing import Any, Literal, NamedTuple
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import BooleanField, QuerySet
from django.db.models.expressions import RawSQL
from django.http import QueryDict
from django.utils import timezone

from workspaces.db.transactions import execute_query, execute_scan
from workspaces.formats.cells import Column, ColumnType, normalize_name
from workspaces.models import Record, Table
from workspaces.record_filters import (
    MAX_FILTERS,
    Columns,
    Filter,
    FilterGroup,
    Predicate,
    build_predicate,
    build_text_sql,
    build_value_sql,
    flatten_filters,
    join_predicates,
)

Function = Literal["count", "sum", "avg", "min", "max"]
Period = Literal["day", "month", "year"]
ISO_LENGTHS = {"day": 10, "month": 7, "year": 4}


class Group(NamedTuple):
    labels: list[Any]
    size: int
    totals: list[Any]


@dataclass(frozen=True)
class Selection:
    """`sort` is a column name, prefixed with "-" for descending order."""

    table: Table
    filters: Sequence[Filter | FilterGroup] = ()
    sort: str = ""
    today: date = field(default_factory=timezone.localdate)  # For relative dates in `filters`.
    record_ids: Sequence[UUID] | None = None

    @classmethod
    def from_query(cls, table: Table, parameters: QueryDict, today: date) -> Selection:
        """Parse a query string, in which each filter is a `column`, an `op` and a `value`."""
        filter_tuples = zip_longest(*map(parameters.getlist, Filter._fields), fillvalue="")
        filters = [Filter(column, op or "eq", value) for column, op, value in filter_tuples]
        return cls(table, filters, parameters.get("sort", ""), today)

    def get_queryset(self) -> QuerySet[Record]:
        sql, parameters = self._build_condition()
        queryset = self.table.records.filter(RawSQL(sql, parameters, BooleanField()))
        if not self.sort:
            return queryset.order_by("number")
        key, is_descending = self._build_sort_key()
        direction = RawSQL(key, []).desc if is_descending else RawSQL(key, []).asc
        return queryset.order_by(direction(nulls_last=True), "number")

    def get_page(
        self, offset: int, limit: int, *, should_count: bool = True
    ) -> tuple[list[Record], int]:
        """Return one page of records and the total count, from one scan of the table."""
        numbers, total_count = self.get_page_numbers(offset, limit, should_count=should_count)
        return self.get_records(numbers), total_count

    def get_records(self, numbers: list[int]) -> list[Record]:
        records_by_number = {
            row.number: row for row in self.table.records.filter(number__in=numbers)
        }
        return [records_by_number[number] for number in numbers if number in records_by_number]

    def get_page_numbers(
        self, offset: int, limit: int, *, should_count: bool
    ) -> tuple[list[int], int]:
        sql, parameters = self._build_condition()
        key, is_descending = self._build_sort_key() if self.sort else ("0", False)
        order = (
            f"key {'DESC' if is_descending else 'ASC'} NULLS LAST, " * bool(self.sort) + "number"
        )
        # Without filters or sorting, the page is read from the index.
        should_materialize = should_count and (self.filters or self.sort)
        self._authorize_scan()
        [(total_count, numbers)] = execute_scan(
            f"""
            WITH chosen AS {"" if should_materialize else "NOT"} MATERIALIZED (
                SELECT number, {key} AS key FROM workspaces_records WHERE table_id = %s AND {sql}
            ) SELECT {"(SELECT count(*) FROM chosen)" if should_count else 0}, ARRAY(
                SELECT number FROM chosen ORDER BY {order} OFFSET %s LIMIT %s
            )
            """,
            *(self.table.id, *parameters, offset, limit),
        )
        return numbers, total_count

    def to_json(self, columns: list[Column], offset: int, limit: int, max_bytes: int) -> str:
        """Return a JSON array of objects keyed by column name, serialised by Postgres."""
        sql, parameters = self._build_condition()
        key, is_descending = self._build_sort_key() if self.sort else ("number", False)
        cells = ", ".join(
            f"%s || coalesce({_build_json_sql(selected_column)}::text, 'null')"
            for selected_column in columns
        )
        self._authorize_scan()
        [(text,)] = execute_query(
            f"""
            SELECT CASE WHEN octet_length(whole) > %s THEN '' ELSE '[' || whole || ']' END FROM (
                SELECT array_to_string(ARRAY(
                    SELECT '{{' || array_to_string(ARRAY[{cells}]::text[], ',') || '}}'
                    FROM workspaces_records WHERE table_id = %s AND {sql}
                    ORDER BY {key} {"DESC" if is_descending else "ASC"} NULLS LAST, number
                    OFFSET %s LIMIT %s
                ), ',') AS whole OFFSET 0
            ) _
            """,
            *(max_bytes, *(f"{json.dumps(column.name)}:" for column in columns)),
            *(self.table.id, *parameters, offset, limit),
        )
        if not text:
            raise ValidationError("The result is too large. Request fewer columns or records.")
        return str(text)

    def get_groups(
        self,
        group_by: Sequence[str],
        totals: Sequence[tuple[Function, str]],
        period: Period,
        offset: int,
        limit: int,
    ) -> tuple[list[Group], int]:
        """Return a page of groups and the group count. Dates ascend; others sort largest first."""
        columns = Columns(self.table)
        group_columns = [columns[name] for name in group_by]
        keys = [_build_group_key(column, period) for column in group_columns]
        # Text is grouped case-insensitively, as it is filtered.
        labels = [
            f"min{build_text_sql(column)}" if column.type == ColumnType.TEXT else key
            for column, key in zip(group_columns, keys, strict=True)
        ]
        aggregates = [_build_aggregate(function, columns[name]) for function, name in totals]
        order = [f"{(aggregates or ['count(*)'])[0]} DESC NULLS LAST", *labels]
        if group_columns and group_columns[0].type == ColumnType.DATE:
            order = labels
        if self.sort:
            order = self._build_group_order(group_by, labels, totals, aggregates) + order
        sql, parameters = self._build_condition()
        self._authorize_scan()
        rows = execute_scan(
            f"""
            SELECT {", ".join(["count(*) OVER ()", "count(*)", *labels, *aggregates])}
            FROM workspaces_records WHERE table_id = %s AND {sql}
            GROUP BY {", ".join(keys) or "()"} ORDER BY {", ".join(order)} OFFSET %s LIMIT %s
            """,
            *(self.table.id, *parameters, offset, limit),
        )
        end_index = 2 + len(labels)
        groups = [Group(list(row[2:end_index]), row[1], list(row[end_index:])) for row in rows]
        return groups, rows[0][0] if rows else 0

    def count_matches(self, filters: Sequence[Filter]) -> list[int]:
        """Return how many of the table's records each of `filters` matches by itself."""
        predicates = self._build_predicates(filters)
        counts_sql = ", ".join(f"count(*) FILTER (WHERE {sql})" for sql, _ in predicates)
        self._authorize_scan()
        [record_counts] = execute_scan(
            f"SELECT {counts_sql} FROM workspaces_records"
            " WHERE table_id = %s AND trashed_at IS NULL",
            *(value for _, parameters in predicates for value in parameters),
            self.table.id,
        )
        return list(record_counts)

    def _authorize_scan(self) -> None:
        """Let the RLS policy check access to this table once, instead of once per record."""
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL onnie.scanned_table_id = '{self.table.id}'")

    def _build_condition(self) -> Predicate:
        if len(list(flatten_filters(self.filters))) > MAX_FILTERS:
            raise ValidationError(
                f"At most {MAX_FILTERS} filters can be combined. For many values, use the op in."
            )
        predicates = [Predicate("trashed_at IS NULL", []), *self._build_predicates(self.filters)]
        if self.record_ids is not None:
            predicates.append(Predicate("id = ANY (%s::uuid[])", [list(self.record_ids)]))
        return join_predicates("AND", predicates)

    def _build_predicates(self, filters: Sequence[Filter | FilterGroup]) -> list[Predicate]:
        columns = Columns(self.table, has_record_id=True)
        return [build_predicate(record_filter, columns, self.today) for record_filter in filters]

    def _build_group_order(
        self,
        group_by: Sequence[str],
        labels: list[str],
        totals: Sequence[tuple[Function, str]],
        aggregates: list[str],
    ) -> list[str]:
        keys = {"count": "count(*)"}
        for (function, name), aggregate in zip(totals, aggregates, strict=True):
            keys[normalize_name(f"{function}({name})")] = keys[normalize_name(name)] = aggregate
        keys |= {normalize_name(name): label for name, label in zip(group_by, labels, strict=True)}
        if (key := keys.get(normalize_name(self.sort.removeprefix("-")))) is None:
            raise ValidationError(f"Groups can be sorted by: {', '.join(keys)}.")
        return [f"{key} {'DESC' if self.sort.startswith('-') else 'ASC'} NULLS LAST"]

    def _build_sort_key(self) -> tuple[str, bool]:
        names = {column.name for column in self.table.columns}
        is_descending = self.sort.startswith("-") and self.sort not in names
        return build_value_sql(Columns(self.table)[self.sort[is_descending:]]), is_descending


def _build_json_sql(column: Column) -> str:
    return f"(cells -> '{column.key}')" if column.key else "to_json(id)"


def _build_group_key(column: Column, period: Period) -> str:
    if column.type == ColumnType.DATE:
        return f"left({build_text_sql(column)}, {ISO_LENGTHS[period]})"
    return build_text_sql(column) if column.type == ColumnType.SELECT else build_value_sql(column)


def _build_aggregate(function: Function, column: Column) -> str:
    if function == "count":
        return f"count({build_text_sql(column)})"
    is_date_bound = column.type == ColumnType.DATE and function in ("min", "max")
    if column.type == ColumnType.NUMBER or is_date_bound:
        return f"{function}({build_value_sql(column)})"
    raise ValidationError(f"“{column.name}” is a {column.type} column, which has no {function}.")
