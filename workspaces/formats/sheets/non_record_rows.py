"""Detects non-record rows below the header. An ambiguous row is treated as a record."""

import re
from itertools import islice, takewhile, zip_longest

from workspaces.formats.cells import format_cell
from workspaces.formats.sheets.header import classify_cell, classify_columns, count_nonempty
from workspaces.formats.sheets.notations import DECIMAL_MARKS, parse_number
from workspaces.formats.sheets.types import RawCell, Rows

TOTAL_LABEL_PATTERN = re.compile(
    r"(?i)\b((?P<certain>(grand |sub-?)total|(zwischen|gesamt)summe)|totals?|sum(me)?|gesamt)\b:?"
)
_UNIT_PATTERN = re.compile(
    r"[(\[]\D{1,20}[)\]]|[$€£¥%#]|(in )?(EUR|USD|GBP|CHF|[km]?g|[kcm]?m|m?l|t|h|min|pcs|°[CF])"
)
_NOTE_PATTERN = re.compile(
    r"[*#©]|\w+: |(generated|exported|printed|created|page)\b.*\d", re.IGNORECASE
)


def find_extra_rows(body: Rows, heading: list[list[RawCell]]) -> set[int]:
    """`heading` is the header and the rows above it, which may recur on each printed page."""
    if not body or max(map(count_nonempty, heading or body.values())) < 2:
        return set()
    first_row_number, heading_rows = next(iter(body)), {_normalize_row(row) for row in heading}
    kinds = classify_columns(body, first_row_number)
    headers = {
        line_number
        for line_number, row in body.items()
        if heading and _is_repeated_header(row, heading[-1])
    }
    adjacent_row_numbers = {
        number - offset for number in headers for offset in range(len(heading) + 2)
    }
    extra_rows = {
        number
        for number in adjacent_row_numbers
        if _normalize_row(body.get(number, [])) in heading_rows
    }
    cells = [
        (raw_cell, kind)
        for raw_cell, kind in zip_longest(body[first_row_number], kinds)
        if classify_cell(raw_cell)
    ]
    if cells and all(
        kind == "number" and _UNIT_PATTERN.fullmatch(str(cell)) for cell, kind in cells
    ):
        extra_rows.add(first_row_number)
    records = (
        {line_number: row for line_number, row in body.items() if line_number not in extra_rows}
        if extra_rows
        else body
    )
    # Trailing single-text rows are notes if they follow a total, or a gap and are unlike records.
    lines = list(
        takewhile(
            lambda line_number: _is_single_text(records[line_number]), islice(reversed(records), 10)
        )
    )
    last_row_number = next(islice(reversed(records), len(lines), None), 0)
    totals = _find_totals(records, last_row_number)
    is_separated = (
        last_row_number - 1 in body or last_row_number == first_row_number
    ) and last_row_number + 1 not in body
    is_type_mismatch = kinds[:1] in (["number"], ["date"])
    notes = (
        line_number
        for line_number in lines
        if is_type_mismatch or _NOTE_PATTERN.match(str(body[line_number][0]))
    )
    return (
        extra_rows
        | totals
        | set(lines if last_row_number in totals else notes if is_separated else ())
    )


def _is_single_text(row: list[RawCell]) -> bool:
    return count_nonempty(row) == 1 and classify_cell(row[0]) == "text"


def _normalize_row(row: list[RawCell]) -> tuple[str, ...]:
    return tuple(format_cell(cell).lstrip("\ufeff").lower() for cell in row if cell != "")


def _is_repeated_header(row: list[RawCell], header: list[RawCell]) -> bool:
    is_candidate = str(row[1:2]).lower() == str(header[1:2]).lower()  # A cheap pre-check.
    return is_candidate and _normalize_row(row) == _normalize_row(header)


def _find_totals(records: Rows, last_row_number: int) -> set[int]:
    """A total sums the rows above it, and has two of three signals: label, gaps and position."""
    totals: set[int] = set()
    addends: list[list[RawCell]] = []
    group_start = 0
    for number, row in records.items():
        match = TOTAL_LABEL_PATTERN.search(label := str(row[0] or (row[1:] and row[1])))
        if match or (number == last_row_number and row[0] == "" and number - 1 not in records):
            is_certain = bool(match and match["certain"] == label.rstrip(":"))
            has_gaps = count_nonempty(row) < min(map(count_nonempty, addends[-5:]), default=0)
            is_named = bool(match and match[0] == label)
            # With a longer label, such as "Total Care", a single sum may be a coincidence.
            if not (is_named or totals or count_nonempty(row) > 2 or number - 1 not in records):
                has_gaps = False
            signal_count = is_named + has_gaps + (number == last_row_number)
            groups = [addends[group_start:], addends if number == last_row_number else []]
            candidates = (
                row_group
                for row_group in groups
                if is_certain or min(signal_count, len(row_group)) > 1
            )
            if any(_is_sum_of(row, group) for group in candidates):
                totals.add(number)
                group_start = len(addends)
                continue
        addends.append(row)
    return totals


def _is_sum_of(total_row: list[RawCell], records: list[list[RawCell]]) -> bool:
    """Return whether every cell of `total_row`, except its label, is the sum of its column."""
    indexes = [index for index, cell in enumerate(total_row) if classify_cell(cell)]
    indexes = [i for i in indexes if i != indexes[0] or classify_cell(total_row[i]) != "text"]

    def is_sum(index: int, decimal_mark: str) -> bool:
        expected_total = parse_number(total_row[index], decimal_mark)
        parsed_numbers = (
            parse_number(row[index], decimal_mark) for row in records if index < len(row)
        )
        return bool(
            expected_total
            and abs(sum(addend[0] for addend in parsed_numbers if addend) - expected_total[0])
            < 0.011
        )

    return any(
        indexes and all(is_sum(i, decimal_separator) for i in indexes)
        for decimal_separator in DECIMAL_MARKS
    )
