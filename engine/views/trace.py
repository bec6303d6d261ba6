"""A turn's steps as a tree: its tool calls, with a consulted bot's calls nested inside."""

from dataclasses import dataclass, field

from engine.executions import events
from engine.models import Message
from engine.providers.types import ToolCall

# Maps each event type that is displayed as a note to its icon.
NOTE_ICONS: dict[type[events.Payload], str] = {
    events.ModelCallRetried: "retry",
    events.ExecutionResumed: "retry",
    events.HistoryTrimmed: "history",
    events.HistorySummarised: "history",
    events.ProjectScoped: "project",
    events.SkillsLoaded: "skill",
}
type Cost = events.Replied | events.ConsultationReplied


@dataclass
class Step:
    """A tool call, or a note on what happened between calls."""

    narration: str
    call: ToolCall | None = None
    result: str = ""
    ok: bool | None = None
    icon: str = "retry"
    cost: Cost | None = None  # The reply's cost, set only on its first tool call.
    nested_trace: Trace | None = None


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)
    # The latest reply's cost, until it moves to a tool call. At the end, the final answer's cost.
    cost: Cost | None = None
    _calls: dict[str, ToolCall] = field(default_factory=dict)

    def add_event(self, payload: events.Payload, narration: str, message: Message | None) -> None:
        match payload:
            case events.Replied() | events.ConsultationReplied():
                self._calls = {call.id: call for call in message.tool_calls} if message else {}
                self.cost = payload
            case events.ToolCalled():
                self.steps.append(Step(narration, self._calls.get(payload.call_id), cost=self.cost))
                self.cost = None
            case events.ToolReturned() | events.InputAnswered():
                if step := self.find_step(payload.call_id):
                    step.narration, step.result = narration, message.content if message else ""
                    step.ok = isinstance(payload, events.InputAnswered) or payload.ok
            case _ if icon := NOTE_ICONS.get(type(payload)):
                self.steps.append(Step(narration, icon=icon))

    def find_step(self, call_id: str) -> Step | None:
        return next(
            (step for step in reversed(self.steps) if step.call and step.call.id == call_id), None
        )
