"""Extracts a page's text as positioned spans."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import pypdfium2
import pypdfium2.raw as pdfium

LINE_END_HYPHEN = "\ufffe"  # As PDFium marks it.
MAX_PROSE_ADVANCE = 0.52  # The mean width of a character, relative to its height.
_WORD_PATTERN = re.compile(r"[^\s\ufffe]+\ufffe?|\ufffe")
_LEADER_PATTERN = re.compile(r"\.(?: ?\.){4,}")  # The dots between a label and its value.
# A query per word would be most of the parsing time, so a run of prose is a single span.
_PHRASE_PATTERN = re.compile(r"[A-Za-z]+(?: [A-Za-z]+,?){4,}(?= [a-z])|[^\s\ufffe]+\ufffe?|\ufffe")
# Characters inside a word that may be raised although its first and last are not.
_INNER_SUPERSCRIPT_PATTERN = re.compile(r"(?<=[^\W\d])\d|[\d)](?=[^\w\s]+$)")

type Box = tuple[float, float, float, float]  # Left, bottom, right, top.


@dataclass(slots=True)
class Span:
    """Text on one baseline. Coordinates are in points; y increases upwards."""

    text: str
    left: float
    right: float
    baseline: float
    height: float
    has_leading_space: bool = True


class PageText:
    """A page's characters, in coordinates rotated so that most of the text is upright."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self.text_page = page.get_textpage()
        self.handle = self.text_page.raw
        self.text = _LEADER_PATTERN.sub(lambda match: " " * len(match[0]), self._read_characters())
        indexes = range(0, len(self.text), len(self.text) // 15 + 1)
        angles = Counter(
            round(pdfium.FPDFText_GetCharAngle(self.handle, index) / (math.pi / 2)) % 4
            for index in indexes
            if not self.text[index].isspace()
        )
        self.quarter_turns = angles.most_common(1)[0][0] if angles else 0
        self.x, self.y, self.rect = ctypes.c_double(), ctypes.c_double(), pdfium.FS_RECTF()

    def _read_characters(self) -> str:
        """Return a string whose indexes are PDFium's character indexes."""
        count = self.text_page.count_chars()
        if len(text := str(self.text_page.get_text_range())) == count:
            return text
        # That text omits control characters, and joins surrogate pairs.
        codes = (pdfium.FPDFText_GetUnicode(self.handle, index) for index in range(count))
        text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
        return text.replace("\x02", LINE_END_HYPHEN)

    def rotate_box(self, left: float, bottom: float, right: float, top: float) -> Box:
        for _ in range(self.quarter_turns):
            left, bottom, right, top = -top, left, -bottom, right
        return left, bottom, right, top

    def get_origin(self, index: int) -> tuple[float, float]:
        pdfium.FPDFText_GetCharOrigin(self.handle, index, self.x, self.y)
        x, y = self.x.value, self.y.value
        return self.rotate_box(x, y, x, y)[:2] if self.quarter_turns else (x, y)

    def build_span(self, start: int, end: int) -> Span:
        left, baseline = self.get_origin(start)
        pdfium.FPDFText_GetLooseCharBox(self.handle, end - 1, rect := self.rect)
        last_left, bottom, right, top = self.rotate_box(
            rect.left, rect.bottom, rect.right, rect.top
        )
        if right < left:  # Right-to-left text.
            left, right = last_left, left + right - last_left
        has_leading_space = self.text[start - 1 : start] == " "
        height = max(top - bottom, 1.0)
        return Span(self.text[start:end], left, right, baseline, height, has_leading_space)

    def extract_spans(self, *, should_split_words: bool) -> list[Span]:
        """Return the spans in content order."""
        spans: list[Span] = []
        for match in (_WORD_PATTERN if should_split_words else _PHRASE_PATTERN).finditer(self.text):
            span = self.build_span(*match.span())
            if " " not in span.text:
                spans += self._split_at_baseline_shifts(span, *match.span())
            elif span.right - span.left < MAX_PROSE_ADVANCE * span.height * len(span.text):
                spans.append(span)
            else:  # It may contain the gaps between table cells.
                words = _WORD_PATTERN.finditer(self.text, *match.span())
                spans += (self.build_span(*word.span()) for word in words)
        return spans

    def _split_at_baseline_shifts(self, span: Span, start: int, end: int) -> Iterator[Span]:
        shift = abs(self.get_origin(end - 1)[1] - span.baseline)
        for match in () if span.text.isalpha() else _INNER_SUPERSCRIPT_PATTERN.finditer(span.text):
            shift = max(shift, abs(self.get_origin(start + match.start())[1] - span.baseline))
        is_vertical = shift > span.right - span.left
        if shift < 0.15 * span.height or is_vertical:
            yield span
            return
        for _, group in groupby(range(start, end), lambda index: round(self.get_origin(index)[1])):
            group_indexes = list(group)
            yield self.build_span(group_indexes[0], group_indexes[-1] + 1)
