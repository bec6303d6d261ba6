"""Approves or declines a tool call that is waiting for its owner."""

from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction

from engine.actions.mcp import waive_approval
from engine.actions.turns import lock_execution
from engine.executions import events, lifecycle
from engine.executions.chat_writer import ChatWriter
from engine.models import ChatSource, Event, Execution, McpServer
from workspaces.access import access_member
from workspaces.core.errors import ConflictError, ReadOnlyRoleError
from workspaces.models import Member, User


@transaction.atomic
def decide_approval(
    *,
    user: User,
    execution_id: UUID,
    is_approved: bool,
    call_id: str | None = None,
    always: bool = False,
) -> None:
    """Answer the pending call. `call_id` stops a double click from approving the next call."""
    with lock_execution(user, execution_id) as (writer, execution):
        is_waiting = execution.awaits_approval
        pending_calls = lifecycle.load_pending_calls(writer, execution) if is_waiting else []
        if not pending_calls or (call_id and call_id != pending_calls[0].id):
            raise ConflictError("That call is not waiting for approval.")
        if is_approved:
            approval_requests = Event.objects.filter(
                execution=execution, type=events.ApprovalRequested.tag
            )
            request = events.ApprovalRequested.from_row(approval_requests.latest("seq"))
            actor = access_member(user, writer.chat.workspace_id)
            if not can_approve(actor, request):
                raise ReadOnlyRoleError
            if always:
                _waive_requested_tool(actor, request)
            _approve_sources(writer, request)
            Execution.objects.filter(pk=execution.id).update(approved_call_id=pending_calls[0].id)
            answer_event = events.ApprovalAnswered(pending_calls[0].id, approved=True)
            writer.emit_event(execution, answer_event, "Approved")
        else:
            lifecycle.decline_call(writer, execution)
        lifecycle.resume_execution(writer, execution)


def can_approve(member: Member, request: events.ApprovalRequested) -> bool:
    """A viewer cannot approve a write, which can be pending from before their demotion."""
    if member.can_write:
        return True
    if request.server_id:
        servers = McpServer.objects.filter(pk=request.server_id)
        tools = (tool for server in servers for tool in server.tools)
        return any(tool["name"] == request.name and tool["reads"] for tool in tools)
    return bool(request.audience and request.audience.is_outside)


def _approve_sources(writer: ChatWriter, request: events.ApprovalRequested) -> None:
    if request.audience and request.restricted_sources:
        source_ids = [source.id for source in request.restricted_sources]
        rows = list(ChatSource.objects.filter(chat=writer.chat, pk__in=source_ids))
        for row in rows:
            row.approved_audiences.append(request.audience.key)
        ChatSource.objects.bulk_update(rows, ["approved_audiences"])


def _waive_requested_tool(actor: Member, request: events.ApprovalRequested) -> None:
    if not request.server_id:
        raise ValidationError("Only the approval of an MCP server's tool can be waived.")
    waive_approval(actor=actor, server_id=UUID(request.server_id), tool=request.name, waived=True)
