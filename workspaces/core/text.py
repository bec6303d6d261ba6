"""Text sanitising for Postgres and JSON, truncation, normalisation and decoding."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

MAX_DEPTH = 32
# These scripts put no spaces between words, so each of their characters counts as one.
UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")
_STROKED_LETTERS = str.maketrans("øłđ", "old")


def sanitize_text(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates and NUL with U+FFFD."""
    valid_text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return valid_text.replace("\x00", "\ufffd")


def sanitize_json(value: Any, depth: int = MAX_DEPTH) -> Any:
    """Apply `sanitize_text` recursively. Raises ValueError for NaN, infinity or deep nesting."""
    if depth < 0:
        raise ValueError("nested too deeply")
    match value:
        case str():
            return sanitize_text(value)
        case list():
            return [sanitize_json(item, depth - 1) for item in value]
        case dict():
            return {
                sanitize_text(json_key): sanitize_json(item, depth - 1)
                for json_key, item in value.items()
            }
        case float() if not math.isfinite(value):
            raise ValueError("a number is NaN or infinite")
    return value


def is_exact_float(literal: str) -> bool:
    """Return whether a float keeps every digit of the decimal `literal`."""
    number = float(literal)
    try:
        # Some languages print a float with 17 digits, and not in its shortest form.
        return Decimal(literal) in (Decimal(repr(number)), Decimal(f"{number:.17g}"))
    except InvalidOperation:
        return False


def parse_json_float(literal: str) -> float | str:
    """A `parse_float` hook: a literal that a float would round stays text, for later validation."""
    number = float(literal)
    should_use_float = repr(number) == literal or math.isinf(number) or is_exact_float(literal)
    return number if should_use_float else literal


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def truncate_bytes(text: str, max_bytes: int) -> str:
    if len(data := text.encode()) <= max_bytes:
        return text
    return data[: max(0, max_bytes - 3)].decode(errors="ignore") + "…"


def normalize_text(text: str) -> str:
    """Return `text` case-folded and without diacritics."""
    unaccented_text = _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return unicodedata.normalize("NFC", unaccented_text).translate(_STROKED_LETTERS)


def decode_text(data: bytes) -> tuple[str, str | None]:
    """Return the text and its encoding, or ("", None) if `data` is binary."""
    from chardet import EncodingEra, detect

    encoding = detect(
        data,
        encoding_era=EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    return (data.decode(encoding, "replace").lstrip("\ufeff") if encoding else ""), encoding


def limit_lines(lines: Iterable[str], max_bytes: int) -> list[str]:
    """As many of the first lines as fit into that many bytes, and at least one."""
    included_lines: list[str] = []
    for line in lines:
        if (max_bytes := max_bytes - len(line.encode()) - 1) < 0 and included_lines:
            break
        included_lines.append(line)
    return included_lines
