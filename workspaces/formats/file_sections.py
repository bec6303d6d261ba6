"""Divides a file's text into sections: its pages or slides, or else parts of a limited length."""

import re
from bisect import bisect_right
from typing import NamedTuple

PDF_MEDIA_TYPE = "application/pdf"
MAX_PART_CHARACTERS = 20_000
PAGE_MARKER_PATTERN = re.compile(r"^## (?:Page|Slide) (\d{1,6})$\n*", re.MULTILINE)


class Section(NamedTuple):
    number: int  # From 1.
    start: int
    end: int


def find_pages(text: str) -> list[Section]:
    """Return the pages of `text`, without their markers."""
    markers = list(PAGE_MARKER_PATTERN.finditer(text))
    end_indexes = [*(marker.start() for marker in markers[1:]), len(text)]
    return [
        Section(int(marker[1]), marker.end() if index or not marker.start() else 0, end_index)
        for index, (marker, end_index) in enumerate(zip(markers, end_indexes, strict=False))
    ]


def split_into_parts(text: str) -> list[Section]:
    """Return at least one part. Each ends at a line break, unless the line is very long."""
    parts: list[Section] = []
    start_index = 0
    while (max_index := start_index + MAX_PART_CHARACTERS) < len(text):
        end_index = text.rfind("\n", max_index - MAX_PART_CHARACTERS // 4, max_index) + 1
        parts.append(Section(len(parts) + 1, start_index, end_index or max_index))
        start_index = parts[-1].end
    return [*parts, Section(len(parts) + 1, start_index, len(text))]


def find_section_at(sections: list[Section], offset: int) -> Section:
    """Return the first of `sections` that ends after `offset`, or else the last."""
    index = bisect_right(sections, offset, key=lambda section: section.end)
    return sections[min(index, len(sections) - 1)]
