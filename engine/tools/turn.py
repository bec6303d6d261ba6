"""Tools that control the current turn."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from engine.executions import events
from engine.models import Reason, Tier, Variant
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import Result, build_status
from workspaces.core.text import truncate_text

MAX_ITEMS = 50


def _validate_item_count(items: list[Any] | None) -> list[Any] | None:
    if items and len(items) > MAX_ITEMS:
        raise ValueError(f"give at most {MAX_ITEMS}")
    return items


# No maxLength in the schema: llama.cpp compiles it to a grammar that exceeds its size limit.
Line = Annotated[str, Field(min_length=1), AfterValidator(lambda text: truncate_text(text, 1000))]
Text = Annotated[str, Field(min_length=1), AfterValidator(lambda text: truncate_text(text, 20_000))]
ItemCountValidator = AfterValidator(_validate_item_count)


class PlanStep(BaseModel):
    title: Line
    status: Literal["todo", "in_progress", "done"]


@tool("Asking you a question", is_personal=True, can_publish=False)
def request_input(
    ctx: ToolContext,
    question: Text,
    options: Annotated[list[Line] | None, ItemCountValidator] = None,
) -> Result:
    """Ask the person and wait, when you cannot go on otherwise."""
    request = events.InputRequested(ctx.call.id, question, options or [])
    ctx.pause_execution(Reason.AWAITING_INPUT, request, question)


@tool("Updating the plan", read_only=True)
def update_plan(ctx: ToolContext, steps: Annotated[list[PlanStep], ItemCountValidator]) -> Result:
    """Show the whole checklist of longer work."""
    done_count = sum(step.status == "done" for step in steps)
    progress_text = f"{done_count} of {len(steps)} steps done"
    current_title = next(
        (step.title for step in steps if step.status == "in_progress"), progress_text
    )
    ctx.emit_event(
        events.PlanUpdated(ctx.call.id, [step.model_dump() for step in steps]), current_title
    )
    return build_status(f"The plan is shown: {progress_text}.", "Updated the plan")


@tool("Suggesting a stronger model", is_personal=True, can_publish=False)
def suggest_tier_upgrade(ctx: ToolContext, reason: Line) -> Result:
    """Offer a stronger model for a hard request."""
    if ctx.writer.chat.tier == Tier.FAST:
        ctx.emit_event(events.TierSuggested(ctx.call.id, Tier.PRO, ctx.execution.variant), reason)
    elif ctx.execution.variant == Variant.STANDARD:
        ctx.emit_event(events.TierSuggested(ctx.call.id, Tier.PRO, Variant.HIGH), reason)
    else:
        text = "You are the most capable model here. Answer as well as you can."
        return build_status(text, "Found no stronger model")
    text = "The offer is shown. Now answer as well as you can."
    return build_status(text, "Suggested a stronger model")
