"""Reads the pages of a PDF, by OCR where they have no usable text."""

import multiprocessing
import os
import re
import time
import unicodedata
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import groupby, repeat

import pypdfium2
import pypdfium2.raw as pdfium

from workspaces.formats.documents import ENCRYPTED_MESSAGE, Document, markup, ocr
from workspaces.formats.documents.pdf.annotations import extract_annotated_spans
from workspaces.formats.documents.pdf.hyphenation import join_hyphenated_words
from workspaces.formats.documents.pdf.layout import format_page
from workspaces.formats.documents.pdf.spans import PageText
from workspaces.formats.subprocess_runner import FileParseError

MAX_PAGES = 5000
MAX_WORKERS = 4
MIN_PAGES_PER_PROCESS = 16
MAX_STAMP_CHARACTERS = 200  # A scanned page can have a page number or a stamp as text.
MIN_OUTLINE_OBJECTS = 50  # Text that was converted to paths.
MAX_DOTS_PER_INCH, MAX_RENDER_PIXELS = 300, 3500
PLACEHOLDER = "(No text. It may be scanned.)"
_UNMAPPED_GLYPH_PATTERN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
_SYMBOLS = {0xF0B7: "•", 0xF0A7: "•", 0xF0FC: "✓", 0xF0FE: "☒", 0xF0FD: "☒", 0xF0A8: "☐"}
_SYMBOL_PATTERN = re.compile(f"[{''.join(map(chr, _SYMBOLS))}]")
# TeX's default fonts draw an accent as a glyph of its own, before the letter.
_DETACHED_ACCENT_PATTERN = re.compile("[¨´ˆ˜ˇ¸˚](?<![ \\d].)[aeiouyıncszrAEIOU]")
_COMBINING_ACCENTS = dict(zip("¨´ˆ˜ˇ¸˚", "\u0308\u0301\u0302\u0303\u030c\u0327\u030a", strict=True))

type PageContent = tuple[str, bool]  # The text, and whether the page needs OCR.


def read_pdf(data: bytes, ocr_seconds: int) -> Document:
    pdf = _open_pdf(data)
    if len(pdf) > MAX_PAGES:
        raise FileParseError(f"A PDF can have at most {MAX_PAGES:,} pages.")
    contents = _read_pages_in_parallel(data, len(pdf))
    texts = [text for text, _ in contents]
    document = Document("application/pdf")
    if unread_indexes := [index for index, (_, needs_ocr) in enumerate(contents) if needs_ocr]:
        if ocr.is_installed():
            recognized_texts = _recognize_pages(pdf, unread_indexes, ocr_seconds)
            for index, text in recognized_texts.items():
                texts[index] = _merge_page_texts(text, texts[index])
            if blank_indexes := [index for index in recognized_texts if not texts[index]]:
                page_list = _format_page_list(blank_indexes)
                document.add_warning(f"OCR found no legible text on {page_list}.")
            document.is_incomplete = len(recognized_texts) < len(unread_indexes)
            unread_indexes = [index for index in unread_indexes if index not in recognized_texts]
        for index in unread_indexes:
            texts[index] = texts[index] or PLACEHOLDER
    if not document.is_incomplete and not set(texts) - {"", PLACEHOLDER}:
        cause = (
            f"it is scanned. {ocr.MISSING_MESSAGE}"
            if unread_indexes
            else "it is blank, or was scanned illegibly."
        )
        raise FileParseError(f"This PDF has no text: {cause}")
    if unread_indexes:
        cause = ocr.PENDING_MESSAGE if document.is_incomplete else ocr.MISSING_MESSAGE
        page_list = _format_page_list(unread_indexes)
        document.add_warning(f"No text was read from {page_list} (scanned). {cause}")
    if pdf.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        document.add_warning("Its dynamic XFA form was not read. Print it to PDF, and upload that.")
    if attachment_count := pdf.count_attachments():
        document.add_warning(f"The files embedded in it ({attachment_count}) were not read.")
    pages = enumerate(join_hyphenated_words(texts), 1)
    document.text = markup.join_sections((f"Page {number}", text) for number, text in pages)
    return document


def _open_pdf(data: bytes) -> pypdfium2.PdfDocument:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise FileParseError(ENCRYPTED_MESSAGE) from error
        raise
    pdf.init_forms()
    return pdf


