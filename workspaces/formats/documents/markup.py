"""The Markdown that all readers emit for tables, links, superscripts and page headings."""

import re
from collections.abc import Iterable, Sequence

MAX_SPAN = 1000  # The limit of `colspan` in HTML.
MAX_REPEATED_CELL_CHARACTERS = 200
CHECKED_BOX, UNCHECKED_BOX = "☒", "☐"
# Unicode noncharacters, which carry a text's position through parsers that discard formatting.
SUPERSCRIPT_START, SUBSCRIPT_START, SCRIPT_END = "\ufdd0", "\ufdd1", "\ufdd2"
SECTION_BREAK = "\ufdd3"
_SCRIPT_MARKER_PATTERN = re.compile("[\ufdd0-\ufdd2]")
_SCRIPT_RANGE_PATTERN = re.compile(
    r"([\ufdd0\ufdd1])[^\ufdd0-\ufdd2]*\ufdd2(?:\1[^\ufdd0-\ufdd2]*\ufdd2)*"
)
_SECTION_HEADING_PATTERN = re.compile(r"^(?=## (?:Page \d|Slide \d|Sheet ))", re.MULTILINE)
_UNESCAPED_PIPE_PATTERN = re.compile(r"(?<!\\)\|")
# Ordinal suffixes and symbols that are raised only by typographic convention.
_TYPOGRAPHIC_SUPERSCRIPT_PATTERN = re.compile(r"st|nd|rd|th|er|re|ème|[ºª°®™©*†‡§.,\s]*")
_SINGLE_TERM_PATTERN = re.compile(r"[-−–+]?\w+([.,]\w+)*|\(.*\)|\[.*\].*")


def join_blocks(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block.strip())


def escape_section_headings(text: str) -> str:
    """Escape the lines of `text` that would pass for a page, slide or sheet heading."""
    return _SECTION_HEADING_PATTERN.sub(r"\\", "\n".join(text.splitlines()))


def join_sections(sections: Iterable[tuple[str, str]]) -> str:
    """Join (heading, text) pairs, such as ("Page 1", text). Only these headings stay unescaped."""
    return "\n\n".join(
        f"## {' '.join(heading.split())}\n\n{escape_section_headings(text)}".rstrip()
        for heading, text in sections
    )


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a pipe table whose header is the first row. Empty rows and columns are omitted."""
    cell_rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    cell_rows = [row for row in cell_rows if any(row)]
    indexes = sorted({index for row in cell_rows for index, cell in enumerate(row) if cell})
    lines = [
        _format_row(row[index] if index < len(row) else "" for index in indexes)
        for row in cell_rows
    ]
    return "\n".join([*lines[:1], _format_row("---" for _ in indexes), *lines[1:]]) if lines else ""


def _format_row(cells: Iterable[str]) -> str:
    escaped_cells = (_UNESCAPED_PIPE_PATTERN.sub(r"\\|", cell) for cell in cells)
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in escaped_cells)


def repeat_merged_cell(text: str) -> str:
    """Return the text for each further row that a merged cell spans. Long text is not repeated."""
    return text if len(text) <= MAX_REPEATED_CELL_CHARACTERS else ""


def expand_spans(rows: Iterable[Iterable[tuple[str, int, int]]]) -> list[list[str]]:
    """Convert rows of (text, column span, row span) to a grid with one item per column."""
    grid = []
    open_spans: dict[int, tuple[str, int]] = {}  # Column index: text and last row index.
    for row_index, cells in enumerate(rows):
        row = {index: text for index, (text, last) in open_spans.items() if last >= row_index}
        column_index = 0
        for text, column_span, row_span in cells:
            while column_index in row:
                column_index += 1
            for cell_text in [text] + [""] * (min(column_span, MAX_SPAN) - 1):
                row[column_index] = cell_text
                if row_span > 1:
                    last_row_index = row_index + row_span - 1
                    open_spans[column_index] = repeat_merged_cell(cell_text), last_row_index
                column_index += 1
        grid.append([row.get(index, "") for index in range(max(row, default=-1) + 1)])
    return grid


def format_superscript(text: str) -> str:
    """Mark `text` with a caret, so that 10⁶ does not read as 106."""
    if _TYPOGRAPHIC_SUPERSCRIPT_PATTERN.fullmatch(term := text.strip()):
        return text
    marked_term = f"^{term}" if _SINGLE_TERM_PATTERN.fullmatch(term) else f"^({term})"
    return text.replace(term, marked_term, 1)


def format_subscript(text: str, preceding_text: str) -> str:
    """Mark `text` only where it would extend a number, so that a search for CO2 matches."""
    return f"_{text}" if preceding_text[-1:].isdigit() and text[:1].isdigit() else text


def mark_superscript(text: str) -> str:
    return f"{SUPERSCRIPT_START}{text}{SCRIPT_END}"


def mark_subscript(text: str) -> str:
    return f"{SUBSCRIPT_START}{text}{SCRIPT_END}"


def resolve_scripts(text: str) -> str:
    """Format each marked range of `text`. Adjacent ranges of one kind count as one."""
    if SCRIPT_END not in text:
        return text

    def format_range(match: re.Match[str]) -> str:
        term = _SCRIPT_MARKER_PATTERN.sub("", match[0])
        if match[1] == SUBSCRIPT_START:
            return format_subscript(term, match.string[max(0, match.start() - 1) : match.start()])
        return term if term.startswith("[^") else format_superscript(term)

    return _SCRIPT_MARKER_PATTERN.sub("", _SCRIPT_RANGE_PATTERN.sub(format_range, text))


def escape_url(url: str) -> str:
    return url.strip().replace(" ", "%20").replace("(", "%28").replace(")", "%29")


def format_link(text: str, url: str) -> str:
    label = text.strip()
    if not url or url.startswith("#") or label in (url, url.removeprefix("mailto:")):
        return text
    return text.replace(label, f"[{label}]({escape_url(url)})", 1) if label else text


def format_checkbox(is_checked: bool) -> str:
    return CHECKED_BOX if is_checked else UNCHECKED_BOX


def format_comment(author: str, text: str) -> str:
    label = f"Comment by {author}" if author else "Comment"
    return f"[{label}: {' '.join(text.split())}]"


def format_image(description: str) -> str:
    return f"[Image: {' '.join(description.split())}]" if description.strip() else ""
