"""Lenient JSON accessors. A value of the wrong type is treated as empty."""

import json
from collections.abc import Callable
from typing import Any

import msgspec

from workspaces.core.text import sanitize_text

Json = dict[str, Any]

MAX_COUNT = 2**31 - 1  # Postgres's integer.


def parse_json(data: bytes | str, parse_float: Callable[[str], Any] | None = None) -> Any:
    """Parse `data` leniently. Raises ValueError if it is not JSON."""
    try:
        return msgspec.json.Decoder(float_hook=parse_float).decode(data)
    except ValueError, RecursionError:
        # The slower stdlib parser also accepts lone surrogates, raw control characters and NaN.
        text = data if isinstance(data, str) else data.decode(errors="replace")
    try:
        return json.loads(text, strict=False, parse_float=parse_float)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def parse_json_or_none(data: bytes | str) -> Any:
    try:
        return parse_json(data)
    except ValueError:
        return None


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= MAX_COUNT else None


def format_excerpt(text: str, max_length: int) -> str:
    """Return `text` sanitized, on one line, and truncated to `max_length` characters."""
    line = " ".join(sanitize_text(text).split())
    return line if len(line) <= max_length else f"{line[:max_length]}…"
