"""An MCP client over Streamable HTTP, with one connection per operation."""

import asyncio
import hashlib
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2
from django.conf import settings
from django.core.exceptions import ValidationError

from engine.integrations.address_guard import CONNECT_TIMEOUT_SECONDS, PublicOnlyTransport
from engine.models import McpServer
from workspaces.core.text import sanitize_text, truncate_text
from workspaces.realtime.event_loop import run_in_thread

MAX_BYTES = 8 * 2**20
LIST_TIMEOUT_SECONDS, CALL_TIMEOUT_SECONDS = 15, 120
MAX_TOOLS = 90  # Per workspace. Providers accept 128, including the built-in tools.
MAX_SCHEMA_CHARACTERS = 20_000


async def list_tools(server: McpServer) -> list[dict[str, Any]]:
    async def fetch_all_pages(client: Any) -> list[Any]:
        tools: list[Any] = []
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            cursor = page.next_cursor
            if not cursor or len(tools) > MAX_TOOLS:
                return tools

    remote_tools = await _run_with_client(server, fetch_all_pages, LIST_TIMEOUT_SECONDS)
    entries = (_serialize_tool(server, tool) for tool in remote_tools)
    tools_by_name = {entry["name"]: entry for entry in entries}
    return [tools_by_name[name] for name in sorted(tools_by_name)]


async def call_tool(server: McpServer, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
    """Call the tool `name` on `server`. Return its output text and whether it succeeded."""
    result = await _run_with_client(
        server, lambda client: client.call_tool(name, arguments), CALL_TIMEOUT_SECONDS
    )
    texts = [
        getattr(getattr(part, "resource", part), "text", None)
        or f"({part.type} that is not shown here {getattr(part, 'uri', '')})"
        for part in result.content
    ]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    return "\n\n".join(texts) or "(nothing)", not result.is_error


def _serialize_tool(server: McpServer, tool: Any) -> dict[str, Any]:
    name = f"{server.name}__{tool.name}"
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        digest = hashlib.sha256(sanitize_text(name).encode()).hexdigest()[:6]
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:57]}_{digest}"
    if len(json.dumps(tool.input_schema)) > MAX_SCHEMA_CHARACTERS:
        limit = MAX_SCHEMA_CHARACTERS
        raise ValidationError(f"The schema of {name} has more than {limit:,} characters.")
    return {
        "name": name,
        "remote_name": tool.name,
        "description": sanitize_text(truncate_text(tool.description or "", 1000)),
        "parameters": {"properties": {}, **tool.input_schema, "type": "object"},
        "reads": bool(tool.annotations and tool.annotations.read_only_hint),
    }


def _import_sdk() -> Any:
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    return Client, streamable_http_client


async def _run_with_client[T](
    server: McpServer, operation: Callable[[Any], Awaitable[T]], timeout: int
) -> T:
    # The import would block the event loop.
    client_class, open_transport = await run_in_thread(_import_sdk)
    allowed_hosts = settings.ONNIE_MCP_PRIVATE_HOSTS
    transport = PublicOnlyTransport(allowed_hosts, "ONNIE_MCP_PRIVATE_HOSTS", MAX_BYTES)
    client_options = {"cache": None, "validate_tool_results": False}
    statuses: list[int] = []

    async def record_status(response: httpx2.Response) -> None:
        statuses.append(response.status_code)

    try:
        async with (
            asyncio.timeout(timeout),
            httpx2.AsyncClient(
                transport=transport,
                headers=server.headers,
                timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS),
                event_hooks={"response": [record_status]},
            ) as http_client,
            client_class(
                open_transport(server.url, http_client=http_client), **client_options
            ) as client,
        ):
            return await operation(client)
    except Exception as error:  # The SDK raises exception groups and has no common base class.
        raise _translate_error(server, error, statuses, timeout) from error


def _translate_error(
    server: McpServer, error: BaseException, statuses: list[int], timeout: int
) -> ValidationError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):
        return error
    if isinstance(error, TimeoutError):
        cause_text = f"did not answer within {timeout} s"
    elif isinstance(error, httpx2.TransportError):
        cause_text = "cannot be reached"
    elif {401, 403} & set(statuses):
        cause_text = "refused the headers that it was sent"
    else:
        cause_text = f"failed: {sanitize_text(truncate_text(str(error), 300))}"
    return ValidationError(f"The MCP server {server} ({server.host}) {cause_text}.")
