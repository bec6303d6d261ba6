"""The message that starts or resumes a run. Text that its owner did not write is untrusted."""

from datetime import datetime

from engine.executions.untrusted import Span, join_spans
from engine.models import Bot
from workspaces.core.text import limit_lines
from workspaces.models import Member, Task
from workspaces.rendering.display_names import DisplayNameLookup
from workspaces.rendering.references import format_reference

MAX_COMMENT_BYTES = 60_000
MAX_COMMENTS, MAX_FILES = 200, 50
TASK_RUN_INSTRUCTIONS = (
    "You work on this Task unattended, and it is in progress already. Your final reply is posted "
    "on it for the whole team, and marks it done unless you set another status, so make that "
    "reply the result. If you cannot go on without an answer, use request_input."
)
OUTCOME_INSTRUCTIONS = (
    " If the work cannot be done, call update_task with the status failed before you reply. To hand"
    " it to a person, set its assignee."
)

type Part = tuple[str, bool]  # A paragraph, and whether it is untrusted.


def build_task_message(
    actor: Member, bot: Bot, task: Task, cutoff_time: datetime | None
) -> tuple[str, list[Span]]:
    display_names = DisplayNameLookup(actor, should_include_bots=False)
    metadata = f"Priority: {task.priority}." + (f" Due: {task.due_date}." if task.due_date else "")
    authors = _format_authors(display_names, task)
    text = f"Task: {format_reference(task)}\nWritten by {authors}. {metadata}"
    task_span = (f"{text}\n\n{task.description}".strip(), task.author_ids != [actor.user_id])
    files, comments = (format_task_files(task), True), format_comments(actor, task, cutoff_time)
    can_update = bot.allowed_tools is None or "update_task" in bot.allowed_tools
    instructions = TASK_RUN_INSTRUCTIONS + (OUTCOME_INSTRUCTIONS if can_update else "")
    return join_spans([task_span, files, *comments, (instructions, False)])


def format_task_files(task: Task) -> str:
    attached_files = task.files.filter(trashed_at=None).order_by("created_at")
    lines = [f"File: {format_reference(file)}" for file in attached_files[:MAX_FILES]]
    if len(lines) == MAX_FILES and (omitted_count := attached_files.count() - MAX_FILES):
        lines.append(f"({omitted_count:,} more files are attached. explore_search finds them.)")
    return "\n".join(lines)


def format_comments(actor: Member, task: Task, cutoff_time: datetime | None) -> list[Part]:
    """Return the comments updated after `since`, or the latest that fit `MAX_COMMENT_BYTES`."""
    comments = task.comments.filter(trashed_at=None)
    display_names = DisplayNameLookup(actor, should_include_bots=False)
    if cutoff_time:
        own_reply_filter = {"author": actor.user_id, "via_bot_id": task.assignee_bot_id}
        comments = comments.filter(updated_at__gt=cutoff_time).exclude(**own_reply_filter)
    latest_comments = list(comments.order_by("-created_at")[: MAX_COMMENTS + 1])
    authors = (
        display_names.get_author_name(row.author_id, row.via_bot_id) for row in latest_comments
    )
    lines = (
        f"Comment by {name}:\n{row.body}"
        for name, row in zip(authors, latest_comments, strict=True)
    )
    texts = limit_lines(lines, MAX_COMMENT_BYTES)[:MAX_COMMENTS]
    parts = [
        (text, (comment.author_id, comment.via_bot_id) != (actor.user_id, None))
        for text, comment in zip(texts, latest_comments, strict=False)
    ]
    if len(parts) < len(latest_comments):
        parts.append(("(Earlier comments are left out. Read them with explore_tasks.)", False))
    return parts[::-1]


def _format_authors(display_names: DisplayNameLookup, task: Task) -> str:
    if task.author_ids is None:
        return "unknown members"
    names = (display_names.members.get(id, "a bot or a former member") for id in task.author_ids)
    return " and ".join(dict.fromkeys(names))
