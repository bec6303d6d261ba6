"""The results of delegated Tasks, as notes on the user message that follows them."""

from datetime import datetime

from django.db.models import Q

from engine.executions import events
from engine.executions.untrusted import wrap_untrusted_text
from engine.llm.slots import resolve_slot
from engine.llm.tokens import estimate_tokens
from engine.models import Event, Execution, Message
from engine.models.task_runs import UNAVAILABLE_STATUS
from workspaces.core.text import truncate_bytes

MAX_REPORT_COUNT = 100
MAX_TOTAL_TOKENS = 25_000
SMALL_CONTEXT_TOKENS = 8000
CONTEXT_FRACTION = 0.2
TRUNCATION_NOTE = "\n(That result is cut. explore_tasks reads all of it.)"
STATUS_TEXTS = {
    UNAVAILABLE_STATUS: "was deleted, or can no longer be read",
    **dict.fromkeys(["todo", "in_progress", "needs_input"], "is open, and no bot works on it"),
}


def format_task_results(execution: Execution, cutoff_time: datetime | None) -> list[str]:
    """Format the reports that resumed `execution`, and any others after `cutoff_time`."""
    if not (cutoff_time or execution.report_seqs):
        return []
    report_filter = Q(seq__in=execution.report_seqs or [])
    if cutoff_time:
        report_filter |= Q(created_at__gt=cutoff_time)
    rows = Event.objects.filter(report_filter, chat=execution.chat_id, type=events.TaskReported.tag)
    latest_rows = reversed(list(rows.order_by("-seq")[:MAX_REPORT_COUNT]))
    # A Task's later report replaces its earlier one.
    if not (rows_by_task := {row.data["task_id"]: row for row in latest_rows}):
        return []
    seqs = [row.seq for row in rows_by_task.values()]
    messages = Message.objects.filter(chat=execution.chat_id, position__in=seqs)
    texts = dict(messages.values_list("position", "content"))
    token_counts = [estimate_tokens(text) for text in texts.values()]
    max_tokens = _compute_token_limit(token_counts, _get_max_total_tokens(execution))
    return [
        _format_result(events.TaskReported.from_row(row), texts.get(row.seq, ""), max_tokens)
        for row in rows_by_task.values()
    ]


def _format_result(report: events.TaskReported, text: str, max_tokens: int) -> str:
    heading = f"{report.reference} {STATUS_TEXTS.get(report.status, f'is {report.status}')}"
    excerpt = truncate_bytes(text, len(text.encode()) * max_tokens // estimate_tokens(text))
    result = wrap_untrusted_text(f"{heading}: {excerpt}" if text else f"{heading}.")
    return result if excerpt == text else result + TRUNCATION_NOTE


def _get_max_total_tokens(execution: Execution) -> int:
    from engine.llm import catalog  # It is slow to import, and the web process does not need it.

    slot = resolve_slot(execution.chat.tier, execution.variant)
    # A new worker fetches the window only after this, and it may turn out to be small.
    is_known = slot and catalog.is_context_window_known(slot)
    default_tokens = catalog.DEFAULT_CONTEXT_TOKENS if is_known else SMALL_CONTEXT_TOKENS
    window_tokens = (slot and catalog.get_context_window(slot)) or default_tokens
    return min(MAX_TOTAL_TOKENS, int(window_tokens * CONTEXT_FRACTION))


def _compute_token_limit(token_counts: list[int], max_total_tokens: int) -> int:
    """Return the largest limit for each text that keeps their sum within `max_total_tokens`."""
    remaining_tokens = max_total_tokens
    for index, token_count in enumerate(sorted(token_counts)):
        if token_count > (equal_share := remaining_tokens // (len(token_counts) - index)):
            return equal_share
        remaining_tokens -= token_count
    return max_total_tokens
