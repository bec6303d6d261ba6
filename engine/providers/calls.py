"""Normalizes a model's tool calls so that they can be stored and replayed."""

import json
import re
import secrets
import string
from dataclasses import dataclass, field
from typing import Any

from engine.providers.types import ToolCall
from engine.providers.values import format_excerpt, parse_json, parse_json_or_none
from workspaces.core.text import parse_json_float, sanitize_json


def generate_call_id() -> str:
    """Return nine alphanumeric characters, the only id format that every provider accepts."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


def serialize_arguments(value: Any) -> str:
    """Return `value` as JSON text. Some servers send the arguments already parsed."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def parse_arguments(text: str) -> dict[str, Any]:
    value = parse_json(text.strip() or "{}", parse_json_float)
    if isinstance(value, str):  # Encoded twice.
        value = parse_json(value.strip() or "{}", parse_json_float)
    if not isinstance(value, dict | None):
        raise ValueError("another kind of value")
    arguments: dict[str, Any] = sanitize_json(value or {})
    return arguments


@dataclass
class PartialCall:
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    id: str = field(default_factory=generate_call_id)

    def has_complete_arguments(self) -> bool:
        # Check the last character first, to avoid reparsing a long text for each fragment.
        has_closing_brace = bool(self.fragments) and self.fragments[-1].rstrip().endswith("}")
        return has_closing_brace and parse_json_or_none("".join(self.fragments)) is not None

    def build_tool_call(self) -> ToolCall:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name.strip()[:64]) or "unnamed"
        text = "".join(self.fragments)
        try:
            return ToolCall(self.id, name, json.dumps(parse_arguments(text), ensure_ascii=False))
        except ValueError as error:
            excerpt = format_excerpt(text, 200)
            error_message = f"The arguments are not a valid JSON object ({error}): {excerpt}"
            return ToolCall(self.id, name, "{}", error_message)
