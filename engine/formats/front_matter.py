"""Markdown with YAML front matter, the import and export format of skills and bots."""

import re
from typing import Any

import yaml
from django.core.exceptions import ValidationError

from workspaces.core.text import decode_text, sanitize_text

MAX_BYTES = 2**20
MAX_FRONT_MATTER_CHARACTERS = 50_000
_DOCUMENT_PATTERN = re.compile(
    r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)\n?(.*)", re.DOTALL
)


def join_front_matter(fields: dict[str, Any], body: str) -> str:
    return f"---\n{yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)}---\n\n{body}"


def split_front_matter(file: bytes, file_label: str) -> tuple[dict[str, Any], str]:
    """Return the front matter and the body of `file`. All scalars are parsed as strings."""
    if len(file) > MAX_BYTES:
        raise ValidationError(f"{file_label} can be at most 1 MB.")
    if not (match := _DOCUMENT_PATTERN.fullmatch(re.sub(r"\r\n?", "\n", decode_text(file)[0]))):
        message = f"{file_label} starts with YAML front matter between two lines of ---."
        raise ValidationError(message)
    if len(match[1]) > MAX_FRONT_MATTER_CHARACTERS:
        limit = MAX_FRONT_MATTER_CHARACTERS
        raise ValidationError(f"The front matter can have at most {limit:,} characters.")
    try:
        return lowercase_keys(yaml.load(match[1], yaml.BaseLoader)), match[2]
    except (yaml.YAMLError, RecursionError) as error:
        error_mark = getattr(error, "problem_mark", None)
        line = f" in line {error_mark.line + 2}" if error_mark else ""
        raise ValidationError(f"The front matter is not valid YAML{line}.") from error


def lowercase_keys(mapping: Any) -> dict[str, Any]:
    items = mapping.items() if isinstance(mapping, dict) else ()
    return {field_name.lower(): value for field_name, value in items}


def parse_text(value: Any) -> str:
    return sanitize_text(value).strip() if isinstance(value, str) else ""


def parse_list(value: Any) -> list[str]:
    """Parse `value` as a YAML list or as comma-separated text."""
    items = map(parse_text, value if isinstance(value, list) else parse_text(value).split(","))
    return list(filter(None, items))
