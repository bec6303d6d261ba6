"""Filters on a table's records, and their translation to SQL."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, Literal, NamedTuple, get_args

from django.core.exceptions import ValidationError

from workspaces.core.text import sanitize_text, truncate_text
from workspaces.formats.cells import (
    Cell,
    Column,
    ColumnType,
    InvalidCellError,
    format_cell,
    normalize_name,
)
from workspaces.formats.relative_dates import (
    RELATIVE_DAY_EXAMPLES,
    RELATIVE_PERIOD_EXAMPLES,
    parse_relative_date,
)
from workspaces.models import Table

Operator = Literal[
    "eq", "ne", "gt", "gte", "lt", "lte", "in", "not_in", "contains", "empty", "not_empty"
]
LIST_OPERATORS = ("in", "not_in")
COMPARISON_OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
PLACEHOLDERS_BY_TYPE = {"number": "%s::numeric", "text": "lower(%s)", "select": "lower(%s)"}
MAX_FILTERS = 20
MAX_LIST_VALUES = 1000
# Can be selected and filtered like a column. It has no key, since no cell stores it.
RECORD_ID_COLUMN = Column("", "record_id", ColumnType.TEXT)


class Columns:
    """Case-insensitive lookup of a table's columns by name."""

    def __init__(self, table: Table, *, has_record_id: bool = False) -> None:
        self._by_name = {normalize_name(column.name): column for column in table.columns}
        if has_record_id:
            self._by_name.setdefault(RECORD_ID_COLUMN.name, RECORD_ID_COLUMN)

    def __getitem__(self, name: str) -> Column:
        if (column := self._by_name.get(normalize_name(name))) is None:
            names = truncate_text(", ".join(column.name for column in self._by_name.values()), 1000)
            excerpt = truncate_text(name, 40)
            raise ValidationError(f"“{excerpt}” is not a column. They are: {names}.")
        return column


class Filter(NamedTuple):
    """For `in` and `not_in`, `value` is a list or a line of CSV."""

    column: str
    op: str
    value: Any = None


class FilterGroup(NamedTuple):
    conjunction: Literal["AND", "OR"]
    filters: Sequence[Filter | FilterGroup]


class Predicate(NamedTuple):
    sql: str
    parameters: list[Any]


def flatten_filters(filters: Iterable[Filter | FilterGroup]) -> Iterator[Filter]:
    for record_filter in filters:
        if isinstance(record_filter, FilterGroup):
            yield from flatten_filters(record_filter.filters)
        else:
            yield record_filter


def build_predicate(
    record_filter: Filter | FilterGroup, columns: Columns, today: date
) -> Predicate:
    if isinstance(record_filter, FilterGroup):
        predicates = (build_predicate(member, columns, today) for member in record_filter.filters)
        return join_predicates(record_filter.conjunction, predicates)
    column = columns[record_filter.column]
    try:
        return _build_column_predicate(column, record_filter.op, record_filter.value, today)
    except InvalidCellError as error:
        date_hint = f", {RELATIVE_DAY_EXAMPLES}, {RELATIVE_PERIOD_EXAMPLES}"
        raise ValidationError(
            f"“{column.name}”: {error}{date_hint if column.type == ColumnType.DATE else ''}."
        ) from error


def join_predicates(conjunction: str, predicates: Iterable[Predicate]) -> Predicate:
    operands = list(predicates)
    sql = f" {conjunction} ".join(operand.sql for operand in operands)
    return Predicate(f"({sql})", [value for operand in operands for value in operand.parameters])


# Column keys are generated and alphanumeric, so they are safe to interpolate into SQL.


def build_text_sql(column: Column) -> str:
    return f"(cells ->> '{column.key}')" if column.key else "(id::text)"


def build_value_sql(column: Column) -> str:
    match column.type:
        case ColumnType.NUMBER:
            return f"(cells -> '{column.key}')::numeric"
        case ColumnType.CHECKBOX:
            return f"""(cells @> '{{"{column.key}": true}}')"""
        case ColumnType.DATE:
            return build_text_sql(column)
    return f"lower{build_text_sql(column)}"


