"""Groups spans into lines and table rows.

The spans keep their content order, which is the reading order in most PDFs, those with several
text columns included. Distances are relative to the text's height.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise, takewhile

from workspaces.formats.documents import markup
from workspaces.formats.documents.pdf.spans import Span
from workspaces.formats.documents.pdf.tables import Cell, Row, build_grid, is_numeric

MIN_CELL_GAP, MIN_NUMBER_GAP, MIN_SENTENCE_GAP = 0.8, 0.62, 1.3
MAX_JUSTIFIED_GAP = 2.0
BASELINE_TOLERANCE = 0.3
MAX_LINE_SPACING = 1.5
MAX_CELL_LINES = 8
MIN_PROSE_CHARACTERS = 25
MAX_CAPTION_ROWS = 2  # Consecutive rows with a single cell, inside a table.
_LIST_MARKER_PATTERN = re.compile(r"[^\w\s$€£¥☒☐]|o|\(\w{1,4}\)|\w{1,2}[.)]|\d+(\.\d+)+\.")


def format_page(spans: list[Span]) -> str:
    rows = [row for group in _group_rows(join_spans(spans)) for row in _split_by_baseline(group)]
    parts: list[str] = []
    previous_line: Span | None = None
    for block in _group_blocks(rows):
        if grid := build_grid(block):
            parts.append(f"\n{markup.format_table(grid)}\n")
            previous_line = None
            continue
        for line in (line for row in block for cell in row for line in cell):
            distance = abs(previous_line.baseline - line.baseline) if previous_line else None
            if distance is not None and distance < BASELINE_TOLERANCE * line.height:
                parts[-1] += f" {line.text}"
            else:
                starts_paragraph = distance and distance > MAX_LINE_SPACING * line.height
                parts.append(f"\n{line.text}" if starts_paragraph else line.text)
            previous_line = line
    return "\n".join(parts).strip()


def join_spans(spans: list[Span]) -> list[Span]:
    """Join adjacent spans into lines. A wide gap, as between table cells, ends a line."""
    lines: list[Span] = []
    gaps = [0.0, 0.0, *(right.left - left.right for left, right in pairwise(spans)), 0.0]
    for index, span in enumerate(spans):
        # Justified text stretches all the spaces of a line alike.
        previous_gap, gap, next_gap = gaps[index : index + 3]
        is_justified = min(abs(gap - previous_gap), abs(gap - next_gap)) < 0.15 * gap
        if not lines or not _is_continuation(line := lines[-1], span, is_justified):
            lines.append(span)
            continue
        rise, gap = span.baseline - line.baseline, span.left - line.right
        height = min(line.height, span.height)
        has_space = gap > 0.2 * height or span.has_leading_space
        if rise > 0.2 * height and (span.height < 0.92 * line.height or not has_space):
            line.text += " " * (gap > 0.2 * height) + markup.mark_superscript(span.text)
        elif rise < -0.2 * height and line.height < 0.92 * span.height and len(line.text) < 5:
            line.text = f"{markup.mark_superscript(line.text)} {span.text}"  # A footnote.
            line.baseline, line.height = span.baseline, span.height
        elif rise < -0.1 * height and span.height < 0.92 * line.height and not has_space:
            line.text += markup.format_subscript(span.text, line.text.rstrip(markup.SCRIPT_END))
        else:
            line.text += f" {span.text}" if has_space else span.text
            if abs(rise) < 0.1 * height:  # A symbol font can report any height.
                line.baseline = span.baseline  # It drifts in the text layer of a skewed scan.
                line.height = span.height if span.text[-1].isalnum() else line.height
        line.left, line.right = min(line.left, span.left), max(line.right, span.right)
    for line in lines:
        line.text = markup.resolve_scripts(line.text)
    return lines


def _is_continuation(line: Span, span: Span, is_justified: bool) -> bool:
    height = min(line.height, span.height)
    if abs(span.baseline - line.baseline) > 0.6 * min(max(line.height, span.height), 2 * height):
        return False
    gap = max(span.left - line.right, line.left - span.right) / height
    if gap < MIN_NUMBER_GAP:
        return span.text != "$" or not is_numeric(line.text)
    if span.text in (")", "%", ")%"):
        return True
    if line.text == "$" or (_LIST_MARKER_PATTERN.fullmatch(line.text) and span.text[0].isalpha()):
        if line.text == "$" and is_numeric(span.text):
            line.left = line.right = span.left  # The column is that of the number.
            span.has_leading_space = False
            return True
        return gap < 4
    if is_numeric(line.text) and is_numeric(span.text):
        return False
    if is_justified and (span.text[0].islower() or line.text.rpartition(" ")[2].islower()):
        return gap < MAX_JUSTIFIED_GAP
    follows_punctuation = line.text[-1] in ".,:;?!" and span.text[0].isalpha()
    return gap < (MIN_SENTENCE_GAP if follows_punctuation else MIN_CELL_GAP)


def _group_rows(lines: list[Span]) -> list[Row]:
    """A step to the right starts a cell. A step down starts a row, or continues a wrapped cell."""
    rows: list[Row] = []
    for line, next_line in zip(lines, [*lines[1:], None], strict=False):
        if rows and _is_next_cell(rows[-1][-1], line):
            wrapped_lines = _find_first_cell(rows, line) if len(rows[-1]) == 1 else []
            row_lines = wrapped_lines or [item for cell in rows[-1] for item in cell]
            overhang = line.baseline - max(item.baseline for item in row_lines)
            if overhang < MAX_CELL_LINES / 2 * line.height and not _is_text_column(row_lines):
                if wrapped_lines:
                    rows[-len(wrapped_lines) :] = [[wrapped_lines]]
                rows[-1].append([line])
                continue
        elif rows and _is_wrapped_line(rows[-1], line, next_line):
            rows[-1][-1].append(line)
            continue
        rows.append([[line]])
    return rows


def _is_next_cell(cell: Cell, line: Span) -> bool:
    is_below = line.baseline < cell[-1].baseline - BASELINE_TOLERANCE * line.height
    return not is_below and all(item.right <= line.left for item in cell)


def _find_first_cell(rows: list[Row], second_cell_line: Span) -> Cell:
    """Return the last lines of `rows` that are beside `second_cell_line`, from top to bottom."""
    tolerance = BASELINE_TOLERANCE * second_cell_line.height
    bottom = rows[-1][0][0].baseline

    def find_lines_below(top: float) -> Cell:
        def is_in_cell(row: Row) -> bool:
            line = row[0][0]
            is_beside = bottom <= line.baseline <= top + tolerance
            return len(row) == 1 and is_beside and line.right <= second_cell_line.left

        return [row[0][0] for row in takewhile(is_in_cell, reversed(rows))][::-1]

    lines = find_lines_below(second_cell_line.baseline)
    is_centered = bool(lines) and second_cell_line.baseline - lines[0].baseline > tolerance
    return find_lines_below(2 * second_cell_line.baseline - bottom) if is_centered else lines


def _is_text_column(lines: list[Span]) -> bool:
    character_count = sum(len(line.text) for line in lines)
    return len(lines) > MAX_CELL_LINES and character_count > MIN_PROSE_CHARACTERS * len(lines)


def _is_wrapped_line(row: Row, line: Span, next_line: Span | None) -> bool:
    if len(row) < 2 or line.left < max(item.right for item in row[-2]):
        return False
    previous_line = row[-1][-1]
    tolerance = BASELINE_TOLERANCE * line.height
    if row[0][-1].baseline - tolerance < line.baseline < previous_line.baseline - tolerance:
        return True  # It is beside the first cell.
    if not 0 < previous_line.baseline - line.baseline < MAX_LINE_SPACING * line.height:
        return False
    if next_line is None or next_line.baseline > line.baseline + tolerance:
        return True
    is_in_column = line.left < previous_line.right and previous_line.left < line.right
    return is_in_column and not _is_next_cell([line], next_line)


def _split_by_baseline(row: Row) -> Iterator[Row]:
    """Split `row` if its cells are whole columns: some tables are drawn column by column."""
    has_number_column = any(sum(is_numeric(line.text) for line in cell) > 1 for cell in row)
    has_spaced_lines = any(
        upper_line.baseline - lower_line.baseline > MAX_LINE_SPACING * lower_line.height
        for cell in row[1:]
        for upper_line, lower_line in pairwise(cell)
    )
    if not (has_number_column or has_spaced_lines) or any(map(_is_text_column, row)):
        yield row
        return
    lines = sorted((line for cell in row for line in cell), key=lambda line: -line.baseline)
    for index in range(1, len(lines)):
        if lines[index - 1].baseline - lines[index].baseline < lines[index].height / 3:
            lines[index] = replace(lines[index], baseline=lines[index - 1].baseline)
    for _, group in groupby(lines, lambda line: line.baseline):
        yield [[line] for line in sorted(group, key=lambda line: line.left)]


def _group_blocks(rows: list[Row]) -> Iterator[list[Row]]:
    """Yield runs of rows that may be a table, and the runs of plain lines between them."""
    start = 0
    last_index: int | None = None  # Of the current table's last row with several cells.
    for index, row in enumerate(rows):
        if len(row) < 2:
            continue
        if last_index is None or not _is_same_table(rows[last_index : index + 1]):
            if last_index is not None:
                yield rows[start : last_index + 1]
                start = last_index + 1
            yield rows[start:index]
            start = index
        last_index = index
    end = start if last_index is None else last_index + 1
    yield rows[start:end]
    yield rows[end:]


def _is_same_table(rows: list[Row]) -> bool:
    """Only the first and last of `rows` have several cells."""
    upper_row, *caption_rows, lower_row = rows
    first_line = lower_row[0][0]
    distance = min(cell[-1].baseline for cell in upper_row) - first_line.baseline
    if len(caption_rows) > MAX_CAPTION_ROWS or not 0 < distance < 3 * first_line.height * len(rows):
        return False
    # A line across the columns is a paragraph between two tables.
    left, right = first_line.right, lower_row[-1][0].left
    return not any(row[0][0].left < left and row[0][0].right > right for row in caption_rows)
