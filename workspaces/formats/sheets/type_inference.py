"""Infers each column's type. A convention that one column proves also applies to the others."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from workspaces.core.text import truncate_text
from workspaces.formats.cells import (
    MAX_CELL_CHARACTERS,
    ColumnType,
    find_merged_versions,
    format_cell,
    normalize_name,
)
from workspaces.formats.sheets import notations
from workspaces.formats.sheets.delimited import read_csv
from workspaces.formats.sheets.grid import Grid
from workspaces.formats.sheets.layout import build_sheet
from workspaces.formats.sheets.types import ImportOptions, Problem, RawCell, Sheet, SheetColumn
from workspaces.formats.sheets.workbooks import is_workbook, read_workbook

# The parsed value of each distinct raw value. A value that fails to parse is absent.
ParsedValues = dict[RawCell, Any]
TYPE_DESCRIPTIONS = {
    ColumnType.NUMBER: "a number",
    ColumnType.DATE: "a date",
    ColumnType.CHECKBOX: "yes or no",
}
TEXT_FALLBACK_SUFFIX = "so that column is text."
AMBIGUITY_BY_COLUMN_TYPE = {
    "date": ("date_order", "the day or the month comes first", "dmy or mdy"),
    "number": ("decimal", "that is a decimal or a thousands separator", "point or comma"),
}


@dataclass
class ColumnParse:
    """A column parsed as one type, under each convention of that type."""

    type: ColumnType
    values: list[RawCell]
    values_by_convention: dict[str, ParsedValues] = field(default_factory=dict)

    @property
    def valid_conventions(self) -> list[str]:
        value_count = len(self.values)
        return [
            name
            for name, parse_results in self.values_by_convention.items()
            if len(parse_results) == value_count
        ]

    @property
    def best_values(self) -> ParsedValues:
        return max(self.values_by_convention.values(), key=len)


def read_sheet(data: bytes, options: ImportOptions) -> Sheet:
    is_text = not is_workbook(data)
    grid = read_csv(data, options.encoding) if is_text else read_workbook(data, options.sheet)
    return infer_sheet(grid, options)


def infer_sheet(grid: Grid, options: ImportOptions) -> Sheet:
    sheet = build_sheet(grid, options)
    explicit_types = {
        normalize_name(name): ColumnType(type_name) for name, type_name in options.types.items()
    }
    column_parses = [
        _parse_column(sheet, column, explicit_types.get(normalize_name(column.name)))
        for column in sheet.columns
    ]
    conventions = (column_parse.valid_conventions for column_parse in column_parses)
    file_conventions = {names[0] for names in conventions if len(names) == 1}
    for column, column_parse in zip(sheet.columns, column_parses, strict=True):
        column.type = column_parse.type
        parsed_values = _resolve_convention(column_parse, options, file_conventions, grid.separator)
        if problem := _find_problem(sheet, column, column_parse, parsed_values):
            sheet.problems.append(problem)
        else:
            sheet.notes += _describe_lossy_conversions(sheet, column, parsed_values or {})
            column.cells = list(map((parsed_values or {}).get, column.cells))
    return sheet


def _parse_column(
    sheet: Sheet, column: SheetColumn, explicit_type: ColumnType | None
) -> ColumnParse:
    raw_values = [value for value in dict.fromkeys(column.cells) if value != ""]
    values = [
        raw_value
        for raw_value in raw_values
        if not isinstance(raw_value, str) or raw_value.lower() not in notations.NULL_VALUES
    ]
    if explicit_type in TYPE_DESCRIPTIONS:
        return _PARSERS[explicit_type](values, True)
    if not explicit_type and (versions := find_merged_versions(values, column.name)):
        location = _format_location(sheet, column, versions[-1])
        sheet.notes.append(f"{location} looks like a version number, {TEXT_FALLBACK_SUFFIX}")
        explicit_type = ColumnType.TEXT
    for type in () if explicit_type or not values else TYPE_DESCRIPTIONS:
        sample = _PARSERS[type](values[:20], False)
        if 2 * len(sample.best_values) > len(sample.values):
            column_parse = _PARSERS[type](values, False)
            # A nonexistent date is an error to report, not evidence of a text column.
            date_checks = (
                notations.parse_date(raw_value) and not notations.has_time(raw_value)
                for raw_value in values
            )
            if column_parse.valid_conventions or (type == ColumnType.DATE and all(date_checks)):
                return column_parse
            mismatched_value = next(
                value for value in values if value not in column_parse.best_values
            )
            location, expected_type = (
                _format_location(sheet, column, mismatched_value),
                TYPE_DESCRIPTIONS[type],
            )
            sheet.notes.append(f"{location} is not {expected_type}, {TEXT_FALLBACK_SUFFIX}")
    return _parse_texts(raw_values, explicit_type or ColumnType.TEXT)


def _describe_lossy_conversions(
    sheet: Sheet, column: SheetColumn, parsed_values: ParsedValues
) -> Iterator[str]:
    values = dict.fromkeys(column.cells) if column.type in TYPE_DESCRIPTIONS else {}
    if dropped_value := next(
        (value for value in values if value not in parsed_values and value), None
    ):
        yield (
            f"{_format_location(sheet, column, dropped_value)} "
            "and similar cells are stored as empty."
        )
    if timestamp := next(filter(notations.has_time, values), None):
        location = _format_location(sheet, column, timestamp)
        yield f"{location} and similar cells are stored without the time."


def _parse_texts(values: list[RawCell], type: ColumnType) -> ColumnParse:
    texts = (value if isinstance(value, str) else format_cell(value) for value in values)
    parsed_values = {
        value: text.replace("\r\n", "\n").replace("\x00", "\ufffd")
        for value, text in zip(values, texts, strict=True)
        if len(text) <= MAX_CELL_CHARACTERS
    }
    return ColumnParse(type, values, {"": parsed_values})


def _parse_numbers(values: list[RawCell], is_explicit: bool) -> ColumnParse:
    column_parse = ColumnParse(ColumnType.NUMBER, values)
    for decimal in notations.DECIMAL_MARKS:
        numbers = ((value, notations.parse_number(value, decimal)) for value in values)
        if column_parse.valid_conventions:  # One is valid already, so stop at the first failure.
            numbers = takewhile(lambda pair: pair[1], numbers)  # type: ignore[assignment]
        parse_results = {value: number for value, number in numbers if number}
        # Reject mixed units, such as dollars and euros, which cannot be summed.
        unit = next((unit for _, unit in parse_results.values() if unit), "")
        units = [unit] if unit == "%" and not is_explicit else [unit, ""]
        column_parse.values_by_convention[decimal] = {
            raw_value: n
            for raw_value, (n, value_unit) in parse_results.items()
            if value_unit in units
        }
    return column_parse


def _parse_dates(values: list[RawCell], is_explicit: bool) -> ColumnParse:
    parse_results = {}
    for value in values:
        dates = notations.parse_date(value) or (is_explicit and notations.parse_serial_date(value))
        if dates and (is_explicit or not notations.has_time(value)):
            parse_results[value] = dates
    orders = {
        date_order: {
            raw_value: dates[date_order]
            for raw_value, dates in parse_results.items()
            if dates[date_order]
        }
        for date_order in ("dmy", "mdy")
    }
    return ColumnParse(ColumnType.DATE, values, orders)


def _parse_checkboxes(values: list[RawCell], is_explicit: bool) -> ColumnParse:
    boolean_literals = notations.BOOLEAN_MARKS if is_explicit else notations.BOOLEAN_WORDS
    words = {value: format_cell(value).lower() for value in values}
    parse_results = {
        value: boolean_literals[word] for value, word in words.items() if word in boolean_literals
    }
    if not is_explicit and list(parse_results) == ["NO"]:
        parse_results = {}  # The country code of Norway.
    return ColumnParse(ColumnType.CHECKBOX, values, {"": parse_results})


_PARSERS = {
    ColumnType.NUMBER: _parse_numbers,
    ColumnType.DATE: _parse_dates,
    ColumnType.CHECKBOX: _parse_checkboxes,
}


def _resolve_convention(
    column_parse: ColumnParse, options: ImportOptions, file_conventions: set[str], separator: str
) -> ParsedValues | None:
    """Return the parsed values, or None if the column's convention is ambiguous."""
    conventions = column_parse.values_by_convention
    if len(column_parse.valid_conventions) < 2 or not (
        ambiguous_values := _find_ambiguous_values(column_parse)
    ):
        return column_parse.best_values
    requested_conventions = {options.date_order, options.decimal} & conventions.keys()
    if indicated_conventions := requested_conventions or (file_conventions & conventions.keys()):
        return (
            conventions[str(indicated_conventions.pop())]
            if len(indicated_conventions) == 1
            else None
        )
    if column_parse.type == ColumnType.DATE:
        return conventions["dmy"] if all("." in str(value) for value in ambiguous_values) else None
    # Locales with a decimal comma use the semicolon as the separator.
    if separator == ";" and all("," in str(value) for value in ambiguous_values):
        return conventions["comma"]
    return conventions["point"] if separator == "," else None


