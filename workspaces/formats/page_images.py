"""Renders one page of a PDF as an image, with a passage highlighted."""

import io
import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from workspaces.core.text import UNSPACED_SCRIPTS
from workspaces.formats.subprocess_runner import FileParseError, run_in_subprocess

TIMEOUT_SECONDS = 20
LONG_SIDE_PIXELS = 1800
HIGHLIGHT_RGBA = (255, 205, 0, 80)
MAX_PAGE_CHARACTERS = 30_000  # Matching takes quadratic time at worst.
MIN_MATCH_WORDS, MAX_GAP_WORDS = 3, 2
_WORD_PATTERN = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\W_{UNSPACED_SCRIPTS}]+")


def render_page_image(data: bytes, page_number: int, passage_text: str) -> bytes:
    """Return a JPEG, rendered in a subprocess. Raise FileParseError if that fails."""
    return run_in_subprocess(
        f"{__name__}:draw_page",
        *(data, page_number, passage_text),
        result_type=bytes,
        timeout_seconds=TIMEOUT_SECONDS,
    )


def draw_page(data: bytes, page_number: int, passage_text: str) -> bytes:
    import pypdfium2
    from PIL import ImageDraw

    pdf = pypdfium2.PdfDocument(data)
    pdf.init_forms()
    if not 1 <= page_number <= len(pdf):
        raise FileParseError(f"This PDF has no page {page_number}.")
    page = pdf[page_number - 1]
    bitmap = page.render(scale=LONG_SIDE_PIXELS / max(page.get_size()))
    image, converter = bitmap.to_pil().convert("RGB"), bitmap.get_posconv(page)
    canvas = ImageDraw.Draw(image, "RGBA")
    for left, bottom, right, top in _find_passage_boxes(page.get_textpage(), passage_text):
        # On a rotated page, the corners swap.
        corners = converter.to_bitmap(left, bottom), converter.to_bitmap(right, top)
        (min_x, max_x), (min_y, max_y) = map(sorted, zip(*corners, strict=True))
        canvas.rectangle((min_x - 2, min_y - 3, max_x + 2, max_y + 3), fill=HIGHLIGHT_RGBA)
    image.save(output := io.BytesIO(), "JPEG", quality=85)
    return output.getvalue()


def _find_passage_boxes(text_page: Any, passage_text: str) -> Iterator[tuple[float, ...]]:
    """Match by words, since the stored text has markup and can be in another reading order."""
    from pypdfium2 import raw

    # Unlike that of `get_text_range`, this string has one character per character index.
    character_count = min(text_page.count_chars(), MAX_PAGE_CHARACTERS) if passage_text else 0
    page_text = "".join(
        chr(min(raw.FPDFText_GetUnicode(text_page, index), 0x10FFFF))
        for index in range(character_count)
    )
    word_matches = list(_WORD_PATTERN.finditer(page_text))
    page_words = [unicodedata.normalize("NFKC", match[0]) for match in word_matches]
    passage_words = [
        unicodedata.normalize("NFKC", word)
        for word in _WORD_PATTERN.findall(passage_text[:MAX_PAGE_CHARACTERS])
    ]
    matcher = SequenceMatcher(None, page_words, passage_words, autojunk=False)
    word_ranges: list[range] = []
    for word_index, _, word_count in matcher.get_matching_blocks()[:-1]:
        # Bridge a word that the reader rewrote, such as one with a footnote mark.
        is_adjacent = word_ranges and word_index - word_ranges[-1].stop <= MAX_GAP_WORDS
        first_index = word_ranges.pop().start if is_adjacent else word_index
        word_ranges.append(range(first_index, word_index + word_count))
    for word_range in word_ranges:
        if len(word_range) >= min(MIN_MATCH_WORDS, len(passage_words)):
            start_index = word_matches[word_range[0]].start()
            length = word_matches[word_range[-1]].end() - start_index
            yield from map(text_page.get_rect, range(text_page.count_rects(start_index, length)))
