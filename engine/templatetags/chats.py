import json
from typing import Any

from django import template
from django.utils.html import format_html, format_html_join

from engine.actions.approvals import can_approve
from engine.executions import events
from engine.executions.citations import CitationResolver
from engine.models import Chat, SourceKind
from engine.providers.types import Endpoint, ToolCall
from engine.task_runs.queue import filter_open_runs
from engine.views.sidebar import build_chat_list_context
from workspaces.models import Member, Task, TaskStatus
from workspaces.rendering.display_names import DisplayNameLookup

MAX_DISPLAY_LENGTH = 2000

register = template.Library()
register.filter(can_approve)
register.inclusion_tag("chat/list.html", name="chat_list")(build_chat_list_context)


@register.filter
def format_inline_code(text: str) -> str:
    """Render `backticks` as <code> and escape everything else: `text` may quote a provider."""
    segments = [*text.split("`"), ""]
    segment_pairs = zip(segments[::2], segments[1::2], strict=False)
    return format_html_join("", "{}<code>{}</code>", segment_pairs)


@register.filter
def truncate_with_count(text: str) -> str:
    omitted_count = len(text) - MAX_DISPLAY_LENGTH
    return (
        f"{text[:MAX_DISPLAY_LENGTH]}… ({omitted_count:,} more characters)"
        if omitted_count > 0
        else text
    )


@register.filter
def format_duration(duration_seconds: float) -> str:
    minutes, remaining_seconds = divmod(max(1, round(duration_seconds)), 60)
    return f"{minutes} min {remaining_seconds} s" if minutes else f"{remaining_seconds} s"


@register.filter
def format_cost(reply: events.Replied | events.ConsultationReplied | None) -> str:
    if not reply:
        return ""
    credits_text = f" · {reply.credits:.4f} credits" if reply.credits else ""
    return format_html('<span class="cost">{} tokens{}</span>', f"{reply.tokens:,}", credits_text)


@register.filter
def strip_extension(name: str) -> str:
    return name.rpartition(".")[0]


@register.filter
def extract_host(url: str) -> str:
    return Endpoint(url).host.removeprefix("www.")


@register.filter
def extract_code(call: ToolCall) -> str:
    code = json.loads(call.arguments).get("code") if call.name == "run_code" else None
    return code if isinstance(code, str) else ""


@register.filter
def indent_json(arguments: str) -> str:
    return json.dumps(json.loads(arguments), indent=2, ensure_ascii=False)


@register.filter
def format_arguments(arguments: str) -> list[tuple[str, str]]:
    """Return each argument's name and full value. Strings are shown without JSON escapes."""
    return [
        (name, value if isinstance(value, str) else indent_json(json.dumps(value)))
        for name, value in json.loads(arguments).items()
    ]


@register.filter
def format_source_kind(kind: str) -> str:
    return SourceKind(kind).label


@register.filter
def format_task_status(status: str) -> str:
    return str(dict(TaskStatus.choices).get(status, status.capitalize()))


@register.simple_block_tag(name="chat_cards")
def render_chat_cards(content: str, citations: CitationResolver) -> str:
    """Like `{% cards %}`, for a chat's turns."""
    return citations.render_cards(content)


@register.inclusion_tag("tasks/run.html")
def render_task_run(task: Task, member: Member, display_names: DisplayNameLookup) -> dict[str, Any]:
    """Return the template context for the state of the bot's run on `task`."""
    run = filter_open_runs(task).order_by("created_at").first() if task.assignee_bot_id else None
    threads = Chat.objects.filter(task=task, user=member.user_id, last_seq__gt=0).only("id")
    return {
        "task": task,
        "member": member,
        "bot": task.assignee_bot_id and display_names.get_assignee_name(task),
        "state": run and run.state,
        "owner": run
        and ("you" if run.user_id == member.user_id else display_names.get_name(run.user_id, None)),
        "thread": threads.order_by("last_sent_at").last(),
    }
