"""Reads an image's preview and, by OCR, its text."""

import io

from PIL import Image, ImageOps, ImageSequence

from workspaces.formats.documents import Document, ocr
from workspaces.formats.documents.pdf.hyphenation import join_hyphenated_words
from workspaces.formats.documents.pdf.reader import read_pdf
from workspaces.formats.subprocess_runner import FileParseError

MAX_PIXELS = 80_000_000
PREVIEW_PIXELS = 1568
OCR_PIXELS = 3500
MAX_OCR_SCALE = 2  # Text at screen resolution is too small for OCR.
MIN_OCR_SIDE_PIXELS = 16


def read_image(data: bytes, ocr_seconds: int) -> Document:
    source_image = _open_image(data, ["PNG", "JPEG", "GIF", "WEBP"])
    image_format = "JPEG" if source_image.format == "MPO" else str(source_image.format)
    document = Document(Image.MIME[image_format])
    should_recognize = ocr.is_installed() and min(source_image.size) >= MIN_OCR_SIDE_PIXELS
    max_side = OCR_PIXELS if should_recognize and ocr_seconds else PREVIEW_PIXELS
    source_image.thumbnail((max_side, max_side))
    oriented_image = ImageOps.exif_transpose(source_image).convert("RGBA")
    background = Image.new("RGBA", oriented_image.size, "white")
    image = Image.alpha_composite(background, oriented_image).convert("RGB")
    if should_recognize and ocr_seconds:
        scaled_image = ImageOps.scale(
            image.convert("L"), min(MAX_OCR_SCALE, OCR_PIXELS / max(image.size))
        )
        text = ocr.recognize_image(scaled_image)
        [document.text] = join_hyphenated_words([text])
    elif should_recognize:
        document.is_incomplete = True
    elif not ocr.is_installed():
        document.add_warning(f"Any text in this image cannot be searched. {ocr.MISSING_MESSAGE}")
    image.thumbnail((PREVIEW_PIXELS, PREVIEW_PIXELS))
    image.save(preview := io.BytesIO(), "JPEG", quality=85)
    document.preview = preview.getvalue()
    return document


def read_tiff(data: bytes, ocr_seconds: int) -> Document:
    """Read a TIFF as a scanned document: it has pages, and browsers do not show it."""
    if not ocr.is_installed():
        return Document.build_opaque(f"A TIFF is read by OCR. {ocr.MISSING_MESSAGE}")
    frames = ImageSequence.Iterator(_open_image(data, ["TIFF"]))
    first_page, *other_pages = (frame.convert("L") for frame in frames)
    options = {"save_all": True, "append_images": other_pages, "resolution": 300, "quality": 90}
    first_page.save(pdf := io.BytesIO(), "PDF", **options)
    try:
        document = read_pdf(pdf.getvalue(), ocr_seconds)
    except FileParseError:
        return Document.build_opaque("OCR found no text in this image.")
    document.media_type = "application/x-tiff"
    return document


def _open_image(data: bytes, formats: list[str]) -> Image.Image:
    Image.MAX_IMAGE_PIXELS = None  # Checked below, with a clearer error message.
    image = Image.open(io.BytesIO(data), formats=formats)
    if image.width * image.height > MAX_PIXELS:
        raise FileParseError(
            f"An image can unpack to at most {MAX_PIXELS // 10**6} million pixels. "
            f"This one is {image.width:,} by {image.height:,}."
        )
    return image
