"""Parses a CSV file into a grid, and detects its separator."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from workspaces.core.text import decode_text
from workspaces.formats.sheets.grid import SAMPLE_ROW_COUNT, Grid, collect_nonempty_rows
from workspaces.formats.sheets.types import MAX_BYTES, RawCell
from workspaces.formats.subprocess_runner import FileParseError

SEPARATORS = ",;\t|"
# The escapes with which exports disable a formula or preserve an id's leading zeros.
_CELL_ESCAPE_PATTERN = re.compile(r"""^'(?=[\s']*[-+=@]|0\d+$)|^="(\d+)"$""")
_DOCUMENT_START_PATTERN = re.compile(r"\s*(%PDF-|<!doctype|<html|<\?xml)", re.IGNORECASE)


def read_csv(data: bytes, encoding: str | None) -> Grid:
    text, encoding = (
        (data.decode(encoding, "replace").lstrip("\ufeff"), encoding)
        if encoding
        else decode_text(data)
    )
    if (
        not encoding
        or text.count("\x00") > 1 + len(text) // 1000
        or _DOCUMENT_START_PATTERN.match(text)
    ):
        raise FileParseError(
            "This is no workbook and no CSV file, or its encoding needs to be set."
        )
    csv.field_size_limit(MAX_BYTES)
    if not text.strip(f" \r\n{SEPARATORS}"):
        return Grid({})
    if separator_match := re.match(r'"?sep=([^"\r\n])"?(?=[\r\n])', text, re.IGNORECASE):
        text, separator = text[separator_match.end() :], separator_match[1]
    else:
        sample = text[:200_000]
        separator = max(SEPARATORS, key=lambda candidate: _score_separator(sample, candidate))
    rows = _parse_rows(text, separator, has_quotes=_has_quoting(text, separator))
    return Grid(collect_nonempty_rows(rows), separator, encoding)


def _has_quoting(text: str, separator: str) -> bool:
    """In a tab-separated file, a quotation mark is often a literal inch sign."""
    try:
        if separator == "\t" and '"' in text:
            deque(csv.reader(io.StringIO(text, newline=""), delimiter="\t", strict=True), 0)
    except csv.Error:
        return False
    return True


def _parse_rows(text: str, separator: str, *, has_quotes: bool = True) -> Iterator[list[RawCell]]:
    # The last line is a sentinel, which an unclosed quote consumes.
    lines = io.StringIO(f"{text}\n\ufffe", newline="")
    quote = '"' if has_quotes else None
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote)
    for number, row in enumerate(rows, 1):
        if row and row[-1].endswith("\ufffe"):
            if row != ["\ufffe"]:
                raise FileParseError(f"Row {number} opens a quotation mark that is never closed.")
            return
        cells = (
            _CELL_ESCAPE_PATTERN.sub(r"\1", cell) if cell[:1] in "'=" else cell for cell in row
        )
        yield [cell.strip() for cell in cells]


def _score_separator(sample: str, separator: str) -> tuple[int, int]:
    """Return the count and width of the largest set of equally wide rows that has a header."""
    rows: list[list[RawCell]] = []
    with suppress(FileParseError):  # The sample may end inside a quoted cell.
        rows.extend(islice(filter(any, _parse_rows(sample, separator)), SAMPLE_ROW_COUNT))
    if separator == "," and _is_single_column(sample):
        return 0, -1
    row_counts_by_width = Counter(len(row) for row in rows if len(row) > 1)
    scores = [
        (row_count, column_count)
        for column_count, row_count in row_counts_by_width.items()
        for first_row in [next(row for row in rows if len(row) == column_count)]
        # Decimal commas in a single column split every row but the header.
        if first_row is rows[0]
        or not str(first_row[-1]).isdigit()
        or not str(first_row[0])[-1:].isdigit()
    ]
    # For a single column, prefer a separator that does not occur in the sample.
    return max(scores, default=(0, separator not in sample))


def _is_single_column(sample: str) -> bool:
    """Return whether `sample` is one column of text whose commas are punctuation."""
    heading, _, remaining_text = sample.strip().partition("\n")
    has_plain_heading = "," not in heading and remaining_text[:1] not in "\r\n"
    return has_plain_heading and not re.search(r",\S|, [-\d]", remaining_text)
