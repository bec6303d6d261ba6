"""Splits a text into passages, at boundaries that an edit elsewhere in the text does not move."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple
from zlib import crc32

from workspaces.formats.file_sections import PAGE_MARKER_PATTERN

MIN_CHARACTERS, MAX_CHARACTERS = 600, 1200
MAX_HEADING_CHARACTERS = 200
MAX_TITLE_LINES, MAX_TITLE_LINE_CHARACTERS = 4, 80
# Matches a fenced code block too, so that a comment in it is not taken for a heading.
_HEADING_PATTERN = re.compile(r"^```(?s:.*?)(?:^```|\Z)|^(#{1,6}) +(.+)", re.MULTILINE)
# In order of preference: a paragraph, a sentence that ends a line, a sentence, a line, a word.
_BOUNDARY_PATTERNS = [
    re.compile(pattern)
    for pattern in (r"\n\s*\n", r"[.!?:。।؟] *\n", r"[.!?।؟] |[。!?]", r"\n", r"\s|[,、]")
]


class Segment(NamedTuple):
    text: str
    heading: str = ""  # The headings above `text`, outermost first.
    page: int | None = None


def split_text(text: str, *, is_paged: bool = False) -> Iterator[Segment]:
    """No segment spans two pages. If `is_paged`, a line such as `## Page 3` starts each page."""
    preamble, *parts = PAGE_MARKER_PATTERN.split(text) if is_paged else [text]
    pages = [(None, preamble), *zip(map(int, parts[::2]), parts[1::2], strict=True)]
    for page, page_text in pages:
        page_title = _get_page_title(page_text) if page else ""
        for heading, section_text in _split_sections(page_text):
            for part in _split_section(section_text):
                yield Segment(part, heading or page_title, page)


def _get_page_title(text: str) -> str:
    """A PDF marks no headings, but a page's first short lines usually are one."""
    lines = map(str.strip, text.lstrip().split("\n", 2 * MAX_TITLE_LINES)[: 2 * MAX_TITLE_LINES])
    title_lines = takewhile(
        lambda line: len(line) <= MAX_TITLE_LINE_CHARACTERS, filter(None, lines)
    )
    return " ".join(islice(title_lines, MAX_TITLE_LINES))[:MAX_HEADING_CHARACTERS]


def _split_sections(text: str) -> Iterator[tuple[str, str]]:
    """Yield (heading, text) pairs. A short section is joined to the next one."""
    headings: dict[int, str] = {}
    section_heading, start_index = "", 0
    for match in _HEADING_PATTERN.finditer(text):
        if not match[1]:
            continue
        level = len(match[1])
        headings = {depth: title for depth, title in headings.items() if depth < level}
        headings[level] = match[2].strip()[:MAX_HEADING_CHARACTERS]
        if match.start() - start_index >= MIN_CHARACTERS // 3:
            yield section_heading, text[start_index : match.start()]
            start_index = match.start()
        section_heading = " › ".join(headings.values())[-MAX_HEADING_CHARACTERS:]
    yield section_heading, text[start_index:]


def _split_section(text: str) -> Iterator[str]:
    start_index = 0
    while start_index < len(text):
        end_index = _find_boundary(text, start_index)
        if part := text[start_index:end_index].strip():
            yield part
        start_index = end_index


def _find_boundary(text: str, start_index: int) -> int:
    """Choose by the hash of the following text, so that the boundaries realign after an edit."""
    if len(text) - start_index <= MAX_CHARACTERS:
        return len(text)
    max_index = min(start_index + MAX_CHARACTERS, len(text) - MIN_CHARACTERS // 2)
    for pattern in _BOUNDARY_PATTERNS:
        matches = pattern.finditer(text, start_index + MIN_CHARACTERS, max_index)
        if indexes := [match.end() for match in matches]:
            return min(indexes, key=lambda index: crc32(text[index : index + 32].encode()))
    return max_index
