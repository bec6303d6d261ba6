"""Hints that tell a model which real values a filter or a new value may have meant."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

from workspaces.actions.records import Values
from workspaces.core.similarity import find_nearest_values
from workspaces.core.text import truncate_text
from workspaces.formats.cells import Column, ColumnType, format_cell
from workspaces.models import Table
from workspaces.record_filters import LIST_OPERATORS, Columns, Filter, flatten_filters
from workspaces.record_queries import Selection
from workspaces.record_values import (
    MAX_LISTED_VALUES,
    TEXT_TYPES,
    list_distinct_values,
    sample_column_values,
)

MAX_HINTS = 5
MAX_CHECKED_VALUES = 50
# With these, a mistyped value changes which records match, and some still do.
UNNOTICED_OPERATORS = (*LIST_OPERATORS, "ne")


def explain_filters(selection: Selection, *, has_matches: bool) -> list[str]:
    """Name each filter value that no record has. Without any, say what each filter matches."""
    filters = list(flatten_filters(selection.filters))
    has_groups = filters != list(selection.filters)
    columns = Columns(selection.table, has_record_id=True)
    value_filters = [
        value_filter
        for record_filter in filters
        if not has_matches or has_groups or record_filter.op in UNNOTICED_OPERATORS
        for value_filter in _split_filter(record_filter, columns[record_filter.column])
    ][:MAX_CHECKED_VALUES]
    if not (counted_filters := value_filters + ([] if has_matches else filters)):
        return []
    record_counts = selection.count_matches(counted_filters)
    unknown_filters = [
        value_filter
        for value_filter, record_count in zip(value_filters, record_counts, strict=False)
        if not record_count
    ]
    get_values = cache(lambda name: list_distinct_values(selection.table, columns[name]))
    hints = [
        _describe_unknown_value(columns[name], format_cell(value), get_values(name))
        for name, _, value in unknown_filters[:MAX_HINTS]
    ]
    if hints or has_matches:
        return hints
    filter_counts = zip(filters, record_counts[len(value_filters) :], strict=True)
    descriptions = (
        _describe_filter(selection, record_filter, columns[record_filter.column], record_count)
        for record_filter, record_count in filter_counts
    )
    return [f"Records that match each filter alone: {'; '.join(descriptions)}."]


def explain_new_values(table: Table, rows: Sequence[Values]) -> list[str]:
    """Name each value of `rows` that resembles one of its column's few. Call before the write."""
    columns = {column.name.casefold(): column for column in table.columns if not column.options}
    texts_by_key: dict[str, dict[str, None]] = {}
    for values in rows:
        for name, value in values.items():
            if (
                (column := columns.get(name.casefold()))
                and isinstance(value, str)
                and value.strip()
            ):
                texts_by_key.setdefault(column.key, {})[value] = None
    written_columns = [column for column in columns.values() if column.key in texts_by_key]
    samples = sample_column_values({table.id: written_columns})
    hints = (
        f"{_quote_values([text])} is a new value in {column.name}, whose other records have "
        f"{_quote_values(nearest_values)}. If that was meant, correct it."
        for column in written_columns
        if (sample := samples.get((table.id, column.key))) and sample.has_repeats
        for text in list(texts_by_key[column.key])[:MAX_CHECKED_VALUES]
        if text not in sample.record_counts
        and (nearest_values := find_nearest_values(text, list(sample.record_counts)))
        and (sample.is_complete or not _has_value(table, column, text))
    )
    return list(islice(hints, MAX_HINTS))


def _has_value(table: Table, column: Column, text: str) -> bool:
    return any(Selection(table).count_matches([Filter(column.name, "eq", text)]))


def _split_filter(record_filter: Filter, column: Column) -> Iterator[Filter]:
    """Yield, for each text that `record_filter` names, a filter that matches that text."""
    name, op, value = record_filter
    if column.key and column.type in TEXT_TYPES and op in ("eq", "contains", *UNNOTICED_OPERATORS):
        for text in value if isinstance(value, list) else [value]:
            if format_cell(text).strip():
                yield Filter(name, "contains" if op == "contains" else "eq", text)


def _describe_unknown_value(column: Column, text: str, values: list[str]) -> str:
    hint = f"No record has {_quote_values([text])} in {column.name}."
    if nearest_values := find_nearest_values(text, values):
        return f"{hint} The nearest values: {_quote_values(nearest_values)}."
    if len(values) > MAX_LISTED_VALUES:
        return f"{hint} Its values are like {_quote_values(values[:3])}."
    return f"{hint} Its values: {_quote_values(values)}." if values else f"{hint} It is empty."


def _describe_filter(
    selection: Selection, record_filter: Filter, column: Column, record_count: int
) -> str:
    value_text = truncate_text(format_cell(record_filter.value), 60)
    description = f"{column.name} {record_filter.op} {value_text}".strip() + f": {record_count:,}"
    if record_count or column.type not in (ColumnType.NUMBER, ColumnType.DATE):
        return description
    table_selection = replace(selection, filters=(), sort="", record_ids=None)
    [group], _ = table_selection.get_groups(
        [], [("min", column.name), ("max", column.name)], "day", 0, 1
    )
    minimum, maximum = group.totals
    return description if minimum is None else f"{description} (it has {minimum} to {maximum})"


def _quote_values(values: Sequence[Any]) -> str:
    return ", ".join(f"“{truncate_text(format_cell(value), 200)}”" for value in values)
