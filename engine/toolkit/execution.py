"""Runs one tool call. Errors in the call are returned to the model as actionable results."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import Http404

from engine.actions.changes import record_change
from engine.executions import events
from engine.executions.audience import Audience, build_project_sources, load_audiences
from engine.executions.citations import export_nested_citations
from engine.models import Event, Kind
from engine.toolkit.context import ExecutionPaused, ToolContext
from engine.toolkit.entity_names import replace_names, resolve_names
from engine.toolkit.moves import require_move_approval
from engine.toolkit.record_approval import require_record_approval
from engine.toolkit.results import DeferredCall, Result, build_status
from workspaces.access import require_role
from workspaces.actions.writes import WriteLog, record_writes
from workspaces.core.errors import ApprovalRequiredError, format_error
from workspaces.db.transactions import CONNECTION_ERRORS
from workspaces.models import Role

logger = logging.getLogger(__name__)
UNKNOWN_OUTCOME_TEXT = (
    "Outcome unknown: Onnie restarted while this call was under way, and did not send it again. "
    "It may have taken effect."
)


def start_tool_call(ctx: ToolContext) -> Result | DeferredCall[Any]:
    call = ctx.call
    if (tool := ctx.tool_set.get(call.name)) is None or not tool.is_available_to(ctx.bot):
        text = f"Error: {ctx.tool_set.format_unknown_tool(call.name, ctx.bot, ctx.member)}"
        return build_status(text, f"Asked for an unknown tool, {call.name}", ok=False)

    def invoke_tool() -> Result | DeferredCall[Any]:
        if not tool.is_for_viewers:
            ctx.member.require_writer()
        if call.problem:
            raise ValidationError(f"{call.problem} Call it again with a JSON object.")
        # An approval is for the entities that the names had then, even if they were renamed since.
        for request in ctx.load_approved_requests():
            ctx.entity_ids.update(request.entity_ids or {})
        ctx.entity_ids.update(resolve_names(call, ctx.bot, ctx.writer.chat, ctx.entity_ids))
        arguments = tool.parse_arguments(replace_names(call, ctx.entity_ids), ctx.bot)
        if not tool.read_only:
            arguments = export_nested_citations(ctx.writer.chat, arguments)
        if tool.is_editor_only and ctx.root.kind == Kind.TASK_RUN:
            # These tools affect every later run, and a Task run is unattended.
            require_role(ctx.member, Role.EDITOR, Role.ADMIN)
            ctx.require_approval(f"Allow this: {_narrate_call(ctx)}")
        return tool.function(ctx, **arguments)

    step = _run_atomically(ctx, invoke_tool)
    if isinstance(step, DeferredCall) and step.at_most_once:
        sent_calls = Event.objects.filter(execution=ctx.execution, type=events.CallSent.tag)
        if sent_calls.filter(data__call_id=call.id):
            narration = f"The outcome of {call.name} is unknown"
            return build_status(UNKNOWN_OUTCOME_TEXT, narration, ok=False)
        ctx.emit_event(events.CallSent(call.id), _narrate_call(ctx))
    return step


def complete_tool_call(ctx: ToolContext, step: DeferredCall[Any], outcome: Any) -> Result:
    if isinstance(outcome, BaseException):
        return _build_error_result(ctx, outcome)
    return _run_atomically(ctx, lambda: step.on_complete(ctx, outcome), is_completing=True)


def _run_atomically[Step: Result | DeferredCall[Any]](
    ctx: ToolContext, callback: Callable[[], Step], *, is_completing: bool = False
) -> Step | Result:
    writer = ctx.writer
    event_count = len(writer.events)
    try:
        with transaction.atomic(), record_writes() as writes:
            with ctx.guard_reads():
                step = _run_with_permissions(ctx, callback)
            for item, old_project_id in writes.moved_items:
                require_move_approval(ctx, item, old_project_id)
            require_record_approval(ctx, writes)
            for audience in _get_audiences(ctx, step, writes, is_completing=is_completing):
                ctx.require_audience(audience)
            is_outside_call = isinstance(step, DeferredCall) and step.audience.is_outside
            if is_outside_call and ctx.member.user.evaluation_id:
                raise ValidationError("this workspace cannot reach services outside Onnie.")
            ctx.record_sources(build_project_sources(writes.project_ids))
            if writes and isinstance(step, Result):
                record_change(writer, ctx.root, step.summary, step.reference, writes)
            return step
    except CONNECTION_ERRORS:
        raise
    except Exception as error:
        del writer.events[event_count:]  # Discard the events of the rolled-back writes.
        if isinstance(error, ExecutionPaused):
            raise
        return _build_error_result(ctx, error)


def _run_with_permissions[Step](ctx: ToolContext, callback: Callable[[], Step]) -> Step:
    """Run `callback`. Pause for approval if a restricted run needs more than the member role."""
    if (bot_context := ctx.member.bot_context) and bot_context.is_restricted:
        ctx.member.bot_context = replace(bot_context, is_approved=ctx.is_approved)
    try:
        return callback()
    except ApprovalRequiredError as error:
        action = error.action or _narrate_call(ctx)
        ctx.require_approval(f"Others wrote part of this Task. Allow this: {action}")
        raise


def _get_audiences(
    ctx: ToolContext, step: Result | DeferredCall[Any], writes: WriteLog, *, is_completing: bool
) -> list[Audience]:
    """Return the audiences that the call's text would reach. A `DeferredCall` has not run yet."""
    tool = ctx.tool_set[ctx.call.name]
    if not tool.can_publish:
        return []
    audiences = load_audiences(writes.project_ids)
    if isinstance(step, DeferredCall):
        return [step.audience, *audiences]
    # Fail closed: a tool that is not read-only may have written without using an action.
    has_possible_writes = step.ok and not (tool.read_only or is_completing)
    return audiences or (load_audiences([step.project_id]) if has_possible_writes else [])


def _narrate_call(ctx: ToolContext) -> str:
    return ctx.tool_set.narrate_call(ctx.call, ctx.member.workspace_id)


def _build_error_result(ctx: ToolContext, error: BaseException) -> Result:
    text = f"Error: {format_tool_error(error)}"
    return build_status(text, f"Could not run {ctx.call.name}", ok=False)


def format_tool_error(error: BaseException) -> str:
    match error:
        case ValidationError():
            return format_error(error)
        case PermissionDenied():
            return str(error)
        case Http404():
            return "not found. Check the id, or pass the exact name in its place."
    logger.error("A tool raised an unexpected %s.", type(error).__name__, exc_info=error)
    return "the tool failed unexpectedly, and changed nothing in the workspace."
