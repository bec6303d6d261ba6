"""The tools of a workspace's MCP servers, built from the stored tool lists."""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

from django.shortcuts import get_object_or_404

from engine.executions.audience import Audience
from engine.executions.untrusted import escape_json, escape_tags
from engine.models import Bot, McpServer, Waiver
from engine.providers.types import ToolCall, ToolSpec
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import Tool
from engine.toolkit.results import MAX_RESULT_CHARACTERS, DeferredCall, Result, limit_text

# About 300 tokens. If all servers' tools need more, they are loaded on demand.
MAX_DECLARED_CHARACTERS = 1200


@dataclass(frozen=True, eq=False)
class RemoteTool(Tool):
    tool_spec: ToolSpec = field(kw_only=True)

    def get_spec(self, bot: Bot) -> ToolSpec:
        return self.tool_spec

    def parse_arguments(self, call: ToolCall, bot: Bot) -> dict[str, Any]:
        return {"arguments": json.loads(call.arguments)}  # The MCP server validates them.


def load_remote_tools(workspace_id: UUID) -> list[RemoteTool]:
    servers = McpServer.objects.filter(workspace=workspace_id).only("encoded_tools")
    servers = servers.order_by("name")
    is_on_demand = sum(len(server.encoded_tools) for server in servers) > MAX_DECLARED_CHARACTERS
    return [
        RemoteTool(
            entry["name"],
            partial(_call_remote_tool, server.id, entry["remote_name"]),
            f"Calling {entry['name']}",
            read_only=entry["reads"],
            is_on_demand=is_on_demand,
            tool_spec=_build_spec(entry),
        )
        for server in servers
        for entry in json.loads(server.encoded_tools)
    ]


def _build_spec(entry: dict[str, Any]) -> ToolSpec:
    """Escape the description and the schema, which are untrusted input from the server."""
    parameters = json.loads(escape_json(json.dumps(entry["parameters"])))
    return ToolSpec(entry["name"], escape_tags(entry["description"]), parameters)


def _call_remote_tool(
    server_id: UUID, remote_name: str, ctx: ToolContext, arguments: dict[str, Any]
) -> DeferredCall[Result]:
    from engine.integrations.mcp import call_tool

    server, name = get_object_or_404(McpServer, pk=server_id), ctx.call.name
    audience = Audience.for_third_party(f"mcp:{server.id}", f"{server} ({server.host})")
    waivers = Waiver.objects.filter(user=ctx.member.user_id, server=server, tool=name)
    if ctx.member.is_restricted or not waivers.exists():
        ctx.require_approval(f"Send this to {audience.name}", audience, server_id=str(server.id))

    async def send_call() -> Result:
        text, is_success = await call_tool(server, remote_name, arguments)
        output = limit_text(text, 2 * MAX_RESULT_CHARACTERS)
        return Result(output if is_success else f"Error: {output}", f"Called {name}", ok=is_success)

    return DeferredCall(send_call, at_most_once=True, audience=audience)