def _find_ambiguous_values(column_parse: ColumnParse) -> list[RawCell]:
    first_values, second_values = column_parse.values_by_convention.values()
    return [value for value in column_parse.values if first_values[value] != second_values[value]]


def _find_problem(
    sheet: Sheet, column: SheetColumn, column_parse: ColumnParse, parsed_values: ParsedValues | None
) -> Problem | None:
    if parsed_values is None:
        option, question, values = AMBIGUITY_BY_COLUMN_TYPE[column_parse.type]
        location = _format_location(sheet, column, _find_ambiguous_values(column_parse)[0])
        cause = f"{location} is ambiguous: nothing shows whether {question}."
        return Problem(f"{cause} Set {option} to {values}.", option)
    if len(parsed_values) == len(column_parse.values):
        return None
    invalid_value = next(value for value in column_parse.values if value not in parsed_values)
    expected_type = TYPE_DESCRIPTIONS.get(column_parse.type, "short enough for a cell")
    return Problem(f"{_format_location(sheet, column, invalid_value)} is not {expected_type}.")


def _format_location(sheet: Sheet, column: SheetColumn, value: RawCell) -> str:
    number = sheet.row_numbers[column.cells.index(value)]
    return f"Row {number}, “{column.name}”: “{truncate_text(format_cell(value), 40)}”"
