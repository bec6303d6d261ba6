"""The event types. A tag is stored in `Event.type`, and the fields in `Event.data`.

A field that equals its default is omitted from the JSON. Stored rows outlive releases, so a new
field needs a default.
"""

from typing import Any, Self
from uuid import UUID

from django.utils.functional import classproperty
from msgspec import Struct, convert, to_builtins

from engine.executions.audience import Audience
from engine.models import Event


class Payload(Struct, omit_defaults=True):
    """The base class of all event types."""

    @classproperty
    def tag(cls: Any) -> str:
        return str(cls.__struct_config__.tag)

    @classmethod
    def from_row(cls, row: Event) -> Self:
        return convert(row.data, cls)

    def as_data(self) -> dict[str, Any]:
        data: dict[str, Any] = to_builtins(self, enc_hook=str.__str__)
        del data["type"]
        return data


class WebSource(Struct, omit_defaults=True):
    title: str
    url: str
    read: bool = False  # Fetched, and not only listed in search results.


class CitablePassage(Struct):
    """Text that a tool gave the model. See engine.executions.citations."""

    id: str
    type: str  # With `entity_id`, the reference of the document that contains it.
    entity_id: str
    label: str
    url: str
    text: str

    @property
    def reference(self) -> str:
        return f"ref:{self.type}:{self.entity_id}?{self.url.partition('?')[2]}"


class RestrictedSource(Struct):
    id: str
    kind: str
    name: str


class CellPreview(Struct, omit_defaults=True):
    column: str
    before: str
    after: str | None = None  # None if the cell does not change.


class RowPreview(Struct):
    id: str
    number: int
    cells: list[CellPreview]


class RecordPreview(Struct):
    """What a call would do to records. See engine.toolkit.record_approval."""

    digest: str
    record_count: int
    is_deletion: bool
    rows: list[RowPreview]  # Of the first records only.


class ExecutionQueued(Payload, tag="execution_queued"): ...


class ExecutionStarted(Payload, tag="execution_start"):
    seen: dict[str, str] | None = None  # See `Result.seen`.


class ExecutionResumed(Payload, tag="execution_resumed"): ...


class ExecutionEnded(Payload, tag="execution_end"):
    status: str
    reason: str
    started: bool


class ExecutionRemoved(Payload, tag="execution_removed"): ...


class Replied(Payload, tag="message"):
    cut_off: bool
    tokens: int
    credits: float


class ReplyEmpty(Payload, tag="empty_reply"):
    cut_off: bool


class CallUnexecuted(Payload, tag="unexecuted_call"):
    name: str


class ModelCallRetried(Payload, tag="retry"):
    tool_name: str = ""  # Set if the discarded reply had a call to this tool as text.


class BudgetLow(Payload, tag="budget_warning"): ...


class HistoryTrimmed(Payload, tag="history_trimmed"): ...


class HistorySummarised(Payload, tag="history_summarised"): ...


class ProjectScoped(Payload, tag="project_scoped"):
    project_id: str


class SkillsLoaded(Payload, tag="skills_loaded"):
    keys: list[str]


class ToolCalled(Payload, tag="tool_call"):
    call_id: str
    name: str


class CallSent(Payload, tag="call_sent"):
    call_id: str


class ToolReturned(Payload, tag="tool_result"):
    call_id: str
    name: str
    ok: bool
    seen: dict[str, str] | None = None
    sources: list[WebSource] | None = None
    passages: list[CitablePassage] | None = None


class InputRequested(Payload, tag="input_request"):
    call_id: str
    question: str
    options: list[str]


class InputAnswered(Payload, tag="input_answer"):
    call_id: str


class ApprovalRequested(Payload, tag="approval_request"):
    call_id: str
    name: str
    arguments: str
    question: str = ""
    server_id: str | None = None  # Set for an MCP tool.
    audience: Audience | None = None
    restricted_sources: list[RestrictedSource] | None = None  # Set together with `audience`.
    preview: RecordPreview | None = None
    entity_ids: dict[str, str | None] | None = None  # See `ToolContext.entity_ids`.


class ApprovalAnswered(Payload, tag="approval_answer"):
    call_id: str
    approved: bool


class PlanUpdated(Payload, tag="plan_update"):
    call_id: str
    steps: list[dict[str, str]]


class TierSuggested(Payload, tag="tier_suggestion"):
    call_id: str
    tier: str
    variant: str


class ConsultationStarted(Payload, tag="consultation_start"):
    call_id: str
    child_execution_id: str
    bot_id: str


class ConsultationReplied(Payload, tag="consultation_step"):
    cut_off: bool
    tokens: int
    credits: float


class ConsultationEnded(Payload, tag="consultation_end"):
    call_id: str
    child_execution_id: str
    status: str
    reason: str


class TaskReported(Payload, tag="task_result"):
    task_id: str
    reference: str
    status: str


class ChangeRecorded(Payload, tag="change"):
    change_id: str
    summary: str
    reference: str


class ChangeUndone(Payload, tag="change_undone"):
    change_id: str


class TableCreated(Payload, tag="table"):
    markdown: str


class FileCreated(Payload, tag="file"):
    id: str
    name: str
    is_image: bool


class FileShared(Payload, tag="file_shared"):
    id: str
    reference: str


class LessonLearned(Payload, tag="learned"):
    memory_id: str
    content: str
    scope: str
    replaces: list[UUID]
    project_id: UUID | None = None  # Where it is shared, if not with the workspace.


class LessonJudged(Payload, tag="lesson_judged"):
    memory_id: str
    verdict: str
    scope: str


PAYLOAD_CLASSES = {cls.tag: cls for cls in Payload.__subclasses__()}


def parse_payload(tag: str, data: dict[str, Any]) -> Payload:
    """Convert `data`, an `Event.data` or a socket frame, to the class that has `tag`."""
    return convert(data, PAYLOAD_CLASSES.get(tag, Payload))


def is_reply_end(payload: Payload) -> bool:
    """Whether the text that was streamed before `payload` is now stored or discarded."""
    match payload:
        case Replied() | ModelCallRetried() | ExecutionResumed() | ExecutionEnded(started=True):
            return True
    return False


class TextDelta(Struct, tag="delta"):
    """A broadcast that is not stored: `text` replaces the current reply from `offset` on."""

    execution_id: str
    since: int  # The `seq` of the last event before this reply, which identifies the reply.
    offset: int
    text: str
