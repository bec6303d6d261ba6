"""Acts as the person in a case: sends the request, answers pauses and reads the result.

Call each function in a transaction with the requester's identity.
"""

from collections.abc import Iterator
from typing import NamedTuple

from django.core.exceptions import ValidationError

from engine.actions.approvals import can_approve, decide_approval
from engine.actions.chats import create_chat
from engine.actions.turns import send_message
from engine.evaluations.cases import Case
from engine.evaluations.scoring import Response
from engine.evaluations.temporary_workspace import TemporaryWorkspace, build_file_contents
from engine.executions import events
from engine.executions.citations import export_citations
from engine.executions.lifecycle import END_NARRATIONS
from engine.models import (
    Chat,
    ChatFile,
    Evaluation,
    Event,
    Execution,
    Message,
    MessageRole,
    Reason,
    Status,
)
from workspaces.core.text import truncate_text
from workspaces.db.transactions import execute_query
from workspaces.models import Member
from workspaces.storage import populate_file

MAX_TRACE_STEPS = 300
MAX_STEP_CHARACTERS = 4000
# One statement has one snapshot, so it cannot miss work that passes from one table to another.
_HAS_PENDING_WORK_SQL = """
    SELECT EXISTS (SELECT FROM engine_executions WHERE status = 'running') OR EXISTS (
        SELECT FROM engine_task_runs
        WHERE state = 'queued' AND not_before BETWEEN now() AND now() + interval '1 hour'
    ) OR EXISTS (
        SELECT FROM onnie.due_work(1000000, 1000000)
        WHERE owner = %s AND subject NOT IN (SELECT id FROM workspaces_templates)
    )
"""
_APPROVAL_EVENT_TYPES = (events.ApprovalRequested.tag, events.ApprovalAnswered.tag)


class TraceStep(NamedTuple):
    thread: str
    type: str
    text: str


def find_request_chat() -> Chat | None:
    return Chat.objects.order_by("created_at").first()


def send_request(workspace: TemporaryWorkspace, evaluation: Evaluation, case: Case) -> None:
    requester = workspace.requester
    chat = create_chat(actor=requester, bot_id=workspace.evaluated_bot_id, tier=evaluation.tier)
    for file in case.attachments:
        attachment = ChatFile(chat=chat, user=requester.user, is_waiting=True)
        populate_file(attachment, *build_file_contents(file)).save()
    Chat.objects.filter(pk=chat.id).update(has_waiting_files=bool(case.attachments))
    send_message(
        user=requester.user, chat_id=chat.id, content=case.request, variant=evaluation.variant
    )


def answer_pauses(requester: Member, chat: Chat, case: Case) -> None:
    """Answer each pending approval, and a question in `chat` while `case` has answers left."""
    for execution in Execution.objects.filter(reason=Reason.AWAITING_APPROVAL):
        rows = Event.objects.filter(execution=execution, type=events.ApprovalRequested.tag)
        request = events.ApprovalRequested.from_row(rows.latest("seq"))
        is_approved = _should_approve(case, request) and can_approve(requester, request)
        decide_approval(user=requester.user, execution_id=execution.id, is_approved=is_approved)
    if answer := _find_next_answer(chat, case):
        send_message(user=requester.user, chat_id=chat.id, content=answer)
        Chat.objects.filter(pk=chat.id).update(learn_at=None)  # Learning is no part of a case.


def has_pending_work(requester: Member, chat: Chat, case: Case) -> bool:
    [(is_busy,)] = execute_query(_HAS_PENDING_WORK_SQL, requester.user_id)
    # A run can pause after `answer_pauses`. Once nothing runs, the pauses no longer change.
    return bool(
        is_busy
        or Execution.objects.filter(reason=Reason.AWAITING_APPROVAL).exists()
        or _find_next_answer(chat, case)
    )


def load_response(chat: Chat, timeout_error: str) -> Response:
    """Raise ValidationError if the case ended for a cause that would end every other one too."""
    for execution in Execution.objects.filter(reason__in=[Reason.BUDGET, Reason.NO_MODEL]):
        raise ValidationError(execution.error)
    turn = Execution.objects.filter(chat=chat, parent_execution=None).latest("created_at")
    replies = Message.objects.filter(chat=chat, role=MessageRole.ASSISTANT, in_consultation=False)
    last_reply = replies.order_by("position").last()
    reply = export_citations(chat, last_reply.content, turn.id) if last_reply else ""
    if turn.awaits_input:
        rows = Event.objects.filter(execution=turn, type=events.InputRequested.tag)
        request = events.InputRequested.from_row(rows.latest("seq"))
        reply = "\n".join([reply, request.question, *request.options])
    results = Event.objects.filter(type=events.ToolReturned.tag, data__ok=True)
    error = turn.error
    if turn.status == Status.INTERRUPTED and not turn.is_paused:
        error = error or f"{END_NARRATIONS.get(turn.reason, turn.reason)}."
    return Response(reply, {row.data["name"] for row in results}, timeout_error or error)


def load_trace() -> list[dict[str, str]]:
    steps = [
        step._replace(text=truncate_text(step.text, MAX_STEP_CHARACTERS))
        for chat in Chat.objects.select_related("bot").order_by("created_at")
        for step in _iterate_steps(chat)
    ]
    if (omitted_count := len(steps) - MAX_TRACE_STEPS) > 0:
        steps[MAX_TRACE_STEPS:] = [TraceStep("Chat", "note", f"{omitted_count:,} more steps")]
    return [step._asdict() for step in steps]


def _should_approve(case: Case, request: events.ApprovalRequested) -> bool:
    if case.approvals != "default":
        return case.approvals == "approve"
    return not (request.restricted_sources or (request.audience and request.audience.is_outside))


def _find_next_answer(chat: Chat, case: Case) -> str | None:
    if not Execution.objects.filter(chat=chat, reason=Reason.AWAITING_INPUT).exists():
        return None
    answer_count = Event.objects.filter(chat=chat, type=events.InputAnswered.tag).count()
    return next(iter(case.answers[answer_count:]), None)


def _iterate_steps(chat: Chat) -> Iterator[TraceStep]:
    chat_label = f"{chat.bot}, on the Task “{chat.title}”" if chat.task_id else "Chat"
    messages = Message.objects.filter(chat=chat).select_related("execution__bot")
    messages_by_position = {message.position: message for message in messages}
    for event in Event.objects.filter(chat=chat).order_by("seq"):
        if event.type in _APPROVAL_EVENT_TYPES:
            yield TraceStep(chat_label, "approval", event.narration)
        if message := messages_by_position.get(event.seq):
            label = f"{message.execution.bot}, consulted" if message.in_consultation else chat_label
            if message.content:
                yield TraceStep(label, message.role, message.content)
            for call in message.tool_calls:
                yield TraceStep(label, "call", f"{call.name} {call.arguments}")
