"""The Superagent's tools for Onniebots."""

import json
from typing import Annotated, Any, Literal
from uuid import UUID

from django.shortcuts import get_object_or_404
from pydantic import Field

from engine.access import access_consultable_bot, filter_consultations, list_workspace_bots
from engine.actions import bots
from engine.models import MessageRole, Reason, Status
from engine.prompts.bot_directory import format_bot_lines
from engine.prompts.history import History
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import (
    MAX_RESULT_CHARACTERS,
    Offset,
    Result,
    build_status,
    build_write_result,
    get_version_map,
    limit_text,
    paginate_lines,
    paginate_text,
)
from engine.tools.turn import Text
from workspaces.access import get_for_update
from workspaces.rendering.references import format_reference

Instructions = Annotated[str, Field(description="Its instructions.")]
AllowList = Literal["all"] | list[str] | None
Variant = Literal["standard", "high"]
STOP_REASON_TEXTS = {
    Reason.ITERATION_CAP.value: "used up its steps",
    Reason.DEADLINE.value: "ran out of time",
    Reason.STOPPED.value: "was stopped",
}


@tool("Consulting {bot_id}", superagent_only=True, is_personal=True, can_publish=False)
def consult_bot(
    ctx: ToolContext,
    bot_id: UUID,
    question: Annotated[Text, Field(description="It sees nothing else of this chat.")],
) -> Result:
    """Ask a bot and get its answer."""
    # The agent loop has already run the consultation, outside any transaction.
    children = {child.call_id: child for child in filter_consultations(ctx.execution.id)}
    if (child := children.get(ctx.call.id)) is None or child.bot is None:
        access_consultable_bot(ctx.member, bot_id)
        text = "Error: that bot was not available."
        return build_status(text, "Could not consult a bot", ok=False)
    rows = History(child).get_current_turn()[1:]
    messages = [(row.role, row.content) for row in rows if row.content]
    bot, narration = format_reference(child.bot), f"Consulted {child.bot}"
    if child.status == Status.COMPLETED:
        has_answer = messages and messages[-1][0] == MessageRole.ASSISTANT
        reply_text = limit_text(messages[-1][1], 4 * MAX_RESULT_CHARACTERS) if has_answer else None
        return Result(f"{bot} answers:\n\n{reply_text or '(nothing)'}", narration)
    failure_text = f"could not finish. {child.error.removesuffix('.')}"
    cause_text = STOP_REASON_TEXTS.get(child.reason, failure_text)
    max_length = MAX_RESULT_CHARACTERS // max(1, len(messages))
    output = "\n\n".join(f"({role}) {limit_text(text, max_length)}" for role, text in messages)
    text = f"{bot} {cause_text}. What it had so far:\n\n{output or '(nothing)'}"
    return Result(text, f"{narration}, which {cause_text}", ok=False)


@tool("Creating bot {name}", superagent_only=True, is_editor_only=True, is_on_demand=True)
def create_bot(
    ctx: ToolContext,
    name: str,
    onnie_md: Instructions,
    purpose: str = "",
    avatar: Annotated[str, Field(description="An emoji.")] = "",
    accept_delegated_work: bool = False,
    allowed_tools: AllowList = None,
    allowed_skills: AllowList = None,
    default_model_variant: Variant = "standard",
) -> Result:
    """Create a bot."""
    bot = bots.create_bot(actor=ctx.member, **_extract_bot_fields(locals()))
    return build_write_result("Created bot", bot)


@tool("Updating {bot_id}", superagent_only=True, is_editor_only=True, is_on_demand=True)
def update_bot(
    ctx: ToolContext,
    bot_id: UUID,
    name: str | None = None,
    onnie_md: str | None = None,
    purpose: str | None = None,
    avatar: str | None = None,
    accept_delegated_work: bool | None = None,
    is_active: bool | None = None,
    allowed_tools: AllowList = None,
    allowed_skills: AllowList = None,
    default_model_variant: Variant | None = None,
) -> Result:
    """Change a bot. Read it first."""
    fields = _extract_bot_fields(locals())
    bot = get_for_update(list_workspace_bots(ctx.member), bot_id)
    if onnie_md is not None:
        ctx.require_current_version(bot)
    is_version_known = onnie_md is not None or ctx.has_known_version(bot)
    bot = bots.update_bot(actor=ctx.member, bot_id=bot_id, **fields)
    return build_write_result("Updated bot", bot, is_version_known=is_version_known)


@tool("Looking at the bots", superagent_only=True, read_only=True, is_on_demand=True)
def explore_bots(ctx: ToolContext, bot_id: UUID | None = None, offset: Offset = 0) -> Result:
    """Read one bot, or list them."""
    if bot_id is None:
        lines = format_bot_lines(ctx.member.workspace_id)
        text = paginate_lines("Bots:", lines[offset:], offset, len(lines))
        return Result(text, "Looked at the bots")
    bot = get_object_or_404(list_workspace_bots(ctx.member), pk=bot_id)
    names = (name for name in bot.restorable_fields if name != "onnie_md")
    field_lines = (f"{name}: {json.dumps(getattr(bot, name))}" for name in names)
    text = "\n".join([format_reference(bot), *field_lines, "", bot.onnie_md])
    return Result(paginate_text(text, offset), f"Read {bot}", seen=get_version_map(bot))


@tool(
    "Deleting {bot_id}",
    superagent_only=True,
    is_editor_only=True,
    can_publish=False,
    is_on_demand=True,
)
def delete_bot(ctx: ToolContext, bot_id: UUID) -> Result:
    """Delete a bot."""
    ctx.require_approval(f"Delete the bot {bots.access_deletable_bot(ctx.member, bot_id)}")
    bot = bots.delete_bot(actor=ctx.member, bot_id=bot_id)
    return build_status(f"Deleted {bot}.", f"Deleted bot {bot}", summary=f"Deleted bot {bot}")


def _extract_bot_fields(arguments: dict[str, Any]) -> Any:
    values = {name: arguments.get(name) for name in bots.BotFields.__annotations__}
    return {
        name: None if name.startswith("allowed_") and value == "all" else value
        for name, value in values.items()
        if value is not None
    }
