"""The list of Onniebots in the Superagent's prompt."""

from uuid import UUID

from engine.executions.untrusted import wrap_untrusted_text
from engine.models import Bot
from workspaces.core.text import limit_lines
from workspaces.rendering.references import format_reference

MAX_DIRECTORY_BYTES = 12_000
CONSULTATION_INSTRUCTIONS = (
    "Ask a bot with consult_bot when the person names it or it knows better."
)
DELEGATION_INSTRUCTIONS = (
    "For longer work, use create_task with assignee_bot_id: you get the results to combine."
)


def format_bot_lines(workspace_id: UUID) -> list[str]:
    bots = Bot.objects.filter(workspace=workspace_id, trashed_at=None, is_active=True)
    return [
        f"- {format_reference(bot)}, {'accepts' if bot.accept_delegated_work else 'takes no'} Tasks"
        + (": you" if bot.is_superagent else f": {bot.description}")
        for bot in bots.order_by("created_at")
    ]


def build_bot_directory(workspace_id: UUID) -> str:
    lines = format_bot_lines(workspace_id)
    included_lines = limit_lines(lines, MAX_DIRECTORY_BYTES)
    if omitted_count := len(lines) - len(included_lines):
        included_lines.append(
            f"- {omitted_count:,} more: explore_bots(offset={len(included_lines)})"
        )
    return f"{wrap_untrusted_text('\n'.join(included_lines))}\n\n{CONSULTATION_INSTRUCTIONS}"
