"""The tools through which a model uses those that its request does not declare."""

from typing import Annotated, Any

from django.core.exceptions import ValidationError
from pydantic import Field

from engine.executions.untrusted import unescape_tags
from engine.toolkit.context import ToolContext
from engine.toolkit.mcp_tools import RemoteTool
from engine.toolkit.registry import Tool, tool
from engine.toolkit.results import Result
from workspaces.core.text import truncate_text

MAX_LOADED_TOOLS = 8


@tool("Loading tools", read_only=True, is_loader=True)
def load_tools(ctx: ToolContext, names: Annotated[list[str], Field(min_length=1)]) -> Result:
    """Get the parameters of more tools, then use call_tool. They are:"""
    permitted_tools = ctx.tool_set.get_permitted_tools(ctx.bot, ctx.member)
    prefixes = tuple(name.removesuffix("*") for name in names if name.endswith("*"))
    matched_tools = [
        item for item in permitted_tools if item.name in names or item.name.startswith(prefixes)
    ]
    matched_names = [item.name for item in matched_tools]
    unknown_names = [name for name in names if not (name in matched_names or name.endswith("*"))]
    if unknown_names or not matched_tools:
        raise ValidationError(_format_unknown_tool(ctx, (unknown_names or names)[0]))
    if len(matched_tools) > MAX_LOADED_TOOLS:
        heading = f"Load at most {MAX_LOADED_TOOLS} of these by name:"
        lines = [_format_summary(ctx, item) for item in matched_tools]
        narration = f"Listed {len(lines)} tools"
    else:
        heading = "Call these with call_tool(tool_name, arguments):"
        lines = [item.format_definition(ctx.bot) for item in matched_tools]
        narration = f"Loaded {', '.join(matched_names)}"
    has_remote_text = any(isinstance(item, RemoteTool) for item in matched_tools)
    # The specs are escaped already, and the result is escaped as a request is built.
    text = unescape_tags("\n".join([heading, *lines]))
    return Result(text, narration, is_untrusted=has_remote_text)


@tool("Calling {tool_name}", read_only=True, is_loader=True)
def call_tool(ctx: ToolContext, tool_name: str, arguments: dict[str, Any]) -> Result:
    """Call a tool from load_tools."""
    # `unwrap_call` has replaced every call that names a tool.
    raise ValidationError(_format_unknown_tool(ctx, tool_name))


def _format_summary(ctx: ToolContext, item: Tool) -> str:
    description = " ".join(item.get_spec(ctx.bot).description.split())
    return f"{item.name}: {truncate_text(description, 80)}"


def _format_unknown_tool(ctx: ToolContext, name: str) -> str:
    return ctx.tool_set.format_unknown_tool(name, ctx.bot, ctx.member)
