"""Optical character recognition with Tesseract, an optional program."""

import functools
import io
import os
import shutil
import statistics
import subprocess
from typing import TYPE_CHECKING, NamedTuple

from workspaces.formats.documents.pdf.layout import MIN_PROSE_CHARACTERS, format_page, join_spans
from workspaces.formats.documents.pdf.spans import Span
from workspaces.formats.subprocess_runner import FileParseError

if TYPE_CHECKING:
    from PIL.Image import Image

PROGRAM = "tesseract"
ORIENTATION_MODEL = "osd"
ROTATED_PAGE_MODE, PAGE_MODE, SINGLE_BLOCK_MODE = "1", "3", "6"  # Values of --psm.
MIN_CONFIDENCE = 65  # Of 100.
MIN_COLUMN_LINES = 5
MAX_DEFAULT_LANGUAGES = 4  # Each language adds to the time per page.
MISSING_MESSAGE = "OCR is not installed on this server; `onnie doctor` explains how to add it."
PENDING_MESSAGE = "OCR continues in the background."


class _Word(NamedTuple):
    text: str
    left: int
    right: int
    bottom: int
    height: int
    confidence: float


def is_installed() -> bool:
    return shutil.which(PROGRAM) is not None


@functools.cache
def list_installed_models() -> list[str]:
    process = subprocess.run([PROGRAM, "--list-langs"], capture_output=True, text=True)
    return process.stdout.splitlines()[1:]


def get_languages() -> list[str]:
    """Return ONNIE_OCR_LANGUAGES or, by default, the installed languages if they are few."""
    if configured_languages := os.environ.get("ONNIE_OCR_LANGUAGES"):
        return configured_languages.replace("+", " ").replace(",", " ").split()
    languages = [name for name in list_installed_models() if name != ORIENTATION_MODEL]
    return languages if 0 < len(languages) <= MAX_DEFAULT_LANGUAGES else ["eng"]


def recognize_image(image: Image) -> str:
    """Return the text of `image`, with its tables, or "" if it has none."""
    image.convert("L").save(image_file := io.BytesIO(), "PPM")
    # Tesseract's page analysis would split a table into its columns, so rows are tried first.
    lines = _run_tesseract(image_file.getvalue(), SINGLE_BLOCK_MODE)
    if _is_legible(lines) and not _has_text_columns(lines):
        return format_page([span for words in lines for span in _convert_line(words)])
    has_orientation_model = ORIENTATION_MODEL in list_installed_models()
    lines = _run_tesseract(
        image_file.getvalue(), ROTATED_PAGE_MODE if has_orientation_model else PAGE_MODE
    )
    return "\n".join(
        " ".join(word.text for word in words) for words in lines if _is_legible([words])
    )


def _run_tesseract(image_data: bytes, segmentation_mode: str) -> list[list[_Word]]:
    """Return the words of each line."""
    command = [PROGRAM, "stdin", "stdout", "-l", "+".join(get_languages()), "--dpi", "300"]
    process = subprocess.run(
        [*command, "--psm", segmentation_mode, "-c", "tessedit_create_tsv=1"],
        input=image_data,
        capture_output=True,
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # Its threads are slower on a busy machine.
    )
    if process.returncode:
        raise FileParseError("OCR failed on this file. `onnie doctor` checks its installation.")
    lines: dict[tuple[str, ...], list[_Word]] = {}
    for row in process.stdout.decode(errors="replace").split("\n")[1:]:
        fields = row.split("\t")
        if text := "".join(fields[11:]).strip(" |"):  # A table's vertical rule reads as "|".
            left, top, width, height = map(int, fields[6:10])
            word = _Word(text, left, left + width, top + height, height, float(fields[10]))
            lines.setdefault(tuple(fields[2:5]), []).append(word)
    return list(lines.values())


def _is_legible(lines: list[list[_Word]]) -> bool:
    """A photo, or text that is upside down, yields words with low confidence."""
    words = [word for words in lines for word in words if len(word.text) > 1]
    return bool(words) and statistics.mean(word.confidence for word in words) >= MIN_CONFIDENCE


def _convert_line(words: list[_Word]) -> list[Span]:
    """All words get one baseline, because a scan is rarely straight."""
    baseline = -statistics.median(word.bottom for word in words)
    height = 1.4 * statistics.median_high(word.height for word in words)
    return [Span(word.text, word.left, word.right, baseline, height) for word in words]


def _has_text_columns(lines: list[list[_Word]]) -> bool:
    spans = (join_spans(_convert_line(words)) for words in lines)
    prose_counts = [sum(len(span.text) > MIN_PROSE_CHARACTERS for span in line) for line in spans]
    return sum(count > 1 for count in prose_counts) >= MIN_COLUMN_LINES
