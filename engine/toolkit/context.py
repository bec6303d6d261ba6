"""The context of a tool call. The caller's identity comes from here, never from the model."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import DatabaseError

from engine.access import find_chat_project_id
from engine.executions import events
from engine.executions.audience import (
    OWNER,
    Audience,
    Source,
    build_project_sources,
    find_unapproved_sources,
)
from engine.executions.chat_writer import ChatWriter
from engine.llm.slots import Slot
from engine.models import Bot, ChatSource, Event, Execution, Kind, Reason
from engine.providers.types import ToolCall
from engine.task_runs.permissions import restrict_run_reads
from workspaces.core.errors import ConflictError
from workspaces.db.transactions import open_user_transaction
from workspaces.models import Member, Versioned
from workspaces.models.load_tracking import collect_loaded_items
from workspaces.visibility import get_project_ids

if TYPE_CHECKING:
    from engine.toolkit.tool_set import ToolSet

MAX_NARRATED_SOURCES = 3


class ExecutionPaused(Exception):
    """Pauses the run for its owner's input and frees the thread. Holds the event to emit."""

    def __init__(self, reason: Reason, payload: events.Payload, narration: str) -> None:
        self.reason, self.payload, self.narration = reason, payload, narration


@dataclass(frozen=True)
class ToolContext:
    member: Member
    bot: Bot
    execution: Execution
    root: Execution  # The parent turn if `execution` is a consultation, otherwise `execution`.
    slot: Slot
    tool_set: ToolSet
    writer: ChatWriter
    call: ToolCall
    # By parameter, the id that each name among the call's arguments was resolved to.
    entity_ids: dict[str, str | None] = field(default_factory=dict)

    @property
    def project_id(self) -> UUID | None:
        """The id of the chat's project, which is the default for new entities."""
        return find_chat_project_id(self.writer.chat)

    @property
    def is_approved(self) -> bool:
        return self.execution.approved_call_id == self.call.id

    @contextmanager
    def guard_reads(self) -> Iterator[None]:
        """Apply `restrict_run_reads`, and record the project of each loaded item as a source."""
        with collect_loaded_items() as items:
            try:
                with restrict_run_reads(self.root):
                    yield
            except DatabaseError:
                items.clear()  # The transaction accepts no query, and the model gets no text.
                raise
            finally:  # An error message can name an item too.
                self.writer.add_sources(build_project_sources(get_project_ids(items)))

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """For a `DeferredCall` that reads the database while it runs."""
        with open_user_transaction(self.member.user_id), self.guard_reads():
            yield

    def get_seen_version(self, item: Versioned) -> str | None:
        """Return the version of `item` that this model last saw, ignoring other consultations."""
        rows = Event.objects.filter(chat=self.writer.chat, data__seen__has_key=str(item.id))
        consultations = Execution.objects.filter(chat=self.writer.chat, kind=Kind.CONSULTATION)
        other_consultations = consultations.exclude(pk=self.execution.id)
        rows = rows.exclude(execution_id__in=other_consultations.values("id"))
        return next((row.data["seen"][str(item.id)] for row in rows.order_by("-seq")[:1]), None)

    def has_known_version(self, item: Versioned) -> bool:
        """Whether the model knows the current version of `item`."""
        return self.get_seen_version(item) == str(item.version)

    def require_current_version(self, item: Versioned) -> None:
        """Raise `ConflictError` if replacing the text of `item` would overwrite an unseen edit."""
        seen_version, started_at = self.get_seen_version(item), self.execution.started_at
        if started_at and hasattr(item, "onnie_md"):
            # The prompt has these three contexts, as they were when the turn began.
            is_in_prompt = item.id in (self.member.workspace_id, self.project_id, self.bot.id)
            is_outdated = item.updated_at > started_at or bool(seen_version and not is_in_prompt)
        else:  # Even without a seen version, a search or consultation may have shown an excerpt.
            is_outdated = bool(seen_version) or item.updated_at > self.writer.chat.created_at
        if is_outdated and seen_version != str(item.version):
            raise ConflictError(
                f"“{item}” was changed after you read it. Read it again, or ask the person."
            )

    def pause_execution(self, reason: Reason, payload: events.Payload, narration: str) -> NoReturn:
        if self.execution.kind == Kind.CONSULTATION:
            raise ValidationError(
                "A consultation cannot wait for the person's answer or approval. Answer with what "
                "you have, and say what is missing."
            )
        raise ExecutionPaused(reason, payload, narration)

    def require_approval(
        self, question: str, audience: Audience | None = None, server_id: str | None = None
    ) -> None:
        """Pause until approved. The tool's writes roll back, and it reruns after approval.

        With `audience`, the same request also covers the `require_audience` check.
        """
        if not self.is_approved:
            sources = self._find_unapproved_sources(audience) if audience else []
            self._request_approval(question, audience, sources, server_id)

    def require_exact_approval(self, question: str, audience: Audience) -> None:
        """Like `require_approval`, but the approval of another question does not count."""
        if all(request.question != f"{question}?" for request in self.load_approved_requests()):
            self._request_approval(question, audience, self._find_unapproved_sources(audience))

    def request_preview_approval(
        self, question: str, audience: Audience, preview: events.RecordPreview
    ) -> NoReturn:
        sources = self._find_unapproved_sources(audience)
        self._request_approval(question, audience, sources, preview=preview)

    def load_approved_requests(self) -> list[events.ApprovalRequested]:
        """Return this call's requests, oldest first. A declined one would have ended the call."""
        if not self.is_approved:
            return []
        rows = Event.objects.filter(
            execution=self.execution, type=events.ApprovalRequested.tag, data__call_id=self.call.id
        )
        return [events.ApprovalRequested.from_row(row) for row in rows.order_by("seq")]

    def require_audience(self, audience: Audience) -> None:
        """Pause, as `require_approval` does, unless this call's text may reach `audience`."""
        if sources := self._find_unapproved_sources(audience):
            self._request_approval(f"Show this to {audience.name}", audience, sources)

    def record_sources(self, sources: Sequence[Source]) -> None:
        """Call this with the restricted text in the result that `guard_reads` does not record."""
        is_task_run = self.root.kind == Kind.TASK_RUN
        if is_task_run and any(source.audience == OWNER for source in sources):
            raise PermissionDenied("A Task run reads only what its Task's audience may read.")
        self.writer.add_sources(sources)

    def _find_unapproved_sources(self, audience: Audience) -> list[ChatSource]:
        if audience == OWNER:
            return []
        arguments = json.loads(self.call.arguments)
        declared_names = (
            self.tool_set[self.call.name].get_spec(self.bot).parameters.get("properties", {})
        )
        # An MCP server also receives argument names that its schema does not declare.
        undeclared_names = [name for name in arguments if name not in declared_names]
        text = "\n".join(_flatten_json([*undeclared_names, *arguments.values()]))
        return find_unapproved_sources(self.member, self.writer, audience, text)

    def _request_approval(
        self,
        question: str,
        audience: Audience | None,
        sources: list[ChatSource],
        server_id: str | None = None,
        preview: events.RecordPreview | None = None,
    ) -> NoReturn:
        call, narration = self.call, f"{question}?"
        request = events.ApprovalRequested(
            call.id, call.name, call.arguments, narration, server_id, audience
        )
        request.preview, request.entity_ids = preview, self.entity_ids or None
        if audience:
            request.restricted_sources = [
                events.RestrictedSource(str(row.id), row.kind, row.name) for row in sources
            ]
        if sources:
            narration += f" This chat has read {_format_sources(sources)}."
        self.pause_execution(Reason.AWAITING_APPROVAL, request, narration)

    def emit_event(self, payload: events.Payload, narration: str) -> None:
        self.writer.emit_event(self.execution, payload, narration)


def _flatten_json(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    if isinstance(value, list):
        for item in value:
            yield from _flatten_json(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _format_sources(sources: list[ChatSource]) -> str:
    included_sources = sources[:MAX_NARRATED_SOURCES]
    omitted_sources = sources[MAX_NARRATED_SOURCES:]
    names = ", ".join(
        f"the {row.get_kind_display().lower()} “{row.name}”" for row in included_sources
    )
    return f"{names} and {len(omitted_sources):,} more" if omitted_sources else names
