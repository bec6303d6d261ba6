"""Splits a model's raw output into reasoning, content and tool calls."""

import json
import re
import secrets
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

THINK_START, THINK_END = "<think>", "</think>"
TAGGED_CALL_MARKER = "<tool_call>"
CALL_MARKERS = (TAGGED_CALL_MARKER, "<|tool_call|>", "[TOOL_CALLS]")
BARE_CALL_MARKER = "{"  # Llama 3 has no marker: the whole reply is the call.

_BARE_CALL_PREFIXES = (BARE_CALL_MARKER, "<|python_tag|>")
_SEPARATOR_PATTERN = re.compile(
    r"(</?tool_call>|<\|(tool_call|python_tag)\|>|\[TOOL_CALLS\]|[\s\[\],;])*"
)
_XML_CALL_PATTERN = re.compile(r"<function=([^>\s]+)>")
_XML_PARAMETER_PATTERN = re.compile(r"\s*<parameter=([^>\s]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_XML_END_PATTERN = re.compile(r"\s*</function>")
_MISTRAL_CALL_PATTERN = re.compile(r"([\w.-]+)(\[CALL_ID\]\w+)?\[ARGS\]\s*")
_JSON_NAME_PATTERN = re.compile(r'\{\s*(?:"type":\s*"function",\s*)?"name":\s*"([^"]+)"')
_DECODER = json.JSONDecoder(strict=False)
_PYTHON_LITERALS = {"True": "true", "False": "false", "None": "null"}
_JSON_TYPES = {
    dict: {"object"},
    list: {"array"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    type(None): {"null"},
}


class ReplyParser:
    """Turns text fragments into Chat Completions deltas."""

    def __init__(self, prompt: str, call_marker: str | None, tools: list[Json]) -> None:
        self._call_marker = call_marker if tools else None
        self._tools = tools
        self._state = "reasoning" if prompt.rstrip().endswith(THINK_START) else "start"
        self._buffer = ""
        self._call_id = secrets.token_hex(8)

    def feed_fragment(self, fragment: str) -> Iterator[Json]:
        self._buffer += fragment
        while True:
            previous_state = self._state
            yield from self._parse_buffer()
            if self._state == previous_state:
                return

    def flush_buffer(self) -> Iterator[Json]:
        calls: list[Json] = []
        text = self._buffer
        if self._state == "calls":
            calls, text = parse_calls(self._buffer, self._tools)
        if text:
            yield {"reasoning_content" if self._state == "reasoning" else "content": text}
        for index, call in enumerate(calls):
            yield self._build_call_delta(index, call)

    def _parse_buffer(self) -> Iterator[Json]:
        if self._state == "start":
            self._classify_start()
        elif self._state == "reasoning":
            if text := self._consume_until(THINK_END):
                yield {"reasoning_content": text}
            if self._buffer.startswith(THINK_END):
                self._state, self._buffer = "start", self._buffer.removeprefix(THINK_END)
        elif self._state == "content":
            marker = self._call_marker if self._call_marker != BARE_CALL_MARKER else None
            if text := self._consume_until(marker):
                yield {"content": text}
            if marker and self._buffer.startswith(marker):
                self._state = "calls"
        elif _find_call_name(self._buffer, _skip_separators(self._buffer, 0)):
            # JSON whitespace, so that a long call does not reach the client's silence timeout.
            yield self._build_call_delta(0, {"arguments": " "})

    def _classify_start(self) -> None:
        self._buffer = text = self._buffer.lstrip()
        call_starts = _BARE_CALL_PREFIXES if self._call_marker == BARE_CALL_MARKER else ()
        if text.startswith(THINK_START):
            self._state, self._buffer = "reasoning", text.removeprefix(THINK_START)
        elif text.startswith(call_starts):
            self._state = "calls"
        elif not any(start_marker.startswith(text) for start_marker in (THINK_START, *call_starts)):
            self._state = "content"

    def _consume_until(self, marker: str | None) -> str:
        """Remove and return the text before `marker`, or before a suffix that may become it."""
        end_position = self._buffer.find(marker) if marker else len(self._buffer)
        if marker and end_position < 0:
            length = max(
                prefix_length
                for prefix_length in range(len(marker))
                if self._buffer.endswith(marker[:prefix_length])
            )
            end_position = len(self._buffer) - length
        text, self._buffer = self._buffer[:end_position], self._buffer[end_position:]
        return text

    def _build_call_delta(self, index: int, function: Json) -> Json:
        call = {"index": index, "id": f"{self._call_id}{index}", "type": "function"}
        return {"tool_calls": [call | {"function": function}]}


def parse_calls(text: str, tools: list[Json]) -> tuple[list[Json], str]:
    """Return the calls at the start of `text`, and the text after them."""
    calls: list[Json] = []
    position = 0
    while True:
        position = _skip_separators(text, position)
        try:
            name, arguments, position = _parse_call(text, position, tools)
        except ValueError, RecursionError:
            if malformed_call_name := _find_call_name(text, position):
                # Never valid JSON, so the client reports it to the model and runs nothing.
                call = {"name": malformed_call_name, "arguments": f"!{text[position:]}"}
                return [*calls, call], ""
            return calls, text[position:] if calls else text
        calls.append({"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)})


def _skip_separators(text: str, position: int) -> int:
    match = _SEPARATOR_PATTERN.match(text, position)
    return match.end() if match else position


def _find_call_name(text: str, position: int) -> str | None:
    matches = (
        pattern.match(text, position)
        for pattern in (_XML_CALL_PATTERN, _MISTRAL_CALL_PATTERN, _JSON_NAME_PATTERN)
    )
    return next((match[1] for match in matches if match), None)


def _parse_call(text: str, position: int, tools: list[Json]) -> tuple[str, Any, int]:
    if match := _XML_CALL_PATTERN.match(text, position):
        return _parse_xml_call(match, tools)
    if match := _MISTRAL_CALL_PATTERN.match(text, position):
        return match[1], *_DECODER.raw_decode(text, match.end())
    call, end_position = _DECODER.raw_decode(text, position)
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        raise ValueError("The JSON value has no name.")
    return call["name"], call.get("arguments", call.get("parameters", {})), end_position


def _parse_xml_call(start: re.Match[str], tools: list[Json]) -> tuple[str, Json, int]:
    """The format of Qwen3.5 and Qwen3-Coder, in which only the schema gives a value's type."""
    name, text, position = start[1], start.string, start.end()
    schemas = {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in tools}
    properties = schemas.get(name, {}).get("properties", {})
    arguments = {}
    while match := _XML_PARAMETER_PATTERN.match(text, position):
        arguments[match[1]] = _convert_value(match[2], properties.get(match[1], {}))
        position = match.end()
    if not (end_match := _XML_END_PATTERN.match(text, position)):
        raise ValueError("The call has no </function>.")
    return name, arguments, end_match.end()


def _convert_value(text: str, schema: Json) -> Any:
    try:
        value = _DECODER.decode(_PYTHON_LITERALS.get(text.strip(), text))
    except ValueError:
        return text
    declared_types = [option.get("type") or [] for option in schema.get("anyOf", [schema])]
    types = {
        name for entry in declared_types for name in ([entry] if isinstance(entry, str) else entry)
    }
    return value if "string" not in types or types & _JSON_TYPES.get(type(value), set()) else text
