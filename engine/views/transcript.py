"""Builds the transcript that the chat page displays from the chat's events."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from engine.executions import events
from engine.executions.citations import CitationResolver
from engine.models import Chat, Event, Execution, Message, MessageRole, Status
from engine.models.executions import OPEN_FILTER, WITHDRAWN_FILTER
from engine.views.trace import Trace

TURN_PAGE_SIZE = 20
# Each has a template, `chat/cards/TAG.html`.
CARD_EVENT_TYPES = (
    *(events.PlanUpdated, events.InputRequested, events.ApprovalRequested, events.TierSuggested),
    *(events.ReplyEmpty, events.ChangeRecorded, events.BudgetLow, events.TaskReported),
    *(events.CallUnexecuted, events.FileCreated, events.TableCreated),
)


@dataclass
class Part[T: events.Payload]:
    """One element of a turn: a reply, question, plan, tier suggestion or change."""

    event: Event
    payload: T
    text: str = ""
    is_undone: bool = False
    files: Any = None


@dataclass
class Turn:
    execution: Execution
    user_message: Message
    parts: list[Part[Any]] = field(default_factory=list)
    trace: Trace = field(default_factory=Trace)
    activity: str = ""
    shared_file_ids: set[str] = field(default_factory=set)  # Ids of the turn's shared files.
    _sources: dict[str, events.WebSource] = field(default_factory=dict)
    seconds: float = 0
    _active_start_time: datetime | None = None
    _consultations: dict[str, Trace] = field(default_factory=dict)

    @property
    def is_running(self) -> bool:
        return self.execution.status == Status.RUNNING

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self._filter_parts(events.Replied))

    @property
    def changes(self) -> list[Part[events.ChangeRecorded]]:
        """The changes that have not been undone."""
        return [part for part in self._filter_parts(events.ChangeRecorded) if not part.is_undone]

    @property
    def sources(self) -> list[events.WebSource]:
        """The pages that were fetched or cited or, if there are none, all search results."""
        all_sources, text = list(self._sources.values()), self.text
        cited_sources = [source for source in all_sources if source.read or source.url in text]
        return (cited_sources or all_sources)[:12]

    @property
    def is_truncated(self) -> bool:
        reply = self._find_last_part(events.Replied)
        return bool(reply and reply.payload.cut_off)

    @property
    def question(self) -> Part[Any] | None:
        """The pending input or approval request."""
        if self.execution.awaits_input:
            return self._find_last_part(events.InputRequested)
        return self._find_last_part(events.ApprovalRequested) if self.execution.is_paused else None

    def add_event(self, event: Event, payload: events.Payload, message: Message | None) -> None:
        self._update_activity(event, payload)
        if isinstance(payload, events.ToolReturned):
            self._sources |= {source.url: source for source in payload.sources or ()}
        if event.execution_id != self.execution.id:
            trace = self._consultations[str(event.execution_id)]
            return trace.add_event(payload, event.narration, message)
        self.trace.add_event(payload, event.narration, message)
        text = message.content if message else ""
        match payload:
            case events.Replied() if text.strip():
                self.parts.append(Part(event, payload, text))
            case events.InputAnswered():
                self.parts.append(Part(event, payload, text, files=message and message.files))
            case events.ConsultationStarted() if step := self.trace.find_step(payload.call_id):
                step.nested_trace = self._consultations[payload.child_execution_id] = Trace()
            case events.PlanUpdated() if plan := self._find_last_part(events.PlanUpdated):
                plan.event, plan.payload = event, payload
            case events.ApprovalAnswered():
                if request := self._find_last_part(events.ApprovalRequested):
                    request.text = event.narration
            case events.ChangeUndone():
                for change in self.changes:
                    change.is_undone = change.payload.change_id == payload.change_id
            case events.FileShared():
                self.shared_file_ids.add(payload.id)
            case events.LessonLearned():
                self.parts.append(Part(event, payload, payload.scope))
            case events.LessonJudged():
                for lesson in self._filter_parts(events.LessonLearned):
                    if lesson.payload.memory_id == payload.memory_id:
                        lesson.text, lesson.is_undone = payload.scope, payload.verdict == "undo"
            case _ if type(payload) in CARD_EVENT_TYPES:
                self.parts.append(Part(event, payload, text))
        return self._update_duration(event, payload)

    def _update_activity(self, event: Event, payload: events.Payload) -> None:
        match payload:
            case events.ToolCalled(name="update_plan") | events.ToolReturned(name="update_plan"):
                pass  # Keep the plan's current step.
            case events.Replied() | events.ConsultationReplied() | events.BudgetLow():
                pass
            case events.TaskReported() | events.LessonLearned() | events.LessonJudged():
                pass
            case events.ToolReturned() | events.InputAnswered() | events.ApprovalAnswered():
                if event.execution_id == self.execution.id:
                    self.activity = "Thinking"
            case _:
                self.activity = event.narration.removesuffix(".")

    def _update_duration(self, event: Event, payload: events.Payload) -> None:
        """Add active time to `seconds`. Time spent waiting for the user is excluded."""
        match payload:
            case events.ExecutionStarted() | events.InputAnswered() | events.ApprovalAnswered():
                self._active_start_time = event.created_at
            case events.ExecutionEnded() if self._active_start_time:
                self.seconds += (event.created_at - self._active_start_time).total_seconds()
                self._active_start_time = None

    def _filter_parts[T: events.Payload](self, payload_class: type[T]) -> list[Part[T]]:
        return [part for part in self.parts if isinstance(part.payload, payload_class)]

    def _find_last_part[T: events.Payload](self, payload_class: type[T]) -> Part[T] | None:
        return next(reversed(self._filter_parts(payload_class)), None)


@dataclass
class Transcript:
    turns: list[Turn]
    queued_turns: list[Turn]
    # Text that started streaming before this `seq` is already in `turns` or was discarded.
    last_reply_end_seq: int
    citations: CitationResolver
    has_earlier: bool = False
    removed_ids: list[UUID] = field(default_factory=list)

    @property
    def active_turn(self) -> Turn | None:
        last_turn = self.turns[-1] if self.turns else None
        return (
            last_turn
            if last_turn and (last_turn.is_running or last_turn.execution.is_paused)
            else None
        )


def load_latest_turns(chat: Chat, before_seq: int | None = None) -> Transcript:
    """Return the newest page of turns, or the page preceding message position `before`."""
    executions = _filter_visible_turns(chat)
    if before_seq is not None:
        first_message = Message.objects.filter(chat=chat, position=before_seq)
        executions = executions.filter(created_at__lt=first_message.values("execution__created_at"))
    started_executions = list(executions.exclude(started_at=None)[: TURN_PAGE_SIZE + 1])
    transcript = _build_transcript(
        chat, [*executions.filter(started_at=None), *started_executions[:TURN_PAGE_SIZE]]
    )
    transcript.has_earlier = len(started_executions) > TURN_PAGE_SIZE
    return transcript


def load_changed_turns(chat: Chat, after_seq: int) -> Transcript:
    """Return the turns with an event whose `seq` exceeds `after`, and all open turns."""
    new_events = Event.objects.filter(chat=chat, seq__gt=after_seq)
    changed_ids = set(new_events.values_list("execution", flat=True))
    executions = list(_filter_visible_turns(chat).filter(OPEN_FILTER | Q(pk__in=changed_ids)))
    transcript = _build_transcript(chat, executions)
    transcript.removed_ids = list(changed_ids - {execution.id for execution in executions})
    return transcript


def _filter_visible_turns(chat: Chat) -> QuerySet[Execution]:
    root_executions = Execution.objects.filter(chat=chat, parent_execution=None)
    return root_executions.exclude(WITHDRAWN_FILTER).order_by("-created_at")


def _build_transcript(chat: Chat, latest_executions: list[Execution]) -> Transcript:
    executions = {execution.id: execution for execution in reversed(latest_executions)}
    # Query events first: each message that they refer to was committed with them.
    with_children = Execution.objects.filter(
        Q(pk__in=executions) | Q(parent_execution__in=executions)
    )
    rows = Event.objects.filter(execution__in=with_children).order_by("seq")
    parsed_rows = [(row, events.parse_payload(row.type, row.data)) for row in rows]
    root_executions = {
        UUID(payload.child_execution_id): row.execution_id
        for row, payload in parsed_rows
        if isinstance(payload, events.ConsultationStarted)
    }
    messages = list(
        Message.objects.filter(execution__in=[*executions, *root_executions]).defer(
            "provider_state"
        )
    )
    messages_by_position = {message.position: message for message in messages}
    first_messages = {
        stored_message.execution_id: stored_message
        for stored_message in messages
        if stored_message.role == MessageRole.USER and not stored_message.tool_call_id
    }
    execution_ids = (id for id in executions if id in first_messages)
    turns = {id: Turn(executions[id], first_messages[id]) for id in execution_ids}
    for row, payload in parsed_rows:
        if turn := turns.get(root_executions.get(row.execution_id, row.execution_id)):
            turn.add_event(row, payload, messages_by_position.get(row.seq))
    return Transcript(
        turns=[turn for turn in turns.values() if turn.execution.started_at],
        queued_turns=[turn for turn in turns.values() if not turn.execution.started_at],
        last_reply_end_seq=max(
            (row.seq for row, payload in parsed_rows if events.is_reply_end(payload)), default=0
        ),
        citations=_resolve_citations(chat, turns.values()),
    )


def _resolve_citations(chat: Chat, turns: Collection[Turn]) -> CitationResolver:
    """Rewrite the citations in the replies of `turns`."""
    citations = CitationResolver(chat)
    citations.load_passages(turn.text for turn in turns)
    for turn in turns:
        for part in turn.parts:
            if isinstance(part.payload, events.Replied):
                part.text = citations.resolve_reply(part.text, turn.execution.id)
    return citations
