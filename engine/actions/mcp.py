import json
import re
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.shortcuts import get_object_or_404
from django.utils import timezone

from engine.access import list_mcp_servers
from engine.models import McpServer, Waiver
from workspaces.access import get_for_update, require_role
from workspaces.actions.audit import record_entry
from workspaces.core.errors import ConflictError
from workspaces.db.slow_requests import release_connection
from workspaces.models import AuditAction, Member, Role
from workspaces.realtime.event_loop import submit_coroutine

HEADER_PATTERN = re.compile(r"[\w-]{1,100}: [ -~]{0,8000}", re.ASCII)


def add_server(
    *, actor: Member, name: str, url: str, headers: dict[str, str] | None = None
) -> McpServer:
    """Add an MCP server. It is saved only if listing its tools succeeds."""
    require_role(actor, Role.ADMIN)
    server = McpServer(workspace_id=actor.workspace_id, name=name.lower(), listed_at=timezone.now())
    try:
        server.url = url.strip()
    except ValueError as error:
        raise ValidationError("url: This is not a valid URL.") from error
    if not (re.match(r"https?://", server.url) and server.host):
        raise ValidationError("url: Give an address that starts with https:// or http://.")
    return _fetch_tools_and_save(actor, server, headers or {})


def refresh_server(
    *, actor: Member, server_id: UUID, headers: dict[str, str] | None = None
) -> McpServer:
    """Reload the tool list. It changes only here, so a server cannot alter prompts unnoticed."""
    server = get_object_or_404(list_mcp_servers(actor), pk=server_id)
    require_role(actor, Role.ADMIN)
    return _fetch_tools_and_save(actor, server, server.headers if headers is None else headers)


@transaction.atomic
def remove_server(*, actor: Member, server_id: UUID) -> None:
    server = get_for_update(list_mcp_servers(actor), server_id)
    require_role(actor, Role.ADMIN)
    _record_server_entry(actor, AuditAction.MCP_SERVER_REMOVED, server)
    server.delete()


def waive_approval(*, actor: Member, server_id: UUID, tool: str, waived: bool) -> None:
    """Set the waiver for `actor` only, because the server receives data from that user's chats."""
    server = get_object_or_404(list_mcp_servers(actor), pk=server_id)
    waiver_lookup: dict[str, Any] = {"server": server, "user_id": actor.user_id, "tool": tool}
    if not waived:
        Waiver.objects.filter(**waiver_lookup).delete()
    elif any(entry["name"] == tool for entry in server.tools):
        Waiver.objects.get_or_create(**waiver_lookup)
    else:
        raise ValidationError(f"{server} has no such tool.")


def _fetch_tools_and_save(actor: Member, server: McpServer, headers: dict[str, str]) -> McpServer:
    from engine.integrations.mcp import MAX_TOOLS, list_tools

    lines = [f"{name}: {value}" for name, value in headers.items()]
    if len(lines) > 20 or not all(map(HEADER_PATTERN.fullmatch, lines)):
        raise ValidationError("headers: Give up to 20, each a name and one line of plain ASCII.")
    has_new_headers = headers != server.headers
    server.headers = headers
    server.validate()
    is_stored = list_mcp_servers(actor).filter(pk=server.id).exists()
    with release_connection():
        tools = submit_coroutine(list_tools(server)).result()
    other_servers = list_mcp_servers(actor).exclude(pk=server.id)
    if len(tools) + sum(len(other_server.tools) for other_server in other_servers) > MAX_TOOLS:
        raise ValidationError(f"A workspace's servers can have at most {MAX_TOOLS} tools in all.")
    server.encoded_tools, server.listed_at = json.dumps(tools), timezone.now()
    try:
        with transaction.atomic():
            if is_stored:  # It may have been removed while its tools were listed.
                get_for_update(list_mcp_servers(actor), server.id)
            server.save()
            audit_action = (
                AuditAction.MCP_SERVER_UPDATED if is_stored else AuditAction.MCP_SERVER_ADDED
            )
            _record_server_entry(actor, audit_action, server, ", new headers" * has_new_headers)
    except IntegrityError as error:
        raise ConflictError(f"There is a server named {server} already.") from error
    return server


def _record_server_entry(
    actor: Member, action: AuditAction, server: McpServer, suffix: str = ""
) -> None:
    """Only the host is recorded, since the rest of the URL can contain an API key."""
    audit_details = f"{server.host}, tools: {len(server.tools)}{suffix}"
    record_entry(actor, action, target_id=server.id, target=server.name, details=audit_details)
