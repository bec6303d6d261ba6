"""The arguments with which tools select records, and the text that reports a selection."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from typing import Annotated, Any, Self
from uuid import UUID

from django.shortcuts import get_object_or_404
from pydantic import (
    AliasChoices,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from engine.toolkit.context import ToolContext
from engine.toolkit.schemas import StrictModel, format_validation_errors
from workspaces.access import filter_untrashed
from workspaces.core.text import truncate_text
from workspaces.formats.cells import Column, format_cell
from workspaces.models import Record, Table
from workspaces.record_filters import (
    LIST_OPERATORS,
    RECORD_ID_COLUMN,
    Filter,
    FilterGroup,
    Operator,
)
from workspaces.record_queries import Selection

MAX_CELL_CHARACTERS = 200
UUID_LENGTH = 36
FILTER_SYNTAX = (
    'Each filter is either {"column": "Status", "op": "eq", "value": "Won"}, or a group: '
    '{"any": [FILTER, FILTER]} for OR, {"all": [FILTER, FILTER]} for AND'
)
Sort = Annotated[str, Field(description="-Column descends.")]
# Any JSON value is accepted, and the column's type validates it.
FilterValue = Annotated[
    Any,
    WithJsonSchema(
        {
            "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
            "description": "Dates: ISO, today, 3 weeks ago, last month.",
        }
    ),
]
# A recursive schema cannot be inlined.
_NESTED_SCHEMA = WithJsonSchema({"type": "array", "items": {"type": "object"}})


class RecordFilter(StrictModel):
    column: str | None = None
    op: Operator = "eq"
    value: FilterValue = None
    any: Annotated[list[RecordFilter], _NESTED_SCHEMA] = Field(
        [], validation_alias=AliasChoices("any", "or", "any_of"), description="Filters, ORed."
    )
    all: Annotated[list[RecordFilter], _NESTED_SCHEMA] = Field(
        [], validation_alias=AliasChoices("all", "and", "all_of")
    )

    @model_validator(mode="wrap")
    @classmethod
    def _explain_syntax(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            record_filter = validate(data)
        except ValidationError as error:
            raise ValueError(f"{format_validation_errors(error)}. {FILTER_SYNTAX}") from None
        if sum(map(bool, [record_filter.column, record_filter.any, record_filter.all])) != 1:
            raise ValueError(FILTER_SYNTAX)
        if record_filter.op == "contains" and record_filter.value in (None, ""):
            raise ValueError("contains needs a value. For any value, use the op not_empty")
        return record_filter

    def to_filter(self) -> Filter | FilterGroup:
        if self.column:
            is_single_item = self.op in LIST_OPERATORS and not isinstance(self.value, list)
            return Filter(self.column, self.op, [self.value] if is_single_item else self.value)
        members = [member.to_filter() for member in self.any or self.all]
        return FilterGroup("OR" if self.any else "AND", members)


def build_selection(
    ctx: ToolContext, table_id: UUID, filters: Sequence[RecordFilter], sort: str
) -> Selection:
    table = get_object_or_404(filter_untrashed(Table, ctx.member), pk=table_id)
    record_filters = [record_filter.to_filter() for record_filter in filters]
    return Selection(table, record_filters, sort, ctx.member.user.get_local_date())


def format_records(
    records: Iterable[Record], columns: Sequence[Column], max_length: int = MAX_CELL_CHARACTERS
) -> list[str]:
    """Return a header and a line of CSV for each record. Each line starts with the record's id."""
    header = format_row([RECORD_ID_COLUMN.name, *(column.name for column in columns)], 60)
    max_length = max(max_length, UUID_LENGTH)
    rows = (
        [record.id, *(record.cells.get(column.key) for column in columns)] for record in records
    )
    return [header, *(format_row(row, max_length) for row in rows)]


def format_row(values: Iterable[Any], max_length: int = MAX_CELL_CHARACTERS) -> str:
    texts = (truncate_text(_format_value(value), max_length) for value in values)
    csv.writer(line := io.StringIO()).writerow(texts)
    return line.getvalue().removesuffix("\r\n")


def _format_value(value: Any) -> str:
    if isinstance(value, Decimal):
        return f"{value.normalize(Context(prec=max(15, value.adjusted() + 7))):f}"
    return format_cell(value)