def _get_worker_count() -> int:
    return min(os.process_cpu_count() or 1, MAX_WORKERS)


def _read_pages_in_parallel(data: bytes, page_count: int) -> list[PageContent]:
    """PDFium is not thread-safe, so this forks. Each process inherits the resource limits."""
    process_count = min(_get_worker_count(), page_count // MIN_PAGES_PER_PROCESS)
    if process_count < 2:
        return _read_pages(data, range(page_count))
    ranges = [range(start, page_count, process_count) for start in range(process_count)]
    with ProcessPoolExecutor(process_count - 1, multiprocessing.get_context("fork")) as pool:
        other_batches = pool.map(_read_pages, repeat(data), ranges[1:])
        batches = [_read_pages(data, ranges[0]), *other_batches]
    return [batches[index % process_count][index // process_count] for index in range(page_count)]


def _read_pages(data: bytes, indexes: range) -> list[PageContent]:
    pdf, contents = _open_pdf(data), []
    for index in indexes:
        contents.append(_read_page(page := pdf[index]))
        page.close()
    return contents


def _read_page(page: pypdfium2.PdfPage) -> PageContent:
    page_text = PageText(page)
    if len(_UNMAPPED_GLYPH_PATTERN.findall(page_text.text)) > max(len(page_text.text) / 4, 10):
        return "", True  # Its fonts do not map their glyphs to Unicode.
    spans, comments = extract_annotated_spans(page, page_text)
    text = markup.join_blocks([format_page(spans), "\n".join(comments)])
    text = _SYMBOL_PATTERN.sub(lambda match: _SYMBOLS[ord(match[0])], text)
    text = _DETACHED_ACCENT_PATTERN.sub(_compose_accent, text).replace("\x00", "")
    character_count = len(page_text.text.strip())
    return text, character_count < MAX_STAMP_CHARACTERS and _is_scanned(page, character_count > 0)


def _compose_accent(match: re.Match[str]) -> str:
    accent, letter = match[0][0], match[0][1].replace("ı", "i")
    is_apostrophe = accent == "´" and letter in "ncszr"
    composed_letter = unicodedata.normalize("NFC", letter + _COMBINING_ACCENTS[accent])
    return match[0] if is_apostrophe or len(composed_letter) > 1 else composed_letter


def _is_scanned(page: pypdfium2.PdfPage, has_text: bool) -> bool:
    objects = list(page.get_objects())
    images = [item for item in objects if item.type == pdfium.FPDF_PAGEOBJ_IMAGE]
    if not has_text:
        return bool(images) or len(objects) > MIN_OUTLINE_OBJECTS
    bounds = [image.get_bounds() for image in images]
    image_area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(image_area > page.get_width() * page.get_height() / 3)


def _recognize_pages(
    pdf: pypdfium2.PdfDocument, indexes: list[int], seconds: int
) -> dict[int, str]:
    """Return the text of each of the pages `indexes` whose OCR started within `seconds`."""
    deadline, worker_count = time.monotonic() + seconds, _get_worker_count()
    futures: list[Future[str]] = []
    with ThreadPoolExecutor(worker_count) as pool:
        for index in indexes:
            if len(futures) >= worker_count:
                futures[-worker_count].result()  # Limits the rendered pages in memory.
            if time.monotonic() >= deadline:
                break
            page = pdf[index]
            scale = min(MAX_DOTS_PER_INCH / 72, MAX_RENDER_PIXELS / max(page.get_size()))
            bitmap = page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False)
            futures.append(pool.submit(ocr.recognize_image, bitmap.to_pil().copy()))
            page.close()
    return {index: future.result() for index, future in zip(indexes, futures, strict=False)}


def _merge_page_texts(recognized_text: str, embedded_text: str) -> str:
    missing_lines = (line for line in embedded_text.splitlines() if line not in recognized_text)
    return markup.join_blocks([recognized_text, "\n".join(missing_lines)])


def _format_page_list(indexes: list[int]) -> str:
    """Return a list such as "pages 2–4, 7"."""
    groups = groupby(enumerate(indexes), lambda item: item[1] - item[0])
    runs = [[index + 1 for _, index in group] for _, group in groups]
    labels = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"page{'s' * (len(indexes) > 1)} {', '.join(labels[:10])}{', …' * (len(labels) > 10)}"