def _build_column_predicate(column: Column, op: str, value: Any, today: date) -> Predicate:
    if op not in get_args(Operator):
        raise ValidationError(f"The operators are {', '.join(get_args(Operator))}.")
    if op in LIST_OPERATORS:
        predicate = _build_list_predicate(column, value, today)
        return predicate if op == "in" else _negate_predicate(predicate)
    if isinstance(value, list):
        raise ValidationError(
            f"“{column.name}”: {op} takes one value. For a list, use the op in or not_in."
        )
    if op == "contains":
        substring = sanitize_text(format_cell(value))
        return Predicate(f"strpos(lower{build_text_sql(column)}, lower(%s)) > 0", [substring])
    lower_bound, upper_bound = _parse_bounds(column, None if op.endswith("empty") else value, today)
    if op in COMPARISON_OPERATORS:
        if lower_bound is None:
            raise ValidationError(f"“{column.name}” needs a value to be compared with.")
        return _build_comparison(
            column, COMPARISON_OPERATORS[op], lower_bound if op in ("gte", "lt") else upper_bound
        )
    predicate = _build_equality(column, lower_bound, upper_bound)
    return predicate if op in ("eq", "empty") else _negate_predicate(predicate)


def _build_list_predicate(column: Column, values: Any, today: date) -> Predicate:
    if isinstance(values, str):
        try:
            [values] = csv.reader([values], skipinitialspace=True)
        except csv.Error as error:
            raise ValidationError(f"“{column.name}”: The list is not a line of CSV.") from error
    if not 0 < len(values) <= MAX_LIST_VALUES:
        raise ValidationError(
            f"“{column.name}”: in and not_in take a list of 1 to {MAX_LIST_VALUES:,} values."
        )
    predicates, parameters = [], []
    for lower_bound, upper_bound in (_parse_bounds(column, value, today) for value in values):
        if lower_bound is None or lower_bound != upper_bound:
            predicates.append(_build_equality(column, lower_bound, upper_bound))
        else:
            parameters.append(_encode_parameter(column, lower_bound))
    if parameters:  # Postgres hashes the values of one IN, but would evaluate each term of an OR.
        placeholders = ", ".join([PLACEHOLDERS_BY_TYPE.get(column.type, "%s")] * len(parameters))
        predicates.append(Predicate(f"{build_value_sql(column)} IN ({placeholders})", parameters))
    return join_predicates("OR", predicates)


def _parse_bounds(column: Column, value: Any, today: date) -> tuple[Cell, Cell]:
    """Return the first and last cell that `value` denotes. They differ only for a period."""
    if column.type == ColumnType.DATE and (date_range := parse_relative_date(value, today)):
        return date_range.start.isoformat(), date_range.end.isoformat()
    cell = replace(column, options=[]).parse_cell(value)
    return cell, cell


def _build_equality(column: Column, lower_bound: Cell, upper_bound: Cell) -> Predicate:
    if lower_bound is None:
        return Predicate(f"NOT cells ? '{column.key}'" if column.key else "false", [])
    if lower_bound == upper_bound:
        return _build_comparison(column, "=", lower_bound)
    return Predicate(f"{build_value_sql(column)} BETWEEN %s AND %s", [lower_bound, upper_bound])


def _build_comparison(column: Column, sql_operator: str, cell: Cell) -> Predicate:
    placeholder = PLACEHOLDERS_BY_TYPE.get(column.type, "%s")
    sql = f"{build_value_sql(column)} {sql_operator} {placeholder}"
    return Predicate(sql, [_encode_parameter(column, cell)])


def _encode_parameter(column: Column, cell: Cell) -> Cell:
    return json.dumps(cell) if column.type == ColumnType.NUMBER else cell


def _negate_predicate(predicate: Predicate) -> Predicate:
    """An empty cell makes a comparison NULL, and matches its negation."""
    return Predicate(f"({predicate.sql}) IS NOT TRUE", predicate.parameters)
