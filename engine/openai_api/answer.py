"""Converts a turn's events into the text of one completion."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from django.conf import settings

from engine.executions import events
from engine.executions.chat_writer import get_chat_group
from engine.executions.event_stream import EventStream
from engine.models import Chat, Reason, Status
from workspaces.realtime.event_loop import subscribe_to_group
from workspaces.sockets.base import Frame

RECEIVE_TIMEOUT_SECONDS = 2


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message


class CompletionBuilder:
    def __init__(self, chat: Chat, *, is_streaming: bool) -> None:
        self._chat, self._is_streaming = chat, is_streaming
        self._parts: list[str] = []
        self._current_text = self._sent_text = ""
        self._end_event: events.ExecutionEnded | None = None
        self._end_narration = ""
        self.finish_reason = "stop"

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [*self._parts, self._current_text]))

    async def send_text(self, execution_id: str, since_seq: int, offset: int, text: str) -> None:
        self._current_text = text

    async def send_event(self, payload: events.Payload, frame: Frame) -> None:
        link = f"{settings.ONNIE_URL}/chats/{self._chat.id}/"
        match payload:
            case events.Replied():
                self._parts.append(self._current_text)
                self._current_text, self.finish_reason = "", "length" if payload.cut_off else "stop"
            case events.ModelCallRetried() if payload.tool_name:
                if not self.text.startswith(self._sent_text):  # A stream cannot retract text.
                    self._parts = [self._sent_text]
            case events.CallUnexecuted():
                self._parts.append(frame["narration"])
            case events.InputRequested():
                self._parts.append("\n- ".join([payload.question, *payload.options]))
            case events.TableCreated():
                self._parts.append(payload.markdown)
            case events.ApprovalRequested() | events.FileCreated():
                self._parts.append(f"{frame['narration']} See {link}")
            case events.ExecutionEnded():
                self._end_event, self._end_narration = payload, frame["narration"]

    async def stream_deltas(self) -> AsyncIterator[str]:
        """Yield the completion's text incrementally. Raise ApiError if the turn fails."""
        async for _ in self._poll_updates():
            text, sent_text = self.text, self._sent_text
            if text.startswith(sent_text) and (self._is_streaming or self._end_event):
                yield text[len(sent_text) :]
                self._sent_text = text
            elif sent_text and (
                self._end_event or not sent_text.startswith(text)
            ):  # Sent text is final.
                raise ApiError(
                    502, "model_error", "The model's reply was interrupted. Retry the request."
                )
        assert self._end_event
        reason, narration = self._end_event.reason, self._end_narration
        if reason == Reason.BUDGET:
            raise ApiError(429, "insufficient_quota", narration)
        if reason == Reason.TOO_LONG:
            raise ApiError(400, "context_length_exceeded", narration)
        if self._end_event.status == Status.FAILED or reason == Reason.STOPPED:
            raise ApiError(502, reason, narration)
        if reason == Reason.ITERATION_CAP:
            self.finish_reason = "length"

    async def _poll_updates(self) -> AsyncIterator[None]:
        chat = self._chat
        event_stream = EventStream(chat.id, chat.user_id, chat.last_seq, self)
        async with subscribe_to_group(get_chat_group(chat.id)) as receive_message:
            await event_stream.replay_missed_events()
            yield
            while not self._end_event:
                message: Frame = {}
                with suppress(TimeoutError):
                    async with asyncio.timeout(RECEIVE_TIMEOUT_SECONDS):
                        message = await receive_message()
                if message.get("type") == "events":
                    await event_stream.handle_events(message["frames"])
                elif message.get("type") == "delta":
                    await event_stream.handle_delta(message)
                else:
                    await event_stream.replay_missed_events()
                    if not (event_stream.running_execution_id or self._end_event):
                        raise ApiError(409, "chat_deleted", "Its chat was deleted.")
                yield
