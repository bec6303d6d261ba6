"""Turns late, duplicated or lost broadcasts into one ordered event sequence without gaps."""

import time
from typing import Protocol
from uuid import UUID

import msgspec

from engine.executions import events
from engine.executions.chat_writer import build_frames
from engine.executions.signals import request_text_resend
from engine.models import Event, Message
from workspaces.db.prepared import fetch_instances
from workspaces.db.transactions import execute_prepared, run_in_thread_as_user
from workspaces.sockets.base import Frame

PAGE_SIZE = 500
_RUNNING_ID_SQL = """
    SELECT id FROM engine_executions WHERE chat_id = %s
    AND status = 'running' AND started_at IS NOT NULL AND parent_execution_id IS NULL
"""
_EVENTS_AFTER_SQL = f"WHERE chat_id = %s AND seq > %s ORDER BY seq LIMIT {PAGE_SIZE}"


class FrameSender(Protocol):
    async def send_event(self, payload: events.Payload, frame: Frame) -> None: ...

    async def send_text(self, execution_id: str, since_seq: int, offset: int, text: str) -> None:
        """The current reply is now `text`, and differs from character `offset` on."""


class EventStream:
    def __init__(self, chat_id: UUID, user_id: UUID, after_seq: int, sender: FrameSender) -> None:
        self.chat_id, self.user_id, self.sender = chat_id, user_id, sender
        self.seq = after_seq
        self.running_execution_id: str | None = None
        self._text = ""
        self._reply_end_seq = 0  # The last event that ended a reply.
        self._resend_requested_at = 0.0

    async def replay_missed_events(self) -> None:
        """Load missed events from Postgres, and request the current reply text from the worker."""
        while True:
            frames, self.running_execution_id = await run_in_thread_as_user(
                self.user_id, self._load_stored_frames
            )
            for frame in frames:
                await self._deliver_event(frame)
            if len(frames) < PAGE_SIZE:
                break
        if self.running_execution_id:
            request_text_resend(self.running_execution_id)

    async def handle_events(self, frames: list[Frame]) -> None:
        if frames[0]["seq"] > self.seq + 1:
            await self.replay_missed_events()
        for frame in frames:
            await self._deliver_event(frame)

    async def handle_delta(self, message: Frame) -> None:
        delta = msgspec.convert(message, events.TextDelta)
        if delta.since > self.seq:
            await self.replay_missed_events()
        if delta.since < self._reply_end_seq or delta.execution_id != self.running_execution_id:
            return  # From a reply that has ended, or a replaced worker.
        if delta.offset <= len(self._text):
            text = self._text[: delta.offset] + delta.text
            if len(text) > len(self._text):
                await self._update_text(delta.execution_id, delta.since, len(self._text), text)
        elif time.monotonic() - self._resend_requested_at > 0.5:
            self._resend_requested_at = time.monotonic()
            request_text_resend(delta.execution_id)

    async def _deliver_event(self, frame: Frame) -> None:
        if frame["seq"] <= self.seq:
            return
        self.seq = frame["seq"]
        payload = events.parse_payload(frame["type"], frame)
        if events.is_reply_end(payload):
            # Even if deltas were lost, the client ends up with exactly the stored text.
            if (final_text := frame.get("content", "")) != self._text:
                prefix_length = len(self._text) if final_text.startswith(self._text) else 0
                await self._update_text(
                    frame["execution_id"], self.seq - 1, prefix_length, final_text
                )
            self._text, self._reply_end_seq = "", self.seq
        match payload:
            case events.ExecutionStarted() | events.InputAnswered() | events.ApprovalAnswered():
                self.running_execution_id = frame["execution_id"]
            case events.ExecutionEnded(started=True):
                self.running_execution_id = None
        await self.sender.send_event(payload, frame)

    async def _update_text(self, execution_id: str, since_seq: int, offset: int, text: str) -> None:
        self._text = text
        await self.sender.send_text(execution_id, since_seq, offset, text)

    def _load_stored_frames(self) -> tuple[list[Frame], str | None]:
        # Read before the events: if a turn ends between the two queries, they include its end.
        running_id = next(
            (str(id) for (id,) in execute_prepared(_RUNNING_ID_SQL, self.chat_id)), None
        )
        rows = fetch_instances(Event, _EVENTS_AFTER_SQL, self.chat_id, self.seq)
        positions = [row.seq for row in rows if row.type == events.Replied.tag]
        replies = (
            Message.objects.filter(chat=self.chat_id, position__in=positions) if positions else ()
        )
        return build_frames(rows, list(replies)), running_id
