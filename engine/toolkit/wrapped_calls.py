"""Converts between a `call_tool` call and the call that it wraps.

Providers constrain a model to the declared tools, and declaring another tool would invalidate the
cached prefix. So the model calls an on-demand tool through `call_tool`. The wrapped call is what
gets stored, checked, approved and narrated; only a request shows the wrapper again.
"""

import json
from collections.abc import Container

from engine.providers.calls import parse_arguments, serialize_arguments
from engine.providers.types import ToolCall

CALL_TOOL_NAME = "call_tool"
LOAD_TOOLS_NAME = "load_tools"


def unwrap_call(call: ToolCall, tool_names: Container[str]) -> ToolCall:
    """Return the call inside `call`. An invalid wrapper stays, and `call_tool` reports it."""
    if call.name != CALL_TOOL_NAME:
        return call
    fields = json.loads(call.arguments)
    name, arguments = fields.pop("tool_name", None), fields.pop("arguments", None)
    if fields or not isinstance(name, str) or name == CALL_TOOL_NAME or name not in tool_names:
        return call
    try:
        parsed_arguments = parse_arguments(serialize_arguments(arguments))
    except ValueError:
        return call
    arguments_json = json.dumps(parsed_arguments, ensure_ascii=False)
    return ToolCall(call.id, name, arguments_json, is_wrapped=True)


def rewrap_call(call: ToolCall) -> ToolCall:
    """Return `call` as the model made it."""
    if not call.is_wrapped:
        return call
    arguments_json = f'{{"tool_name": "{call.name}", "arguments": {call.arguments}}}'
    return ToolCall(call.id, CALL_TOOL_NAME, arguments_json)
