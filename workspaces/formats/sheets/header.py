"""Detects the header rows of a grid. The default is the first plausible row."""

import re
from collections import Counter
from itertools import islice, pairwise, zip_longest

from workspaces.formats.cells import format_cell, normalize_name
from workspaces.formats.sheets.notations import DECIMAL_MARKS, NULL_VALUES, parse_date, parse_number
from workspaces.formats.sheets.types import RawCell, Rows

MAX_SCANNED_ROWS = 30
_CELL_KIND_PATTERN = re.compile(
    r"(?P<year>(19|20)\d\d)|(?P<number>\d+)|(?P<code>[\W\d]*\d[\W\d]*)"
    r"|(?P<address>\S+@\S+|https?://\S+)|(?P<boolean>(?i:true|false))"
)


def count_nonempty(row: list[RawCell]) -> int:
    return len(row) - row.count("")


def classify_cell(cell: RawCell) -> str:
    """Return `text`, `date` or a group name of `_CELL_KIND_PATTERN`, or "" for an empty cell."""
    if (text := format_cell(cell)).lower() in NULL_VALUES:
        return ""
    match = _CELL_KIND_PATTERN.fullmatch(text)
    kind = "date" if parse_date(text) else match and match.lastgroup
    if kind in (None, "code") and any(
        parse_number(text, decimal_mark) for decimal_mark in DECIMAL_MARKS
    ):
        return "number"
    return kind or "text"


def classify_columns(rows: Rows, header_row_number: int) -> list[str]:
    """Return each column's most frequent cell kind in the first rows after `header_row_number`."""
    sample = islice(
        (row for number, row in rows.items() if number > header_row_number), MAX_SCANNED_ROWS
    )
    columns = zip_longest(*sample, fillvalue="")
    kind_counters = (Counter(filter(None, map(classify_cell, cells))) for cells in columns)
    return [
        max(kind_counter, key=kind_counter.__getitem__, default="")
        for kind_counter in kind_counters
    ]


def find_header(rows: Rows, known_names: set[str]) -> tuple[int, int]:
    """Return the number of the header's first row and its row count: 0 (no header), 1 or 2."""
    top_rows = dict(islice(rows.items(), MAX_SCANNED_ROWS))
    number = _skip_preamble(top_rows)
    for upper_row in (number - 1, number):
        if _is_grouped(rows.get(upper_row, []), rows.get(upper_row + 1, [])):
            return upper_row, 2
    # The row is a record if a cell has its column's non-text kind, and no such column has text.
    column_kinds = classify_columns(rows, number)
    kinds = list(zip(map(classify_cell, top_rows[number]), column_kinds, strict=False))
    typed_kinds = {kind for cell_kind, kind in kinds if cell_kind == "text"} - {"", "text"}
    has_typed_cell = any(cell_kind == kind not in ("", "text") for cell_kind, kind in kinds)
    is_record = has_typed_cell and not typed_kinds
    is_record |= kinds[:1] == [("date", "date")]  # No column of dates is named by a date.
    names = {normalize_name(format_cell(cell)) for cell in top_rows[number]}
    if not is_record or known_names & names:
        return number, 1
    # Without a header, a row with one cell is a record too, unless it is apart or of another kind.
    adjacent_numbers = (row_number for row_number in top_rows if row_number + 1 in top_rows)
    single_row_headers = (
        row_number
        for row_number in adjacent_numbers
        if classify_cell(top_rows[row_number][0]) == column_kinds[0]
    )
    return min(
        [
            number,
            *single_row_headers,
            *(row_number for row_number in top_rows if count_nonempty(top_rows[row_number]) > 1),
        ]
    ), 0


def join_names(upper_row: list[RawCell], lower_row: list[RawCell]) -> list[RawCell]:
    """Prefix each name in `lower_row` with the name in `upper_row` that spans its column."""
    groups = upper_row[:1]
    for cell in upper_row[1:]:
        groups.append(groups[-1] if cell == "" else cell)
    return [
        upper_name
        if name in ("", upper_name)
        else f"{format_cell(group)} {format_cell(name)}".strip()
        for upper_name, group, name in zip_longest(upper_row, groups, lower_row, fillvalue="")
    ]


def _has_only_labels(row: list[RawCell]) -> bool:
    return set(map(classify_cell, row)) <= {"", "text", "year"}


def _has_values(row: list[RawCell]) -> bool:
    return not _has_only_labels(row) or str(row[0]).endswith(":")


def _count_columns(row: list[RawCell]) -> int:
    """Count the filled cells, and the empty first cell of a header."""
    return count_nonempty(row) + (row[0] == "" != row[-1])


def _skip_preamble(top_rows: Rows) -> int:
    """Return the number of the first row that is neither a title nor metadata."""
    column_count = sorted(map(count_nonempty, top_rows.values()))[len(top_rows) * 3 // 4]
    # A title fills half of the width at most. So may a header whose first cell is empty.
    title_rows = {
        row_number
        for row_number, row in top_rows.items()
        if 2 * count_nonempty(row) <= column_count
    }
    wide_rows = [
        row_number
        for row_number, row in top_rows.items()
        if row_number not in title_rows or row[0] == "" != row[-1]
    ]
    # Above columns of only text, nothing shows that a row of several labels is not the header.
    previous_row = top_rows.get(wide_rows[0] - 1, [])
    is_label_row = count_nonempty(previous_row) > 1 and not _has_values(previous_row)
    if is_label_row and set(classify_columns(top_rows, wide_rows[0])) <= {"", "text"}:
        return wide_rows[0] - 1
    has_values = _has_values(top_rows[wide_rows[0]])
    for index, number in enumerate(wide_rows):
        # Metadata has two of three signals: it is narrower, is separated, and holds values.
        is_narrower = all(
            _count_columns(top_rows[row_number]) < column_count for row_number in wide_rows[:index]
        )
        is_separated = number - 1 not in top_rows and number + 1 in top_rows
        signal_count = (
            is_narrower + is_separated + (has_values and (is_narrower or column_count == 2))
        )
        row = top_rows[number]
        if signal_count >= 2 and count_nonempty(row) >= column_count and _has_only_labels(row):
            return number
    return wide_rows[0]


def _is_grouped(upper_row: list[RawCell], lower_row: list[RawCell]) -> bool:
    """Return whether `upper_row` names groups of the columns that `lower_row` names."""
    # Some programs repeat a group's name instead of merging its cells.
    upper_row = [
        "" if cell == previous_cell else cell for previous_cell, cell in pairwise(["", *upper_row])
    ]
    pairs = [pair for pair in zip_longest(upper_row, lower_row, fillvalue="") if pair != ("", "")]
    names = [name for name in join_names(upper_row, lower_row) if name != ""]
    # A column's name is single if only one row has it. Otherwise its group has another column.
    single_name_flags = ["" in pair or pair[0] == pair[1] for pair in pairs]
    is_spanning = [previous_row == "" for previous_row, _ in pairs[1:]] + [False]
    return (
        min(count_nonempty(upper_row), count_nonempty(lower_row)) > 1
        and _has_only_labels(lower_row)
        and len(set(names)) == len(names)
        and any(is_spanning)
        and all(map(max, single_name_flags, is_spanning, strict=True))
        and (single_name_flags[0] or len(set(lower_row) - {""}) < count_nonempty(lower_row))
    )
