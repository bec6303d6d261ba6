"""Appends to a chat. The chat's row lock serialises writers, and `seq` numbers events in order."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import Model

from engine.executions import events
from engine.executions.audience import Source, build_upserts
from engine.executions.untrusted import get_result_spans
from engine.models import Chat, ChatSource, Event, Execution, Message, MessageRole
from engine.providers.types import ToolCall
from workspaces.core.text import sanitize_json, sanitize_text, truncate_text
from workspaces.db.prepared import (
    WriteStatement,
    build_inserts,
    build_update,
    execute_writes,
    get_first_or_404,
)
from workspaces.realtime.event_loop import broadcast_on_commit

MAX_NARRATION_CHARACTERS = 1000


def get_chat_group(chat_id: UUID) -> str:
    return f"chat.{chat_id}"


class ChatWriter:
    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.events: list[Event] = []
        self.messages: list[Message] = []
        self.extra_rows: list[Model] = []
        self.extra_writes: list[WriteStatement] = []
        self.chat_changes: dict[str, Any] = {}
        self.sources: dict[UUID, ChatSource] = {}

    @property
    def last_seq(self) -> int:
        return self.chat.last_seq + len(self.events)

    def emit_event(self, execution: Execution, payload: events.Payload, narration: str) -> int:
        self.events.append(
            Event(
                chat_id=self.chat.id,
                user_id=self.chat.user_id,
                execution_id=execution.id,
                seq=self.last_seq + 1,
                type=payload.tag,
                narration=sanitize_text(truncate_text(narration, MAX_NARRATION_CHARACTERS)),
                data=sanitize_json(payload.as_data()),
            )
        )
        return self.last_seq

    def add_message(
        self,
        execution: Execution,
        role: MessageRole,
        content: str,
        *,
        position: int | None,
        calls: Sequence[ToolCall] = (),
        **fields: Any,
    ) -> None:
        self.messages.append(
            Message(
                chat_id=self.chat.id,
                user_id=self.chat.user_id,
                execution_id=execution.id,
                position=position,
                in_consultation=execution.parent_execution_id is not None,
                role=role,
                content=sanitize_text(content),
                encoded_calls=msgspec.json.encode(calls).decode() if calls else "",
                **fields,
            )
        )

    def add_result(
        self,
        execution: Execution,
        call: ToolCall,
        result: str,
        narration: str,
        *,
        ok: bool,
        is_untrusted: bool = False,
        seen: dict[str, str] | None = None,
        sources: list[events.WebSource] | None = None,
        passages: list[events.CitablePassage] | None = None,
    ) -> None:
        payload = events.ToolReturned(call.id, call.name, ok, seen, sources, passages or None)
        seq = self.emit_event(execution, payload, narration)
        spans = get_result_spans(result) if is_untrusted else None
        self.add_message(
            execution,
            MessageRole.TOOL,
            result,
            position=seq,
            tool_call_id=call.id,
            untrusted_spans=spans,
        )

    def add_sources(self, sources: Iterable[Source]) -> None:
        """Record that the chat has read `sources`. A full read overrides one with `match_text`."""
        for row in (source.to_row(self.chat) for source in sources):
            if not row.match_text or row.id not in self.sources:
                self.sources[row.id] = row

    def save(self) -> None:
        rows = build_inserts([*self.extra_rows, *self.messages, *self.events])
        rows += self.extra_writes
        rows += build_upserts(self.sources.values())
        if rows or self.chat_changes:
            execute_writes(
                *rows, build_update(self.chat, {"last_seq": self.last_seq, **self.chat_changes})
            )
        if self.events:
            message = {"type": "events", "frames": build_frames(self.events, self.messages)}
            broadcast_on_commit(get_chat_group(self.chat.id), message)


def build_frames(rows: Sequence[Event], messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Return `rows` as socket frames. A `message` frame carries the reply's full text."""
    replies = {
        message.position: message.content
        for message in messages
        if message.role == MessageRole.ASSISTANT
    }
    return [
        row.as_frame()
        | ({"content": replies.get(row.seq, "")} if row.type == events.Replied.tag else {})
        for row in rows
    ]


@contextmanager
def open_chat_writer(locked_chats: list[Chat]) -> Iterator[ChatWriter]:
    """Save and broadcast what the block appends to a chat that this transaction has locked."""
    writer = ChatWriter(get_first_or_404(locked_chats))
    yield writer
    writer.save()
